"""TV-IF-Mix, this library's recipe for human noise: each row trains on its posterior, not on its label."""

from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ..core import sharpen
from ..core.devices import batch_sum, device_mean, row_shares
from ..core.simplex import normalize, normalize_rows, safe_log
from ..rows.labels import Labels
from ..support.settings import About
from .plain import WarmUp
from .protocol import (
    Method,
    MethodState,
    Passes,
    Problem,
    Progress,
    Recipe,
    Stage,
    Views,
    class_level,
    on_own_rows,
)
from .total_variation import dirichlet_method

_PRIOR, _MEMORY = 300.0, 0.2  # of the warm-up's Dirichlet
_COUNTED_EPOCHS = 0.5  # how far back the running counts reach
_HEAVY_NOISE = 0.2
_FLOOR = 1e-3  # an even share of each row of T, so that no label rules a class out


class Counts(NamedTuple):
    """Running means over the batches."""

    joint: Array  # [K, K], posteriors against given labels
    shares: Array  # [K], of the predictions
    rate: Array  # a batch's weight in them
    is_even: Array  # [], settled once: evening the shares would make its own evidence

    @property
    def matrix(self) -> Array:
        return (1 - _FLOOR) * normalize_rows(self.joint) + _FLOOR / len(self.joint)

    @property
    def heaviness(self) -> Array:
        """From 0 to 1. Sharpening undoes the blur of noise; without noise it only overrules hard rows."""
        return jnp.minimum((1 - jnp.diag(self.matrix).mean()) / _HEAVY_NOISE, 1)


def _init(key: Array, problem: Problem) -> MethodState:
    size = problem.num_classes
    rate = min(0.5, problem.epochs / (_COUNTED_EPOCHS * problem.steps))
    counts = Counts(jnp.eye(size) / size, jnp.ones(size) / size, jnp.float32(rate), jnp.bool_(False))
    return MethodState(shared=counts, rows=jnp.zeros((problem.num_rows, size)))


def posterior(means: Array, counts: Counts, power: Array | float, given: Array) -> Array:
    """Each row's target, from its mean prediction and its labels. [B, K], [B, K] -> [B, K]."""
    shares = counts.shares + _FLOOR / len(counts.shares)
    # Only the evidence is sharpened. Among even classes, the running shares would let a weak one dwindle.
    belief = normalize(sharpen(means / shares, power) * jnp.where(counts.is_even, 1, shares), shares)
    return normalize(belief * (given @ counts.matrix.T), belief)


def tv_if_mix(
    warm_up: WarmUp = 0.1,
    sharpness: Annotated[float, About("the power on a row's mean prediction rises from 1 to this", 1)] = 1.75,
    target_momentum: Annotated[float, About("the old mean's share at each visit to a row", 0, 0.99)] = 0.6,
    even_within: Annotated[float, About("classes whose log shares deviate by less are made even", 0)] = 0.25,
) -> Recipe:
    """For labels that people got wrong: each row trains on its posterior, under a T counted meanwhile."""

    def carry(blank: MethodState, previous: MethodState) -> MethodState:
        joint = previous.shared.concentration / previous.shared.concentration.sum()
        # Even classes can look uneven by their noisy labels, or by a short warm-up, but seldom by both.
        is_even = jnp.minimum(safe_log(joint.sum(0)).std(), safe_log(joint.sum(1)).std()) < even_within
        return blank._replace(shared=Counts(joint, joint.sum(1), blank.shared.rate, is_even))

    @on_own_rows
    def loss(
        key: Array, state: MethodState, views: Views, labels: Labels, progress: Progress
    ) -> tuple[Array, MethodState]:
        counts = state.shared
        log_probs = jax.nn.log_softmax(views.logits[0, 0])
        given = labels.dense(log_probs.shape[1])
        real = row_shares(views.real * views.weights)
        seen = jax.lax.stop_gradient(jnp.exp(log_probs))
        rows = target_momentum * state.rows + (1 - target_momentum) * seen
        means = normalize(rows, counts.shares)
        done = jnp.minimum(progress.epoch / progress.epochs, 1)
        targets = posterior(means, counts, 1 + (sharpness - 1) * done * counts.heaviness, given)
        rate = counts.rate * device_mean(views.real.mean())
        counted = counts._replace(
            joint=(1 - rate) * counts.joint + rate * batch_sum(targets.T @ (real[:, None] * given)),
            shares=(1 - rate) * counts.shares + rate * batch_sum(real @ means),
        )
        return -batch_sum(real @ (targets * log_probs).sum(1)), MethodState(shared=counted, rows=rows)

    main = Method(
        loss, _init, transition=lambda state: class_level(state.shared.matrix), passes=Passes(unlabelled=True)
    )
    second = Stage("posterior", main, 1 - warm_up, choose="last", joins_schedule=True, carry=carry)
    return (
        Stage("warm-up", dirichlet_method(0.0, _PRIOR, _MEMORY), warm_up, choose="last"),
        second._replace(recall=lambda state: state.rows),
    )
