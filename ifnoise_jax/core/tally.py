"""The counts from which the guard reads a run's noise. They add up over rows, and so over devices."""

from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax import Array

from .compact import Matrix, add_counts, empty_matrix
from .devices import batch_sum
from .floor import BIN_EDGES
from .precision import exact
from .simplex import Scalar

_MAX_COUNT = 2.0**21  # the counts fade faster past this, since float32 could no longer add a row to them
_RECENT_DECAY = 0.98  # quick, or the pull towards a class would overshoot


class Tally(NamedTuple):
    """Running confusion counts: a run's predicted classes and given labels, with exponential decay.

    Attributes:
        predicted: [K], the rows predicted as each class.
        agreed: [K], those of them whose label agreed.
        margins: [K], the sum of their margins over the runner-up.
        labelled: [K], the rows labelled as each class.
        sure: [K, K], predicted class against label, for rows with at least their class's mean margin.
        recent: [K], as `predicted`, over about the last fifty batches.
        squares: [K], the sum of the squares of the margins.
        ranked: [K], the rows behind those two sums.
        curve: [2, bins], the rows and the agreeing labels, by margin within the predicted class.
    """

    predicted: Array
    agreed: Array
    margins: Array
    labelled: Array
    sure: Matrix
    recent: Array
    squares: Any = None  # a tally that release 0.3 pickled lacks the last three
    ranked: Any = None
    curve: Any = None


def empty_tally(num_classes: int, compact: bool = False) -> Tally:
    """The tally of no rows. Its T is the identity, and it trusts no class.

    Args:
        num_classes: K.
        compact: hold the K x K counts, and so T, as a `CompactMatrix`.

    Returns:
        The tally.
    """
    vectors = {name: jnp.zeros(num_classes) for name in Tally._fields if name not in ("sure", "curve")}
    return Tally(**vectors, sure=empty_matrix(num_classes, compact), curve=jnp.zeros((2, len(BIN_EDGES) + 1)))


@exact
def update_tally(
    tally: Tally, logits: Array, labels: Array, weights: Array, decay: Scalar, columns: Array | None = None
) -> Tally:
    """Fades the counts, and adds a batch. No gradient flows through it.

    Args:
        tally: the counts so far.
        logits: [B, K], the batch's predictions.
        labels: [B] or [B, A], the given labels.
        weights: like `labels`: what each counts for.
        decay: the share of the old counts that is kept.
        columns: like `logits`: the class of each, where a row gives only its likeliest classes' logits.

    Returns:
        The next tally.
    """
    chex.assert_rank(logits, 2)
    chex.assert_equal_shape([labels, weights])
    classes, margin = top_and_margin(logits, columns)
    labels, weights = labels.reshape(len(logits), -1), weights.reshape(len(logits), -1)
    tally, scores = with_margins(tally, classes, margin, weights.sum(1), decay)
    return with_labels(tally, classes, scores, labels, weights, decay)


def top_and_margin(logits: Array, columns: Array | None = None) -> tuple[Array, Array]:
    """Each row's predicted class, and its margin over the runner-up: all that a tally needs of the logits."""
    logits = jax.lax.stop_gradient(jnp.asarray(logits))
    classes = logits.argmax(1)
    is_first = jnp.arange(logits.shape[1]) == classes[:, None]
    # A logit of minus infinity, which masks a class, would otherwise stay in the sums for ever.
    margin = jnp.minimum(logits.max(1) - jnp.where(is_first, -jnp.inf, logits).max(1), 100)
    return classes if columns is None else jnp.take_along_axis(columns, classes[:, None], 1)[:, 0], margin


def _sums(values: Array, segments: Array, size: int) -> Array:
    """[..., size]. A batch is summed before it is added, so that no row is lost to rounding."""
    return batch_sum(jax.ops.segment_sum(values, segments, size)).T


def _bounded(decay: Scalar, counts: Array) -> Array:
    return jnp.minimum(decay, _MAX_COUNT / (counts.max() + 1))


def with_margins(
    tally: Tally, classes: Array, margin: Array, rows: Array, decay: Scalar
) -> tuple[Tally, Array]:
    """Also gives each margin [B] in standard deviations from its class's mean."""
    before = jnp.stack([tally.ranked, tally.margins, tally.squares])
    sums = _sums(jnp.stack([rows, rows * margin, rows * margin**2], 1), classes, before.shape[1])
    ranked, margins, squares = _bounded(decay, tally.ranked) * before + sums
    mean = margins / (ranked + 1e-9)
    deviation = jnp.sqrt(jax.nn.relu(squares / (ranked + 1e-9) - mean**2)) + 0.01 * mean + 1e-6
    scores = (margin - 0.999 * mean[classes]) / deviation[classes]  # rounding must not exclude a tie
    return tally._replace(ranked=ranked, margins=margins, squares=squares), scores


def with_labels(
    tally: Tally, classes: Array, scores: Array, labels: Array, weights: Array, decay: Scalar
) -> Tally:
    """From `with_margins`'s scores, and labels [B, A]."""
    size = len(tally.predicted)
    decay = _bounded(decay, tally.predicted)
    counts = jnp.stack([weights.sum(1), (weights * (labels == classes[:, None])).sum(1)], 1)
    predicted, agreed = _sums(counts, classes, size)
    bins = jnp.sum(scores[:, None] < BIN_EDGES, 1)
    return tally._replace(
        predicted=decay * tally.predicted + predicted,
        agreed=decay * tally.agreed + agreed,
        labelled=decay * tally.labelled + _sums(weights.ravel(), labels.ravel(), size),
        sure=add_counts(tally.sure, classes[:, None], labels, weights * (scores >= 0)[:, None], decay),
        recent=_RECENT_DECAY * tally.recent + predicted,
        curve=decay * tally.curve + _sums(counts, bins, len(BIN_EDGES) + 1),
    )
