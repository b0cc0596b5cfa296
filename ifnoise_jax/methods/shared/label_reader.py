"""From annotators' votes, soft labels and a few true labels to the labels that a method trains on.

The votes go through Dawid-Skene, and that through the recalibration which the true labels teach. The result
is a soft label, so any method can take it, and corrects whatever noise is left.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ...core.compact import CompactMatrix, Matrix, as_dense, as_shares
from ...core.devices import batch_sum, row_shares
from ...core.simplex import normalize
from ...core.wide_rows import log_probs_at
from ...label_models.online.dawid_skene import AnnotatorCounts
from ...label_models.online.recalibration import MAX_TAUGHT_CLASSES, Recalibration, recalibrated
from ...models.outputs import Outputs
from ...rows.labels import Labels, SideEvidence
from .guard_state import NoiseReading

_SLOTS = 4  # of a soft label, that the method sees. Any other classes are trained by cross-entropy
_COUNTED_CLASSES = 2  # of a row's posterior: devices exchange these, and never all K
_MAX_CANDIDATES = 64  # with more classes, a row's true class is taken to be among its votes
_NETWORK_POWER = 1.0
_TARGET_POWER = 0.5
_INVERSE_TEMPERATURE = 2.0  # the mean of a posterior is flatter than the true class that it stands for
_BONUS_RATE = 0.3
_HALF_WEIGHT_LABELS = 10.0  # true labels, at which a verdict is half theirs and half the method's


class Lessons(NamedTuple):
    """What true labels have taught."""

    recalibration: Recalibration
    label_bonus: (
        Array  # on the given label's logit, so that verdicts find as many wrong as the true labels do
    )
    confusion: Array  # recent verdicts' true classes against the given labels

    def posterior(self, labels: Array, outputs: Outputs) -> Array:
        """[B, K]: the recalibration's, times the network's."""
        logits = self.recalibration.logits(labels, outputs.features)
        return jax.nn.softmax(logits + outputs.logits + self.label_bonus * labels)


class ReaderState(NamedTuple):
    lessons: Lessons | None  # None for a large head, whose true rows only train the network
    annotators: AnnotatorCounts | None

    @property
    def true_labels(self) -> Array:
        """About how many distinct ones it has met."""
        return self.lessons.recalibration.distinct if self.lessons else jnp.zeros(())

    def matrix(self, otherwise: Matrix) -> Matrix:
        """T between the true classes and the given labels. `otherwise` is the method's."""
        if self.annotators and isinstance(otherwise, CompactMatrix):
            return as_shares(self.annotators.shared)
        matrix = self.annotators.matrix() if self.annotators else otherwise
        if self.lessons is None:
            return matrix
        return jnp.where(self.true_labels > 0, as_dense(as_shares(self.lessons.confusion)), as_dense(matrix))

    def reading(self, otherwise: NoiseReading) -> NoiseReading:
        """`otherwise` is the guard's, which sees only the noise that is left."""
        if self.lessons is None:
            return otherwise
        count = self.true_labels
        share = 1 - jnp.trace(self.lessons.confusion) / (self.lessons.confusion.sum() + 1e-9)
        deviation = jnp.sqrt((share * (1 - share) + 1 / (count + 1)) / (count + 1))
        low, high = jnp.clip(share + deviation * jnp.array([-2, 2]), 0, 1)
        taught = otherwise._replace(is_shown=low > 0, share=share, low=low, high=high)
        return jax.tree.map(lambda new, old: jnp.where(count > 0, new, old), taught, otherwise)


class ReadLabels(NamedTuple):
    labels: Labels  # for the method
    plain: Labels | None = None  # for cross-entropy: the true labels, and a soft label's long tail
    soft: bool = False

    def scaled(self, weights: Array) -> "ReadLabels":
        return self._replace(
            labels=self.labels.scaled(weights), plain=self.plain and self.plain.scaled(weights)
        )

    def merged(self) -> "ReadLabels":
        """With all for the method, for one that mixes rows."""
        if self.plain is None:
            return self
        return ReadLabels(jax.tree.map(lambda *both: jnp.hstack(both), self.labels, self.plain), None, True)

    def total(self, method_loss: Array, logits: Array) -> Array:
        """The mean loss of all the labels, from the method's mean on its own."""
        if self.plain is None:
            return method_loss
        log_probs = jnp.where(self.plain.shares > 0, log_probs_at(logits, self.plain.classes), 0)
        own, plain, plain_loss = batch_sum(
            (self.labels.shares.sum(), self.plain.shares.sum(), -jnp.sum(self.plain.shares * log_probs))
        )
        return (own * method_loss + plain_loss) / jnp.maximum(own + plain, 1e-12)


def _likeliest(labels: Labels, count: int) -> tuple[Labels, Labels]:
    """Each row's `count` largest shares, and the rest."""
    if labels.shares.shape[1] <= count:
        return labels, Labels(labels.classes[:, :0], labels.shares[:, :0])
    slots = jax.lax.approx_max_k(jax.lax.stop_gradient(labels.shares), count)[1]
    is_kept = (jnp.arange(labels.shares.shape[1]) == slots[..., None]).any(1)
    kept = Labels._make(jnp.take_along_axis(each, slots, 1) for each in labels)
    return kept, labels._replace(shares=labels.shares * ~is_kept)


def _shortened(classes: Array, probs: Array, count: int) -> Labels:
    kept = _likeliest(Labels(jnp.broadcast_to(classes, probs.shape), probs), count)[0]
    return kept._replace(shares=normalize(kept.shares, 0))


class LabelReader(NamedTuple):
    """Its functions take labels whose shares hold no weights, and a constant network."""

    num_classes: int
    num_annotators: int
    memory: int  # steps: an epoch, so that the counts hold each vote about once
    compact: bool = False

    def init(self) -> ReaderState:
        size = self.num_classes
        is_large = self.compact or size > MAX_TAUGHT_CLASSES
        lessons = (
            None if is_large else Lessons(Recalibration.empty(size), jnp.zeros(()), jnp.zeros((size, size)))
        )
        annotators = (
            AnnotatorCounts.empty(self.num_annotators, size, is_large) if self.num_annotators else None
        )
        return ReaderState(lessons, annotators)

    def _by_annotators(
        self, counts: AnnotatorCounts, logits: Array, labels: Labels, annotators: Array
    ) -> tuple[Array, Array, Array]:
        """[B, S] each: the candidate classes, the votes' log-likelihood, and the network's log prior."""
        if self.num_classes <= _MAX_CANDIDATES:
            classes = jnp.broadcast_to(jnp.arange(self.num_classes), (len(logits), self.num_classes))
            is_candidate = jnp.array(True)
        else:
            classes = labels.classes
            is_repeat = jnp.tril((classes[:, :, None] == classes[:, None]) & (labels.shares > 0)[:, None], -1)
            is_candidate = (labels.shares > 0) & ~is_repeat.any(2)
        entries = counts.entries(annotators[:, None], classes[:, :, None], labels.classes[:, None])
        log_likelihood = jnp.sum(jnp.log(entries) * (labels.shares > 0)[:, None], 2)
        # No row is ruled out by the network alone.
        log_prior = jnp.log(0.95 * jnp.exp(log_probs_at(logits, classes)) + 0.05 / self.num_classes)
        return classes, jnp.where(is_candidate, log_likelihood, -1e9), log_prior

    def _pooled(self, state: ReaderState, logits: Array, labels: Labels, side: SideEvidence) -> Labels:
        if side.annotators is None or state.annotators is None:
            return labels
        classes, log_likelihood, log_prior = self._by_annotators(
            state.annotators, logits, labels, side.annotators
        )
        target = jax.nn.softmax(log_likelihood + _TARGET_POWER * log_prior)
        return _shortened(classes, target, _SLOTS).scaled(labels.weight)

    def read(self, state: ReaderState, outputs: Outputs, labels: Labels, side: SideEvidence) -> ReadLabels:
        if all(each is None for each in side):
            return ReadLabels(labels)
        outputs = jax.lax.stop_gradient(outputs)
        labels = self._pooled(state, outputs.logits, labels, side)
        if side.truth is not None and state.lessons:
            given = labels.dense(self.num_classes)
            logits = state.lessons.recalibration.logits(given, outputs.features)
            classes = jnp.broadcast_to(jnp.arange(self.num_classes), given.shape)
            taught = _shortened(classes, jax.nn.softmax(_INVERSE_TEMPERATURE * logits), _SLOTS)
            shares = taught.scaled(labels.weight).dense(self.num_classes)
            labels = Labels(classes, jnp.where(state.true_labels > 0, shares, given))
        labels, plain = _likeliest(labels, _SLOTS)
        if side.truth is not None:
            is_true = side.truth >= 0
            labels = labels.scaled(~is_true)
            true = Labels(jnp.maximum(side.truth, 0)[:, None], 1.0 * is_true[:, None])
            plain = jax.tree.map(lambda *both: jnp.hstack(both), plain.scaled(~is_true), true)
        return ReadLabels(labels, plain if plain.shares.size else None, True)

    def _lessons(
        self, lessons: Lessons, outputs: Outputs, read: Labels, given: Labels, *rest: Any
    ) -> Lessons:
        truth, weights, rows = rest
        labels = read.dense(self.num_classes)
        recalibration = lessons.recalibration.taught(labels, outputs.features, truth, weights, rows)
        lessons = lessons._replace(recalibration=recalibration)
        is_true = (truth >= 0) & (weights * read.weight > 0)
        # The true rows come round more often than the others, so they would skew the counts.
        weights = weights * (truth < 0) * (recalibration.steps > 0)
        joint = lessons.posterior(labels, outputs)
        found = batch_sum(row_shares(weights * read.weight) @ jnp.sum(joint * labels, 1))
        excess = jnp.sum(labels * jax.nn.one_hot(truth, self.num_classes), 1) - found
        gap = batch_sum(row_shares(1.0 * is_true) @ excess) * (batch_sum(weights.sum()) > 0)
        counts = batch_sum(joint.T @ given.scaled(weights).dense(self.num_classes))
        return Lessons(
            recalibration, lessons.label_bonus + _BONUS_RATE * gap, self._decay * lessons.confusion + counts
        )

    @property
    def _decay(self) -> float:
        return 1 - 1 / max(self.memory, 1)

    def learn(
        self,
        state: ReaderState,
        outputs: Outputs,
        labels: Labels,
        side: SideEvidence,
        weights: Array,
        rows: Array | None,
    ) -> ReaderState:
        """The state after a batch."""
        outputs, labels, weights = jax.lax.stop_gradient((outputs, labels, weights))
        lessons, annotators = state
        if side.truth is not None and lessons:
            pooled = self._pooled(state, outputs.logits, labels, side)
            lessons = self._lessons(lessons, outputs, pooled, labels, side.truth, weights, rows)
        if side.annotators is not None and annotators:
            classes, log_likelihood, log_prior = self._by_annotators(
                annotators, outputs.logits, labels, side.annotators
            )
            posterior = _shortened(
                classes, jax.nn.softmax(log_likelihood + _NETWORK_POWER * log_prior), _COUNTED_CLASSES
            )
            weights = weights if side.truth is None else weights * (side.truth < 0)
            votes = weights[:, None] * (labels.shares > 0)
            annotators = annotators.counted(side.annotators, labels.classes, votes, *posterior, self._decay)
        return ReaderState(lessons, annotators)

    def judge(
        self,
        state: ReaderState,
        posterior: Array,
        outputs: Outputs,
        labels: Labels,
        side: SideEvidence,
        weights: Array,
        rows: Array | None,
    ) -> Array:
        """The method's `posterior` [B, K], as all the other evidence corrects it."""
        size = self.num_classes
        if side.annotators is not None and state.annotators:
            classes, log_likelihood, log_prior = self._by_annotators(
                state.annotators, outputs.logits, labels, side.annotators
            )
            voted = Labels(classes, jax.nn.softmax(log_likelihood + log_prior)).dense(size)
            posterior = jnp.where(labels.weight[:, None] > 0, voted, posterior)
        if state.lessons:
            pooled = self._pooled(state, outputs.logits, labels, side).dense(size)
            share = state.true_labels / (state.true_labels + _HALF_WEIGHT_LABELS)
            posterior += share * (state.lessons.posterior(pooled, outputs) - posterior)
            if side.truth is not None:
                unseen = jnp.where(state.lessons.recalibration.has_met(rows), -1, side.truth)
                posterior = recalibrated(posterior, pooled, outputs.features, unseen, weights)
        if side.truth is None:
            return posterior
        return jnp.where(side.truth[:, None] >= 0, jax.nn.one_hot(side.truth, size), posterior)
