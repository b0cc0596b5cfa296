"""The guarded loss, which `tvd`, the `if-*` methods and `tv-if` all train under by default.

It is the Forward loss, plus each paper's sharpening as far as `core.guard` trusts a row, plus a pull
towards the classes that are predicted too seldom.
"""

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
    revise_transition,
    row_trust,
    total_variation,
)
from ...core.compact import scale_rows
from ...core.tally import top_and_margin
from ...core.total_variation import mean_over_pairs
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
    as_transition,
    class_level,
    label_columns,
    on_own_rows,
    push_rows,
)
from .corrections import ExampleLoss
from .guard_state import Gauge, GuardState
from .shortlist import Shortlist
from .sources import Source, stored_transition
from .tilt import MAX_CLASSES, coefficient_optimizer, tilted, zero_coefficients

Published = Annotated[bool, About("the paper's exact method, without the guard")]
Evening = Annotated[float, About("how readily the classes are taken to be equally common", 0)]

# A network's first mistakes are as flat as noise. Its counts are believed in full after either of these.
_YOUNG_SHARE = 0.12
_YOUNG_EPOCHS = 6
_MAX_DENSE_CLASSES = 500  # past this, passes over K x K counts would cost more than the rest of a step
_BALANCE_PENALTY = 0.3  # nats for a row moved to a class that has e times too few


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
    dense: bool = False  # a later stage needs all of T, however many the classes
    begins: float = 0.0  # the share of the run before this stage

    def evidence(self, guard: GuardState) -> GuardEvidence:
        """With the prior's share taken off what is shown."""
        evidence = guard.evidence(self.evening)
        seen = guard.age / guard.pace * guard.gauge.batch_rows
        epochs = seen / guard.gauge.sizes.sum()
        grown = jnp.clip(2 * jnp.maximum(guard.age / _YOUNG_SHARE, epochs / _YOUNG_EPOCHS) - 1, 0, 1)
        weight = grown * seen / (seen + self.prior)
        return evidence._replace(
            transition=scale_rows(evidence.transition, weight, 1 - weight),
            learnt=weight * evidence.learnt,
            trust=weight * evidence.trust,
        )

    def _tilts(self, tally: Tally) -> bool:
        is_compact = isinstance(tally.sure, CompactMatrix)
        return self.tilt and 2 < len(tally.predicted) <= MAX_CLASSES and not is_compact

    def _is_wide(self, problem: Problem) -> bool:
        return problem.num_classes > _MAX_DENSE_CLASSES and not (self.source or self.revised or self.dense)

    def transition(self, state: MethodState, evidence: GuardEvidence | None = None) -> Any:
        if self.source:
            bases, weights = stored_transition(state._replace(shared=state.shared.bases))
        elif isinstance(counted := (evidence or self.evidence(state.shared)).transition, CompactMatrix):
            return counted
        else:
            bases, weights = class_level(counted)
        if self.revised:
            bases = jax.vmap(revise_transition, (0, None))(bases, state.learned)
        return Transition(bases, weights)

    def _trust(self, probs: Array, by_class: Array) -> Array:
        """[B], from p [B, S] and the trust in those classes, [S] or [B, S]."""
        return jax.vmap(row_trust)(jax.lax.stop_gradient(probs), jnp.broadcast_to(by_class, probs.shape))

    def _example_loss(
        self, logits: Array, label: Array, column: Array, pushed: Array, fusing: Array
    ) -> Array:
        plain = forward_loss(logits, column)
        if self.fusion is None:
            return plain
        fused = self.fusion.loss(logits, self.fusion.column(logits, label, column, pushed))
        return plain + fusing * (fused - plain)

    def _level_fit(self, transition: Transition, logits: Array, labels: Labels, fusing: Array) -> Array:
        bases, weights = transition
        pushed = push_rows(transition, jax.lax.stop_gradient(jax.nn.softmax(logits)))

        def one(logits: Array, label: Array, weights: Array, pushed: Array, fusing: Array) -> Array:
            return self._example_loss(logits, label, Transition(bases, weights).column(label), pushed, fusing)

        return labels.mean(one, logits, jnp.broadcast_to(weights, (len(logits), len(bases))), pushed, fusing)

    def _tilted(
        self, level: Array, state: MethodState, outputs: Outputs, labels: Labels, trust: Array
    ) -> tuple[Array, Array]:
        """Each row's T(x) [B, K, K], and the same only as far as the row is trusted."""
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

    @on_own_rows
    def loss(
        self, key: Array, state: MethodState, outputs: Outputs, labels: Labels, progress: Progress
    ) -> tuple[Array, MethodState]:
        guard = state.shared
        logits = outputs.logits
        evidence = self.evidence(guard)
        short = Shortlist.of(logits, labels) if isinstance(evidence.transition, CompactMatrix) else None
        probs, pick = (short.probs, short.pick) if short else (jax.nn.softmax(logits), jnp.asarray)
        trust = self._trust(probs, pick(evidence.trust))
        fusing = trust * (self.fusion.weight(evidence) if self.fusion else 0)
        transition = self.transition(state, evidence)
        if short:
            total = short.mean(self._example_loss, transition, labels, fusing)
        elif self._tilts(guard.tally):
            total = labels.mean(
                self._tilted_loss,
                logits,
                *self._tilted(transition.matrix(), state, outputs, labels, trust),
                fusing,
            )
        else:
            total = self._level_fit(transition, logits, labels, fusing)
        total -= (
            _BALANCE_PENALTY
            * evidence.learnt
            * labels.average((probs * pick(evidence.shortfall)).sum(1, keepdims=True))
        )
        if self.gamma:
            # The regulariser also evens the classes out, so it counts only as far as they look even.
            strength = self.gamma * evidence.evenness**2 * labels.average(trust[:, None])
            apart = (
                short.pairwise_total_variation
                if short
                else partial(mean_over_pairs, distances=total_variation, rows=probs)
            )
            total -= strength * apart(key, weights=labels.weight * trust, count=2)
        seen, columns = (short.log_probs, short.classes) if short else (logits, None)
        # From the step, since a sum of paces would stall in float32. A run that is extended grows no younger.
        guard = guard._replace(age=jnp.maximum(guard.age, self.begins + (progress.step + 1) * guard.pace))
        aside = 0 * labels.shares if progress.aside is None else progress.aside
        if progress.soft:
            classes, lead = labels._replace(shares=labels.shares + aside).decided()
            is_aside = aside.sum(1, keepdims=True) > 0
            labels = Labels(classes, lead * ~is_aside)
            aside = lead * is_aside
        guard = guard.counted(*top_and_margin(seen, columns), labels, aside, self.memory)
        return total, state._replace(shared=guard)

    def _observe(self, state: MethodState, logits: Array, labels: Labels, steps: int) -> MethodState:
        untrained = labels._replace(shares=0 * labels.shares)
        guard = state.shared.counted(*top_and_margin(logits), untrained, labels.shares, self.memory, steps)
        return state._replace(shared=guard)

    def _column(self, state: MethodState, logits: Array, label: Array) -> Array:
        evidence = self.evidence(state.shared)
        own = as_transition(self.transition(state, evidence))
        probs = jax.nn.softmax(logits)
        if self.fusion is None:
            return own.column(label)
        trust = self._trust(probs[None], evidence.trust)
        fusing = self.fusion.weight(evidence) * trust
        fused = self.fusion.column(logits, label, own.column(label), own.push(probs))
        return own.column(label) + fusing * (fused - own.column(label))

    def _likelihood(self, state: MethodState, outputs: Outputs, labels: Labels) -> Array:
        if not self._tilts(state.shared.tally):
            return label_columns(self.transition(state), labels)
        evidence = self.evidence(state.shared)
        trust = self._trust(jax.nn.softmax(outputs.logits), evidence.trust)
        level = self.transition(state, evidence).matrix()
        return labels.map(
            lambda matrix, y: matrix[:, y], self._tilted(level, state, outputs, labels, trust)[1]
        )

    def stage(self, name: str, begins: float, share: float) -> Stage:
        """The `share` of the run that follows its first `begins`. It counts on from the stage before."""

        def init(key: Array, problem: Problem) -> MethodState:
            fixed = self.source.init(key, problem) if self.source else MethodState()
            tally = empty_tally(problem.num_classes, problem.compact or self._is_wide(problem))
            guard = GuardState(
                tally,
                jnp.float32(begins),
                jnp.float32(share / problem.steps),
                fixed.shared,
                Gauge.empty(problem),
            )
            return MethodState(
                zero_coefficients(problem.num_classes) if self._tilts(tally) else (), guard, fixed.rows
            )

        def start(key: Array, blank: MethodState, previous: Snapshot) -> MethodState:
            assert self.source and self.source.start
            fixed = self.source.start(key, MethodState((), blank.shared.bases, blank.rows), previous)
            return MethodState(blank.learned, blank.shared._replace(bases=fixed.shared), fixed.rows)

        optimizer = coefficient_optimizer if self.tilt else None
        method = Method(
            self._replace(begins=begins).loss,
            init,
            optimizer,
            self.transition,
            self._column,
            likelihood=self._likelihood,
            observe=self._observe,
        )
        stage = Stage(name, method, share, choose="hard_loss", joins_schedule=begins > 0)
        is_estimated = self.source and self.source.start and not self.revised
        return stage._replace(start=start) if is_estimated else stage._replace(carry=count_on)


def count_on(blank: MethodState, previous: MethodState) -> MethodState:
    """A guarded stage's first state, with the counts and the T of the guarded stage before."""
    return MethodState(blank.learned, previous.shared._replace(pace=blank.shared.pace), previous.rows)


__getattr__ = old_names_of(__name__)
