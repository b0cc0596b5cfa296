"""Your own NNX loop, on digits with 40% of each class sent to the next: python examples/nnx_loop.py"""

import jax
import numpy as np
import optax
from flax import nnx

from ifnoise_jax import add_noise, load_dataset, make_correction

STEPS, BATCH = 1200, 64


def accuracy_with(method: str, seed: int) -> float:
    digits, rngs = load_dataset("digits"), nnx.Rngs(seed)
    inputs = digits.train_inputs.reshape(-1, 64) / 16
    labels = add_noise(seed, inputs, digits.train_labels, "pair:0.4").labels
    model = nnx.Sequential(nnx.Linear(64, 128, rngs=rngs), nnx.relu, nnx.Linear(128, 10, rngs=rngs))
    optimizer = nnx.Optimizer(model, optax.adam(optax.cosine_decay_schedule(3e-3, STEPS)), wrt=nnx.Param)

    correction = make_correction(method, num_classes=10, steps=STEPS, batch_size=BATCH)
    state = correction.init(rngs())

    @nnx.jit
    def step(model, optimizer, key, state, inputs, labels):
        def loss(model):
            return correction.loss(key, state, model(inputs), labels)

        gradients, state = nnx.grad(loss, has_aux=True)(model)
        optimizer.update(model, gradients)
        return state

    batches = np.random.default_rng(seed).integers(len(labels), size=(STEPS, BATCH))
    for key, rows in zip(jax.random.split(rngs(), STEPS), batches, strict=True):
        state = step(model, optimizer, key, state, inputs[rows], labels[rows])

    print(f"{method}: P(given 1 | true 0) is about {correction.matrix(state)[0, 1]:.2f}")
    return float((model(digits.test_inputs.reshape(-1, 64) / 16).argmax(1) == digits.test_labels).mean())


if __name__ == "__main__":
    for method in ("ce", "tvd", "tv-if"):
        print(f"test accuracy {accuracy_with(method, seed=0):.1%}")
