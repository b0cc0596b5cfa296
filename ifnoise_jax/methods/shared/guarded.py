"""The guarded loss, which `tvd`, the `if-*` methods and `tv-if` all train under by default.

It is the Forward loss, plus each paper's sharpening as far as `core.guard` trusts a row, plus a pull
towards the classes that are predicted too seldom.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ...core import (
    CompactMatrix,
    GuardEvidence,
    Tally,
    Transition,
    empty_tally,
    forward_loss,
    pairwise_total_variation,
    revise_transition,
    row_trust,
    update_tally,
    weigh_evidence,
)
from ...core.compact import Matrix, scale_rows
from ...models.outputs import Outputs
from ...rows.labels import Labels
from ...support.old_pickles import old_names_of
from ...support.settings import About
from ..protocol import (
    Method,
    MethodState,
    Problem,
    Progress,
    Snapshot,
    Stage,
    class_level,
    label_columns,
    push_rows,
)
from .corrections import ExampleLoss
from .shortlist import Shortlist
from .sources import Source, stored_transition
from .tilt import MAX_CLASSES, coefficient_optimizer, tilted, zero_coefficients

Published = Annotated[bool, About("the paper's exact method, without the guard")]
Evening = Annotated[float, About("how readily the classes are taken to be equally common", 0)]

_PRIOR_FADES_IN = 0.025  # of the run, by a factor of e
_LEAST_WEIGHT = 0.1  # of the counts beside I, so that a network that knows nothing clears no label
_BALANCE_PENALTY = 0.5  # nats for a row moved to a class that has e times too few
_SEEDED_ROWS = 200.0  # a class: enough to outweigh the counts' shrinkage, and soon forgotten


class GuardState(NamedTuple):
    """The guard's part of a method's state."""

    tally: Tally
    age: Array  # the share of the run that is done
    pace: Array  # a step's share of the run
    bases: Any  # of a T that is known or was estimated; () where T is counted


class Fusion(NamedTuple):
    """Information Fusion's part of the loss."""

    column: ExampleLoss  # logits, label, T[:, y], T^T p -> the fused column
    loss: Callable[[Array, Array], Array]  # logits, that column -> the loss
    share: float = 1.0  # of a fully trusted row's loss, beside the regulariser at its full weight

    def weight(self, evidence: GuardEvidence) -> Array:
        """On uneven classes the regulariser is all but off, so fusion takes up the sharpening."""
        return self.share + (1 - self.share) * jax.nn.relu(1 - 4 * evidence.evenness**2)


class Guarded(NamedTuple):
    """One stage's loss."""

    source: Source | None = None  # of a fixed T, in place of the counted one
    gamma: float = 0.0
    fusion: Fusion | None = None
    tilt: bool = False
    revised: bool = False  # T has a slack, in `state.learned`
    prior: float = 300.0
    memory: float = 0.05
    evening: float = 0.2

    def _maturity(self, guard: GuardState, evidence: GuardEvidence) -> Array:
        """The counts' weight beside the prior. Before the network has learnt, they would fix a guess."""
        by_age = jax.nn.sigmoid(guard.age / _PRIOR_FADES_IN - math.log(self.prior))
        return jnp.minimum(by_age, jnp.maximum(evidence.learnt, _LEAST_WEIGHT))

    def _tilts(self, tally: Tally) -> bool:
        is_compact = isinstance(tally.sure, CompactMatrix)
        return self.tilt and 2 < len(tally.predicted) <= MAX_CLASSES and not is_compact

    def counted_matrix(self, guard: GuardState) -> Matrix:
        evidence = weigh_evidence(guard.tally)
        weight = self._maturity(guard, evidence)
        return scale_rows(evidence.transition, weight, 1 - weight)

    def transition(self, state: MethodState) -> Any:
        if self.source:
            bases, weights = stored_transition(state._replace(shared=state.shared.bases))
        elif isinstance(counted := self.counted_matrix(state.shared), CompactMatrix):
            return counted
        else:
            bases, weights = class_level(counted)
        if self.revised:
            bases = jax.vmap(revise_transition, (0, None))(bases, state.learned)
        return Transition(bases, weights)

    def _trust(self, guard: GuardState, evidence: GuardEvidence, probs: Array, by_class: Array) -> Array:
        """[B], from p [B, S] and the trust in those classes, [S] or [B, S]."""
        by_row = jax.vmap(row_trust)(jax.lax.stop_gradient(probs), jnp.broadcast_to(by_class, probs.shape))
        return self._maturity(guard, evidence) * by_row

    def _example_loss(
        self, logits: Array, label: Array, column: Array, pushed: Array, fusing: Array
    ) -> Array:
        plain = forward_loss(logits, column)
        if self.fusion is None:
            return plain
        fused = self.fusion.loss(logits, self.fusion.column(logits, label, column, pushed))
        return plain + fusing * (fused - plain)

    def _level_fit(self, state: MethodState, logits: Array, labels: Labels, fusing: Array) -> Array:
        bases, weights = transition = self.transition(state)
        pushed = push_rows(transition, jax.lax.stop_gradient(jax.nn.softmax(logits)))

        def one(logits: Array, label: Array, weights: Array, pushed: Array, fusing: Array) -> Array:
            return self._example_loss(logits, label, Transition(bases, weights).column(label), pushed, fusing)

        return labels.mean(one, logits, jnp.broadcast_to(weights, (len(logits), len(bases))), pushed, fusing)

    def _tilted(
        self, state: MethodState, outputs: Outputs, labels: Labels, trust: Array
    ) -> tuple[Array, Array]:
        """Each row's T(x) [B, K, K], and the same only as far as the row is trusted."""
        level = self.transition(state).matrix()
        matrices = tilted(level, state.learned, outputs.features, labels.weight > 0)
        return matrices, level + trust[:, None, None] * (matrices - level)

    def _tilted_loss(
        self, logits: Array, label: Array, matrix: Array, trusted: Array, fusing: Array
    ) -> Array:
        """The classes learn through a constant T(x), and T(x) by the likelihood under constant classes."""
        held_logits, held = jax.lax.stop_gradient((logits, trusted))
        fit = self._example_loss(logits, label, held[:, label], jax.nn.softmax(held_logits) @ held, fusing)
        likelihood = forward_loss(held_logits, matrix[:, label])
        return fit + (likelihood - jax.lax.stop_gradient(likelihood))

    def loss(
        self, key: Array, state: MethodState, outputs: Outputs, labels: Labels, progress: Progress
    ) -> tuple[Array, MethodState]:
        guard = state.shared
        logits = outputs.logits
        evidence = weigh_evidence(guard.tally, self.evening)
        maturity = self._maturity(guard, evidence)
        short = Shortlist.of(logits, labels) if isinstance(evidence.transition, CompactMatrix) else None
        probs, pick = (short.probs, short.pick) if short else (jax.nn.softmax(logits), jnp.asarray)
        trust = self._trust(guard, evidence, probs, pick(evidence.trust))
        fusing = trust * (self.fusion.weight(evidence) if self.fusion else 0)
        if short:
            total = short.mean(self._example_loss, self.transition(state), labels, fusing)
        elif self._tilts(guard.tally):
            total = labels.mean(
                self._tilted_loss, logits, *self._tilted(state, outputs, labels, trust), fusing
            )
        else:
            total = self._level_fit(state, logits, labels, fusing)
        total -= (
            _BALANCE_PENALTY
            * maturity
            * labels.average((probs * pick(evidence.shortfall)).sum(1, keepdims=True))
        )
        if self.gamma:
            # The regulariser also evens the classes out, so it counts only as far as they look even.
            strength = self.gamma * evidence.evenness**2 * labels.average(trust[:, None])
            apart = (
                short.pairwise_total_variation if short else partial(pairwise_total_variation, probs=probs)
            )
            total -= strength * apart(key, num_pairs=2 * len(probs), weights=labels.weight * trust)
        seen, columns = (short.log_probs, short.classes) if short else (logits, None)
        tally = update_tally(guard.tally, seen, *labels, jnp.exp(-guard.pace / self.memory), columns)
        return total, state._replace(shared=guard._replace(tally=tally, age=guard.age + guard.pace))

    def _column(self, state: MethodState, logits: Array, label: Array) -> Array:
        own = self.transition(state)
        probs = jax.nn.softmax(logits)
        if self.fusion is None:
            return own.column(label)
        evidence = weigh_evidence(state.shared.tally, self.evening)
        trust = self._trust(state.shared, evidence, probs[None], evidence.trust)
        fusing = self.fusion.weight(evidence) * trust
        fused = self.fusion.column(logits, label, own.column(label), own.push(probs))
        return own.column(label) + fusing * (fused - own.column(label))

    def _likelihood(self, state: MethodState, outputs: Outputs, labels: Labels) -> Array:
        if not self._tilts(state.shared.tally):
            return label_columns(self.transition(state), labels)
        evidence = weigh_evidence(state.shared.tally)
        trust = self._trust(state.shared, evidence, jax.nn.softmax(outputs.logits), evidence.trust)
        return labels.map(lambda matrix, y: matrix[:, y], self._tilted(state, outputs, labels, trust)[1])

    def stage(self, name: str, begins: float, share: float) -> Stage:
        """The `share` of the run that follows its first `begins`. It counts on from the stage before."""

        def init(key: Array, problem: Problem) -> MethodState:
            fixed = self.source.init(key, problem) if self.source else MethodState()
            tally = empty_tally(problem.num_classes, problem.compact)
            guard = GuardState(tally, jnp.float32(begins), jnp.float32(share / problem.steps), fixed.shared)
            return MethodState(
                zero_coefficients(problem.num_classes) if self._tilts(tally) else (), guard, fixed.rows
            )

        def start(key: Array, blank: MethodState, previous: Snapshot) -> MethodState:
            assert self.source and self.source.start
            fixed = self.source.start(key, MethodState((), blank.shared.bases, blank.rows), previous)
            return MethodState(blank.learned, blank.shared._replace(bases=fixed.shared), fixed.rows)

        optimizer = coefficient_optimizer if self.tilt else None
        method = Method(
            self.loss, init, optimizer, self.transition, self._column, likelihood=self._likelihood
        )
        stage = Stage(name, method, share, choose="hard_loss", joins_schedule=begins > 0)
        is_estimated = self.source and self.source.start and not self.revised
        return stage._replace(start=start) if is_estimated else stage._replace(carry=count_on)


def tally_of(matrix: Array) -> Tally:
    """Counts that give this T, for a state that was stored before there was a guard."""
    counts = _SEEDED_ROWS * matrix
    zeros = jnp.zeros(len(matrix))
    return Tally(counts.sum(1), jnp.diag(counts), zeros, counts.sum(0), counts, zeros)


def count_on(blank: MethodState, previous: MethodState) -> MethodState:
    """A guarded stage's first state, with the counts and the T of the guarded stage before."""
    return MethodState(blank.learned, previous.shared._replace(pace=blank.shared.pace), previous.rows)


__getattr__ = old_names_of(__name__)
