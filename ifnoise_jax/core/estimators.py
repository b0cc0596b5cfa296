"""Class-level estimates of T from a network's predictions of the given labels."""

import chex
import jax.numpy as jnp
from jax import Array

from .counting import add_confusions
from .precision import exact
from .simplex import Scalar, normalize, normalize_rows


@exact
def anchor_indices(probs: Array, percentile: Scalar | None = None) -> Array:
    """The row at `percentile` of each class's predicted probability (Patrini et al., 2017).

    Rows are picked by rank, so saturated ties are not skipped. The default lies 30% of the way down each
    class's own rows. That is the published 97 for ten even classes, which falls outside a rare class.

    Args:
        probs: [N, K], each row's prediction.
        percentile: where each class's anchor lies among the rows: one number, or [K].

    Returns:
        [K] row numbers.
    """
    chex.assert_rank(probs, 2)
    num_rows, num_classes = probs.shape
    if percentile is None:
        percentile = 100 - 30 * probs.mean(0)
    rank = jnp.round(jnp.asarray(percentile) / 100 * (num_rows - 1)).astype(jnp.int32)
    return jnp.argsort(probs, axis=0)[jnp.broadcast_to(rank, num_classes), jnp.arange(num_classes)]


@exact
def anchor_transition(probs: Array, percentile: Scalar | None = None) -> Array:
    """T[i] = the prediction at class i's anchor (Patrini et al., 2017).

    Args:
        probs: [N, K], each row's prediction.
        percentile: where each class's anchor lies among the rows: one number, or [K].

    Returns:
        [K, K], with rows that sum to 1.
    """
    return normalize_rows(probs[anchor_indices(probs, percentile)])


@exact
def counted_transition(classes: Array, label_counts: Array) -> Array:
    """T[i] = the given labels of the rows in class i, as shares.

    A class with no rows takes the identity's row.

    Args:
        classes: [N], each row's class.
        label_counts: [N, K], each row's given labels, one-hot or as shares.

    Returns:
        [K, K], with rows that sum to 1.
    """
    chex.assert_equal_shape_prefix([classes, label_counts], 1)
    empty = jnp.zeros((label_counts.shape[1],) * 2)
    return normalize_rows(add_confusions(empty, classes, slice(None), label_counts))


@exact
def dual_transition(probs: Array, label_counts: Array, percentile: Scalar | None = None) -> Array:
    """T = T(true -> predicted) T(predicted -> given), in that order (Yao et al., 2020).

    The second factor counts each class's more confident predictions alone. Most predictions of a rare class
    lie near its boundary, where the network's own mistakes would be counted as noise.

    Args:
        probs: [N, K], each row's prediction.
        label_counts: [N, K], each row's given labels, one-hot or as shares.
        percentile: where each class's anchor lies among the rows: one number, or [K].

    Returns:
        [K, K], with rows that sum to 1.
    """
    classes = probs.argmax(1)
    confidence = probs.max(1)
    sums, rows = (jnp.zeros(probs.shape[1]).at[classes].add(each) for each in (confidence, 1))
    is_sure = confidence * rows[classes] >= 0.999 * sums[classes]  # rounding must not exclude a tie
    return anchor_transition(probs, percentile) @ counted_transition(classes, label_counts * is_sure[:, None])


def flip_targets(transition: Array) -> Array:
    """P(given = j | true = i, given != i): the off-diagonal, renormalised; uniform where it is empty."""
    others = 1 - jnp.eye(len(transition))
    return normalize(transition * others, others / (len(transition) - 1))
