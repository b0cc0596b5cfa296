"""A network that learns the rows' posteriors, which are far cleaner than their labels."""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from ..core.simplex import safe_log

_LEAST_ROWS, _WORST_IMBALANCE = 500, 4
SHARE = 2 / 3  # of the blended logits
HIDDEN = 512
_EPOCHS, _LEAST_STEPS, _BATCH, _RATE, _DECAY = 8, 250, 256, 2e-3, 0.1
_JITTER, _JITTER_DRAWS, _ROWS_TO_MEASURE = 0.8, 2048, 300


class Student(NamedTuple):
    hidden_kernel: Array
    hidden_bias: Array
    kernel: Array
    bias: Array

    def logits(self, scaled: Array | np.ndarray) -> Array:
        return (
            jax.nn.relu(jnp.matmul(scaled, self.hidden_kernel) + self.hidden_bias) @ self.kernel + self.bias
        )


def suits(class_sizes: np.ndarray) -> bool:
    """Jitter blurs the classes, which hands a rare one's border to its commoner neighbour."""
    is_even = class_sizes.max() <= _WORST_IMBALANCE * class_sizes.min()
    return bool(is_even and round(class_sizes.sum()) >= _LEAST_ROWS)


def jitter_for(scaled: np.ndarray) -> float:
    """The deviation of noise that moves a row most of the way to its nearest neighbour.

    That is large among hundreds of features, and too small to blur a boundary among a few.
    """
    from sklearn.neighbors import NearestNeighbors

    distances, _ = NearestNeighbors(n_neighbors=2).fit(scaled).kneighbors(scaled[:_ROWS_TO_MEASURE])
    return _JITTER * float(np.median(distances[:, 1]) / np.sqrt(scaled.shape[1]))


@jax.jit
def _train(key: Array, scaled: Array, targets: Array, order: Array, jitter: float) -> Student:
    """`order` is [steps, B] row numbers."""
    kernel_key, jitter_key = jax.random.split(key)
    width, num_classes, steps = scaled.shape[1], targets.shape[1], len(order)
    kernel = jax.random.normal(kernel_key, (width, HIDDEN)) / width**0.5
    first = Student(kernel, jnp.zeros(HIDDEN), jnp.zeros((HIDDEN, num_classes)), jnp.zeros(num_classes))
    # Fresh draws at each step would cost more than the network.
    draws = jitter * jax.random.normal(jitter_key, (_JITTER_DRAWS, width))
    optimizer = optax.adamw(
        lambda step: _RATE * jnp.minimum(20 * (step + 1) / steps, 1) * (1 - step / steps), weight_decay=_DECAY
    )

    def loss(student: Student, rows: Array, step: Array) -> Array:
        jittered = scaled[rows] + draws[(rows + step) % _JITTER_DRAWS]
        return optax.softmax_cross_entropy(student.logits(jittered), targets[rows]).mean()

    def update(step: Array, carry: tuple[Student, optax.OptState]) -> tuple[Student, optax.OptState]:
        student, state = carry
        updates, state = optimizer.update(jax.grad(loss)(student, order[step], step), state, student)
        return jax.tree.map(jnp.add, student, updates), state

    return jax.lax.fori_loop(0, steps, update, (first, optimizer.init(first)))[0]


def teach(
    seed: int,
    scaled: np.ndarray,
    held_out: np.ndarray,
    probs: np.ndarray,
    posterior: np.ndarray,
    likelihood: np.ndarray,
) -> Student | None:
    """A student of all rows, unless a trial one makes the `held_out` rows' labels clearly less likely.

    `probs` are the teacher's out-of-fold predictions, and `likelihood` is P(the row's labels | true class).
    """
    generator, shape = (
        np.random.default_rng(seed),
        (max(_EPOCHS * len(scaled) // _BATCH, _LEAST_STEPS), _BATCH),
    )
    train = functools.partial(_train, jax.random.key(seed), jnp.asarray(scaled), posterior)
    jitter = jitter_for(scaled)

    def trained_on(rows: np.ndarray) -> Student:
        passes = [generator.permutation(rows) for _ in range(1 + math.prod(shape) // len(rows))]
        return train(np.resize(passes, shape), jitter)

    teacher, trial = safe_log(jnp.asarray(probs[held_out])), trained_on(np.flatnonzero(~held_out))
    blend = (1 - SHARE) * teacher + SHARE * trial.logits(scaled[held_out])
    # Each is judged by its hard predictions, since a blurred model fits wrong labels best.
    after, before = (
        np.log(likelihood[np.flatnonzero(held_out), np.asarray(each.argmax(1))]) for each in (blend, teacher)
    )
    if np.sum(after - before) < -np.linalg.norm(after - before):
        return None
    return trained_on(np.arange(len(scaled)))
