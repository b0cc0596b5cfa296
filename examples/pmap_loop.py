"""Your own pmapped loop. To try it on a CPU: JAX_NUM_CPU_DEVICES=4 python examples/pmap_loop.py"""

import functools

import flax.linen as nn
import jax
import numpy as np
import optax

from ifnoise_jax import add_noise, load_dataset, make_correction

STEPS, BATCH = 1200, 64


def main() -> float:
    digits, devices = load_dataset("digits"), jax.local_device_count()
    inputs = digits.train_inputs.reshape(-1, 64) / 16
    labels = add_noise(0, inputs, digits.train_labels, "pair:0.3").labels
    network = nn.Sequential([nn.Dense(128), nn.relu, nn.Dense(10)])
    optimizer = optax.adam(optax.cosine_decay_schedule(3e-3, STEPS))
    correction = make_correction("tv-if", num_classes=10, steps=STEPS, batch_size=BATCH, axis_name="devices")

    @functools.partial(jax.pmap, axis_name="devices", in_axes=(0, None, 0, 0))
    def step(carried, key, inputs, labels):  # every device gets the same key
        params, optimizer_state, state = carried

        def loss(params):
            return correction.loss(key, state, network.apply(params, inputs), labels)

        gradients, state = jax.grad(loss, has_aux=True)(params)
        updates, optimizer_state = optimizer.update(jax.lax.pmean(gradients, "devices"), optimizer_state)
        return optax.apply_updates(params, updates), optimizer_state, state

    network_key, correction_key, steps_key = jax.random.split(jax.random.key(0), 3)
    params = network.init(network_key, inputs[:1])
    carried = params, optimizer.init(params), correction.init(correction_key)
    carried = jax.tree.map(lambda leaf: np.stack([leaf] * devices), carried)
    batches = np.random.default_rng(0).integers(len(labels), size=(STEPS, devices, BATCH // devices))
    for key, rows in zip(jax.random.split(steps_key, STEPS), batches, strict=True):
        carried = jax.block_until_ready(step(carried, key, inputs[rows], labels[rows]))

    params = jax.tree.map(lambda leaf: np.asarray(leaf)[0], carried[0])
    logits = network.apply(params, digits.test_inputs.reshape(-1, 64) / 16)
    return float((logits.argmax(1) == digits.test_labels).mean())


if __name__ == "__main__":
    print(f"test accuracy {main():.1%}")
