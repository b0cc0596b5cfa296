"""Sparse over-parameterisation (Liu et al., 2022)."""

from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ..core.devices import batch_size
from ..models.outputs import Outputs
from ..rows.labels import Labels
from ..support.settings import About
from .protocol import Method, MethodState, Problem, Progress, Recipe, Stage, on_own_rows

_FLOOR = 1e-4
_PAPER_START = 1e-8
_PAPER_EPOCHS = 120
_PAPER_BATCH = 128


class Excuses(NamedTuple):
    """A row's own noise: u^2 is added to its label's probability, and v^2 taken from the others'."""

    u: Array  # []
    v: Array  # [K]


def example_loss(logits: Array, label: Array, excuses: Excuses) -> Array:
    given, predicted = (jax.nn.one_hot(index, len(logits)) for index in (label, logits.argmax()))
    added = excuses.u**2 * given
    taken = excuses.v**2 * (1 - given)
    # Cross-entropy cannot tell which class to take from, so v learns from the squared error alone.
    noisy = jnp.maximum(jax.nn.softmax(logits) + added - jax.lax.stop_gradient(taken), _FLOOR)
    return jnp.log(noisy.sum() / noisy[label]) + jnp.sum((predicted + added - taken - given) ** 2)


def sop(
    u_rate: Annotated[float, About("the learning rate of what a row adds to its label", 0)] = 10.0,
    v_rate: Annotated[float, About("the learning rate of what it takes from the other classes", 0)] = 10.0,
) -> Recipe:
    """Each row learns a sparse term of its own, which absorbs a wrong label."""

    def init(key: Array, problem: Problem) -> MethodState:
        # They grow by a factor an epoch, so this start has them ready at the same share of any run.
        size = _PAPER_START ** min(problem.epochs / _PAPER_EPOCHS, 1)
        draws = size * jax.random.normal(key, (problem.num_rows, problem.num_classes + 1))
        return MethodState(rows=Excuses(draws[:, 0].clip(-1, 1), draws[:, 1:].clip(-1, 1)))

    @on_own_rows
    def loss(
        key: Array, state: MethodState, outputs: Outputs, labels: Labels, progress: Progress
    ) -> tuple[Array, MethodState]:
        return labels.mean(example_loss, outputs.logits, state.rows), state

    def learn_rows(rows: Excuses, gradient: Excuses, progress: Progress) -> Excuses:
        scale = batch_size(len(rows.u)) / _PAPER_BATCH
        u = rows.u - scale * u_rate * gradient.u
        v = rows.v - scale * v_rate * gradient.v
        return Excuses(u.clip(-1, 1), v.clip(-1, 1))

    return (Stage("sop", Method(loss, init, learn_rows=learn_rows)),)
