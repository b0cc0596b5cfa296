"""The guard: what a run's own predictions say about how hard each class may be corrected.

A label that disagrees with a prediction is either wrong, or met a mistake of the network. Mistakes thin
out as the network's margin grows and wrong labels do not. So the labels of each class's surer predictions
give T, and their distance from those of all its predictions says whether the class stands apart.
"""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax import Array

from .compact import CompactMatrix, Matrix, add_counts, empty_matrix, scale_rows, square_roots
from .precision import exact
from .simplex import Scalar, normalize

_POOLED_ROWS = 5.0  # how many rows the other classes' agreement counts for
# Each pair is where a piece of evidence begins to count, and where it counts in full.
_CLASS_APART = (0.65, 0.8)  # the share of a class's predictions that are right
_RUN_APART = (0.78, 0.84)  # the same over all classes; sharpening stalls a network that has more to learn
_NOISY = (0.3, 0.6)  # the share of a class's disagreements that are wrong labels
_ABOVE_CHANCE = (0.3, 0.6)  # the sure rows' agreement, from 0 at chance to 1
_LEVEL = (0.65, 0.72)  # all rows' such agreement over the sure rows'; a weak network's is near 0.6
_RECENT_DECAY = 0.98  # quick, or the pull would overshoot
_UNSURE_ROWS = 10.0  # a shortfall of a few rows is chance


class Tally(NamedTuple):
    """Running confusion counts: a run's predicted classes and given labels, with exponential decay.

    Attributes:
        predicted: [K], the rows predicted as each class.
        agreed: [K], those of them whose label agreed.
        margins: [K], the sum of their margins over the runner-up.
        labelled: [K], the rows labelled as each class.
        sure: [K, K], predicted class against label, for rows with at least their class's mean margin.
        recent: [K], as `predicted`, over about the last fifty batches.
    """

    predicted: Array
    agreed: Array
    margins: Array
    labelled: Array
    sure: Matrix
    recent: Array


class GuardEvidence(NamedTuple):
    """What a `Tally` shows.

    Attributes:
        transition: [K, K], T without the network's own mistakes.
        trust: [K], from 0 to 1: how far each class's predictions may be sharpened.
        shortfall: [K], the log of how many times too few rows each class is predicted for; 0 if enough.
        evenness: [], from 0 to 1: how far the classes look equally common.
        learnt: [], from 0 to 1: how far the network has learnt enough for its counts to say anything of T.
    """

    transition: Matrix
    trust: Array
    shortfall: Array
    evenness: Array
    learnt: Array


def empty_tally(num_classes: int, compact: bool = False) -> Tally:
    """The tally of no rows. Its T is the identity, and it trusts no class.

    Args:
        num_classes: K.
        compact: hold the K x K counts, and so T, as a `CompactMatrix`.

    Returns:
        The tally.
    """
    vectors = {name: jnp.zeros(num_classes) for name in Tally._fields if name != "sure"}
    return Tally(**vectors, sure=empty_matrix(num_classes, compact))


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
    logits = jax.lax.stop_gradient(jnp.asarray(logits))
    labels = labels.reshape(len(logits), -1)
    weights = weights.reshape(len(logits), -1)
    classes = logits.argmax(1)
    rows = weights.sum(1)
    is_first = jnp.arange(logits.shape[1]) == classes[:, None]
    # A logit of minus infinity, which masks a class, would otherwise stay in the sums for ever.
    margin = jnp.minimum(logits.max(1) - jnp.where(is_first, -jnp.inf, logits).max(1), 100)
    if columns is not None:
        classes = jnp.take_along_axis(columns, classes[:, None], 1)[:, 0]
    predicted = (decay * tally.predicted).at[classes].add(rows)
    margins = (decay * tally.margins).at[classes].add(rows * margin)
    is_sure = margin * predicted[classes] >= 0.999 * margins[classes]  # rounding must not exclude a tie
    return Tally(
        predicted,
        (decay * tally.agreed).at[classes].add((weights * (labels == classes[:, None])).sum(1)),
        margins,
        (decay * tally.labelled).at[labels].add(weights),
        add_counts(tally.sure, classes[:, None], labels, weights * is_sure[:, None], decay),
        (_RECENT_DECAY * tally.recent).at[classes].add(rows),
    )


def _ramp(value: Array, ends: tuple[float, float]) -> Array:
    return jnp.clip((value - ends[0]) / (ends[1] - ends[0]), 0, 1)


def _shrunk_agreement(agreed: Array, rows: Array) -> Array:
    """Each class's share of agreeing labels, shrunk towards that of all classes."""
    pooled = (agreed.sum() + 1) / (rows.sum() + 1)
    return (agreed + _POOLED_ROWS * pooled) / (rows + _POOLED_ROWS)


def _kappa(agreement: Array, rows: Array) -> Array:
    """The mean agreement, from 0 at chance to 1 (Brennan and Prediger's kappa)."""
    return (len(rows) * normalize(rows, 0) @ agreement - 1) / (len(rows) - 1)


def _repeated_targets(counts: CompactMatrix) -> CompactMatrix:
    """Among so many classes, a confusion seen once is chance. What is left over goes anywhere."""
    others = len(counts.kept) - 1
    totals = others * counts.spread + counts.extra.sum(1)
    shares = jax.nn.relu(counts.extra - 1) / jnp.maximum(totals, 1e-6)[:, None]
    return CompactMatrix(0 * totals, jax.nn.relu(1 - shares.sum(1)) / others, counts.rivals, shares)


def _wrong_label_targets(counts: Matrix) -> Matrix:
    """Where each class's wrong labels go, shrunk towards anywhere by the James-Stein rule. [K, K]."""
    if isinstance(counts, CompactMatrix):
        return _repeated_targets(counts)
    others = 1 - jnp.eye(len(counts))
    even = 1 / (len(counts) - 1)
    totals = (counts * others).sum(1, keepdims=True)
    excess = others * (counts / jnp.maximum(totals, 1e-6) - even)
    by_chance = (1 - even) / (totals * jnp.sum(excess**2, 1, keepdims=True) + 1e-9)
    return jax.nn.relu(others * even + jax.nn.relu(1 - by_chance) * totals / (totals + 1) * excess)


@exact
def weigh_evidence(tally: Tally, evening: Scalar = 0.2) -> GuardEvidence:
    """Reads T, the trust in each class and each class's shortfall from a tally.

    Args:
        tally: the run's counts.
        evening: the variance of the classes' log shares at which they are taken to be half way to even.

    Returns:
        The evidence.

    >>> weigh_evidence(empty_tally(2)).transition.tolist()
    [[1.0, 0.0], [0.0, 1.0]]
    """
    size = len(tally.predicted)
    sure_rows = tally.sure.sum(1)
    agreement = _shrunk_agreement(tally.agreed, tally.predicted)
    sure_agreement = _shrunk_agreement(tally.sure.diagonal(), sure_rows)
    off_diagonal = scale_rows(_wrong_label_targets(tally.sure), 1 - sure_agreement)
    # How often the other classes get each label. The roots keep one confused neighbour from setting it.
    background = (square_roots(off_diagonal).sum(0) / (size - 1)) ** 2

    noise_share = _ramp((1 - sure_agreement) / (1 - agreement + 1e-3), _NOISY)
    transition = scale_rows(off_diagonal, noise_share, 1 - noise_share * (1 - sure_agreement))

    # A right prediction agrees as often as a sure one, and a mistaken one at the background rate.
    precision = (agreement - background) / jnp.maximum(sure_agreement - background, 1e-3)
    run_is_separated = _ramp(normalize(tally.predicted, 0) @ jnp.clip(precision, 0, 1.1), _RUN_APART)
    is_separated = _ramp(precision * sure_rows / (sure_rows + 1), _CLASS_APART) * run_is_separated

    # A network that has learnt little seems to meet the heaviest noise, under which it would learn no more.
    all_gain = _kappa(agreement, tally.predicted)
    sure_gain = _kappa(sure_agreement, sure_rows)
    is_level = _ramp(all_gain / (jnp.abs(sure_gain) + 0.01), _LEVEL)
    learnt = jnp.maximum(_ramp(sure_gain, _ABOVE_CHANCE), run_is_separated * is_level)

    # Inverting T would give a class that has already died no share. Labels above the background always do.
    excess = jax.nn.relu(normalize(tally.labelled, 1 / size) - background)
    class_shares = normalize(excess / jnp.maximum(sure_agreement - background, 0.1), 1 / size)
    log_shares = jnp.log(class_shares + 0.02 / size)
    evenness = evening / (evening + log_shares.var() + 1e-12)
    expected = jax.nn.softmax((1 - evenness) * log_shares) * tally.recent.sum()
    shortfall = jax.nn.relu(jnp.log((expected + _UNSURE_ROWS) / (tally.recent + _UNSURE_ROWS)))
    return GuardEvidence(transition, is_separated * noise_share, shortfall, evenness, learnt)


@exact
def row_trust(probs: Array, trust: Array) -> Array:
    """How far one row may be sharpened: the trust in the pairs of classes that it lies between.

    Both of a pair must be trusted, so that a strong class cannot take a weak neighbour's rows.

    Args:
        probs: [K], p.
        trust: [K], each class's, from `weigh_evidence`.

    Returns:
        [], from 0 to 1.

    >>> float(row_trust(jnp.array([0.75, 0.25]), jnp.array([1.0, 0.25])))
    0.5
    """
    chex.assert_equal_shape([probs, trust])

    def pairs(mass: Array) -> Array:
        # Summed over i > j, since 1 - p_i would round to 0 in a confident row.
        return mass[1:] @ jnp.cumsum(mass)[:-1]

    return jnp.sqrt(jnp.minimum(pairs(probs * trust) / jnp.maximum(pairs(probs), 1e-30), 1))
