"""A network that learns the rows' posteriors, which are far cleaner than their labels."""

import math
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from ..core.simplex import TINY
from ..models.terms import Basis, Term, scaled
from ..noise.evidence import posterior_of
from ..runtime.compiling import options_for_short_runs
from .interface import Fit, Learner, Task, held_out_loss

HIDDEN = 512
_EPOCHS, _LEAST_STEPS, _BATCH, _RATE, _DECAY = 8, 250, 256, 2e-3, 0.1
_JITTER, _JITTER_DRAWS, _ROWS_TO_MEASURE = 0.8, 2048, 300


class Student(NamedTuple):
    hidden_kernel: Array
    hidden_bias: Array
    kernel: Array
    bias: Array

    def logits(self, values: Any) -> Any:
        hidden = values @ self.hidden_kernel + self.hidden_bias
        return (hidden * (hidden > 0)) @ self.kernel + self.bias


def jitter_for(values: np.ndarray) -> float:
    """The deviation of noise that moves a row most of the way to its nearest neighbour.

    That is large among hundreds of features, and too small to blur a boundary among a few.
    """
    halves, distances = np.einsum("nd,nd->n", values, values) / 2, []
    for own in np.array_split(np.arange(min(len(values), _ROWS_TO_MEASURE)), 10):
        gaps = halves - values[own] @ values.T
        gaps[np.arange(len(own)), own] = np.inf
        distances.extend(np.linalg.norm(values[gaps.argmin(1)] - values[own], axis=1))
    return _JITTER * float(np.median(distances) / np.sqrt(values.shape[1]))


@jax.jit
def _train(seed: Array, values: Array, targets: Array, order: Array, jitter: float) -> Student:
    """`order` is [steps, B] row numbers."""
    kernel_key, jitter_key = jax.random.split(jax.random.key(seed))
    width, num_classes, steps = values.shape[1], targets.shape[1], len(order)
    kernel = jax.random.normal(kernel_key, (width, HIDDEN)) / width**0.5
    first = Student(kernel, jnp.zeros(HIDDEN), jnp.zeros((HIDDEN, num_classes)), jnp.zeros(num_classes))
    # Fresh draws at each step would cost more than the network.
    draws = jitter * jax.random.normal(jitter_key, (_JITTER_DRAWS, width))
    optimizer = optax.adamw(
        lambda step: _RATE * jnp.minimum(20 * (step + 1) / steps, 1) * (1 - step / steps), weight_decay=_DECAY
    )

    def loss(student: Student, rows: Array, step: Array) -> Array:
        jittered = values[rows] + draws[(rows + step) % _JITTER_DRAWS]
        return optax.softmax_cross_entropy(student.logits(jittered), targets[rows]).mean()

    def update(step: Array, carry: tuple[Student, optax.OptState]) -> tuple[Student, optax.OptState]:
        student, state = carry
        updates, state = optimizer.update(jax.grad(loss)(student, order[step], step), state, student)
        return jax.tree.map(jnp.add, student, updates), state

    return jax.lax.fori_loop(0, steps, update, (first, optimizer.init(first)))[0]


class NetworkLearner(Learner):
    """Its targets are the posteriors under a `teacher`'s out-of-fold probabilities.

    Five more networks would cost too much, so only the first fold gets logits from one. The other rows
    keep the teacher's.
    """

    name = "network"

    def __init__(self, task: Task, scaling: Basis, teacher: np.ndarray) -> None:
        self.task, self.scaling, self.teacher = task, scaling, teacher

    def fit(self, likelihood: np.ndarray, start: Fit | None = None) -> Fit:
        values, seed = scaled(self.scaling, self.task.features.dense), self.task.seed
        generator = np.random.default_rng(seed)
        shape = (max(_EPOCHS * len(values) // _BATCH, _LEAST_STEPS), _BATCH)
        given = jax.device_put((np.uint32(seed), values, posterior_of(self.teacher, likelihood)))
        jitter = jitter_for(values)

        def order_of(rows: np.ndarray) -> np.ndarray:
            passes = [generator.permutation(rows) for _ in range(1 + math.prod(shape) // len(rows))]
            return np.resize(passes, shape)

        held_out, logits = self.task.fold == 0, np.log(np.maximum(self.teacher, TINY))
        orders = order_of(np.flatnonzero(~held_out)), order_of(np.arange(len(values)))
        train = _train.lower(*given, orders[0], jitter).compile(options_for_short_runs())
        with ThreadPoolExecutor(2) as threads:  # one small network cannot keep two cores busy
            partial, whole = threads.map(lambda order: jax.device_get(train(*given, order, jitter)), orders)
        logits[held_out] = partial.logits(values[held_out])
        return Fit(logits, held_out_loss(logits, likelihood), whole)

    def term(self, fit: Fit) -> Term:
        student = fit.state
        basis = {**self.scaling, "kernel": student.hidden_kernel, "bias": student.hidden_bias}
        return Term("hidden", basis, student.kernel, student.bias)
