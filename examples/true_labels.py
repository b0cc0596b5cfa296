"""A loop of your own that learns from a few true labels: python examples/true_labels.py"""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

from ifnoise_jax import load_dataset, make_correction

BATCH = 128
TRUE_ROWS_A_BATCH = 16


class Network(nn.Module):
    num_classes: int

    @nn.compact
    def __call__(self, inputs):
        features = nn.relu(nn.Dense(128)(nn.relu(nn.Dense(256)(inputs))))
        return nn.Dense(self.num_classes)(features), features


def fit(seed, inputs, labels, true_labels, num_classes, steps=1000):
    """Gives a function from inputs to classes. `true_labels` has -1 where none is known."""
    mean, deviation = inputs.mean(0), inputs.std(0) + 1e-4
    scaled = jnp.asarray((inputs - mean) / deviation)
    labels, true_labels = jnp.asarray(labels), jnp.asarray(true_labels)
    true_rows, other_rows = np.flatnonzero(true_labels >= 0), np.flatnonzero(true_labels < 0)
    network = Network(num_classes)
    correction = make_correction(
        "tv-if", num_classes=num_classes, steps=steps, batch_size=BATCH, num_rows=len(inputs)
    )
    # The last layer's inputs must generalise from a few rows, so the inputs get noise and the weights decay.
    scarcity = min(8 * inputs.shape[1] / len(inputs), 1)
    optimizer = optax.chain(
        optax.add_decayed_weights(0.02 * scarcity),
        optax.sgd(optax.cosine_decay_schedule(0.015, steps), momentum=0.9),
    )

    @jax.jit
    def step(key, params, moments, state, inputs, labels, true_labels, rows):
        noise_key, loss_key = jax.random.split(key)
        noise = scarcity * jax.random.normal(noise_key, (BATCH, inputs.shape[1]))

        def loss(params):
            logits, features = network.apply(params, inputs[rows] + noise)
            known = {"features": features, "rows": rows, "true_labels": true_labels[rows]}
            return correction.loss(loss_key, state, logits, labels[rows], **known)

        gradients, state = jax.grad(loss, has_aux=True)(params)
        updates, moments = optimizer.update(gradients, moments, params)
        return optax.apply_updates(params, updates), moments, state

    key = jax.random.key(seed)
    generator = np.random.default_rng(seed)
    params = network.init(key, scaled[:1])
    carry = params, optimizer.init(params), correction.init(key)
    for step_key in jax.random.split(key, steps):
        # Every batch holds some true rows, however few there are.
        rows = np.append(
            generator.choice(true_rows, TRUE_ROWS_A_BATCH),
            generator.choice(other_rows, BATCH - TRUE_ROWS_A_BATCH),
        )
        carry = step(step_key, *carry, scaled, labels, true_labels, rows)
    return lambda new: np.asarray(network.apply(carry[0], (new - mean) / deviation)[0].argmax(1))


if __name__ == "__main__":
    digits = load_dataset("digits")
    inputs, truth = digits.train_inputs.reshape(-1, 64), digits.train_labels
    labels = np.where(truth == 7, 1, truth)  # every 7 was taken for a 1, which no loss alone can notice
    known = np.where(np.arange(len(truth)) < 100, truth, -1)
    predict = fit(0, inputs, labels, known, 10)
    predicted = predict(digits.test_inputs.reshape(-1, 64))
    print(f"Sevens found: {np.mean(predicted[digits.test_labels == 7] == 7):.0%}")
