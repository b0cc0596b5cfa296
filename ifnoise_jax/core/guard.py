"""The guard: how far a run's own predictions show that its labels are wrong.

A label that disagrees with a prediction is either wrong, or met a mistake of the network. `floor.py` tells
the two apart, and the labels of each class's surer predictions give T. docs/methods.md has the equations.
"""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax import Array

from .compact import CompactMatrix, Matrix, scale_rows, square_roots
from .floor import fit_floor, normal_log_odds
from .precision import exact
from .simplex import Scalar, normalize
from .tally import Tally

_POOLED_ROWS = 5.0  # how many rows the other classes' agreement counts for
_FLOOR_SHARE = 1 / 3  # of the disagreement. A lower floor is as likely to be a slope that has not ended
_MISTAKES_TO_CORRECT = 2 / 3  # the network's own error rate, from 0 to 1 at chance, under which T is trusted
_MISTAKES_TO_SHARPEN = 1 / 3  # and under which sharpening will not stall it
_MISTAKES_OF_A_CLASS = 0.43  # and one class's, under which its rows are sharpened
_MAX_STRAYS = 0.015  # of a label, among other classes' sure rows, for its class to stand apart from them
_CLEAR_FLOOR = 0.15  # half of the classes with such a floor of their own show noise in full
_LEAST_RECALL = 0.03  # of a label, for its class to count as found
_UNSURE_ROWS = 10.0  # a shortfall of a few rows is chance


class GuardEvidence(NamedTuple):
    """What a `Tally` shows.

    Attributes:
        transition: [K, K], T, as far as it is shown.
        trust: [K], from 0 to 1: how far each class's predictions may be sharpened.
        shortfall: [K], the log of how many times too few rows each class is predicted for; 0 if enough.
        evenness: [], from 0 to 1: how far the classes look equally common.
        learnt: [], from 0 to 1: how far the floor is shown to be noise.
        floor: [2], the share of wrong labels that the floor implies, and its standard deviation.
    """

    transition: Matrix
    trust: Array
    shortfall: Array
    evenness: Array
    learnt: Array
    floor: Array


def _shrunk_agreement(agreed: Array, rows: Array) -> Array:
    """Each class's share of agreeing labels, shrunk towards that of all classes."""
    pooled = (agreed.sum() + 1) / (rows.sum() + 1)
    # A compiler may round this to just over 1, and the root of its complement would be NaN.
    return jnp.minimum((agreed + _POOLED_ROWS * pooled) / (rows + _POOLED_ROWS), 1)


def _classes_found(tally: Tally) -> Array:
    """From 0, where the network finds half of the labelled classes, to 1 where it finds three in four.

    Wrong labels cannot explain classes that are never predicted, such as words that are hard to foretell.
    """
    seen = 1 - jnp.exp(-tally.labelled)
    found = jnp.minimum(tally.agreed / (_LEAST_RECALL * tally.labelled + 1e-6), seen / (seen + 1e-6))
    expected = 1 - jnp.exp(-tally.labelled * tally.agreed.sum() / (tally.labelled.sum() + 1e-6))
    return jnp.clip(4 * (seen @ found) / (seen @ expected + 1e-6) - 2, 0, 1)


def _own_floors(tally: Tally, novelty: Array) -> Array:
    """[K]: the line through each class's two halves, at u = 0, as far as its rows show that floor.

    It counts only for a class whose label other classes' sure rows hardly ever get. An outcome that is
    hard to foretell has a flat line too, but its labels turn up everywhere.
    """
    sure_rows = tally.sure.sum(1)
    sure_rate = 1 - tally.sure.diagonal() / (sure_rows + 1e-6)
    rate = 1 - tally.agreed / (tally.predicted + 1e-6)
    limit = jnp.minimum(2 * sure_rate - rate, sure_rate)
    distinct = novelty * sure_rows + 1e-6
    excess = limit - _FLOOR_SHARE * sure_rate - 0.5 / distinct  # with the continuity correction
    shown = jax.nn.relu(jnp.tanh(normal_log_odds(2 * excess * jnp.sqrt(distinct)) / 2))
    strays = (tally.sure.sum(0) - tally.sure.diagonal()) / (tally.labelled + 1e-6)
    stands_apart = jnp.clip(1.5 * (1 - strays / _MAX_STRAYS), 0, 1)
    lower_bound = limit - 0.3 / jnp.sqrt(distinct)  # which gets a class of few rows started
    return stands_apart * jnp.clip(jnp.maximum(shown * limit, lower_bound), 0, 0.5)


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
def weigh_evidence(tally: Tally, evening: Scalar = 0.2, distinct_rows: Scalar = jnp.inf) -> GuardEvidence:
    """Reads T, the trust in each class and each class's shortfall from a tally.

    Args:
        tally: the run's counts.
        evening: the variance of the classes' log shares at which they are taken to be half way to even.
        distinct_rows: how many different rows the counts are of. One that comes again is no new evidence.

    Returns:
        The evidence.

    >>> from ifnoise_jax.core import empty_tally
    >>> weigh_evidence(empty_tally(2)).transition.tolist()
    [[1.0, 0.0], [0.0, 1.0]]
    """
    size = len(tally.predicted)
    sure_rows = tally.sure.sum(1)
    disagreement = 1 - _shrunk_agreement(tally.agreed, tally.predicted)
    sure_agreement = _shrunk_agreement(tally.sure.diagonal(), sure_rows)
    targets = _wrong_label_targets(tally.sure)
    # How often the other classes get each label. The roots keep one confused neighbour from setting it.
    background = (square_roots(scale_rows(targets, 1 - sure_agreement)).sum(0) / (size - 1)) ** 2

    novelty = jnp.minimum(distinct_rows / (tally.predicted.sum() + 1e-6), 1)
    rows, agreeing = novelty * tally.curve
    floor = fit_floor(rows, jax.nn.relu(rows - agreeing))
    shares = normalize(tally.predicted, 0)
    floors = 1 - sure_agreement

    def least_floor(disagreement: Array, mistakes: float) -> Array:
        """Under which the network's own mistakes would be more than this."""
        return (disagreement - mistakes * (1 - 1 / size)) / (1 - mistakes)

    overall = shares @ disagreement
    found = _classes_found(tally)

    def shown_with(mistakes: float) -> Array:
        level = jnp.maximum(_FLOOR_SHARE * overall, least_floor(overall, mistakes))
        return found * jax.nn.relu(2 * floor.above(level) - 1)

    shown = shown_with(_MISTAKES_TO_CORRECT)
    is_sharp = shown_with(_MISTAKES_TO_SHARPEN)
    deviations = floor.deviation + 0.5 / jnp.sqrt(novelty * sure_rows + 1)
    is_separated = jax.nn.sigmoid(
        normal_log_odds((floors - least_floor(disagreement, _MISTAKES_OF_A_CLASS)) / deviations)
    )
    own_floors = found * _own_floors(tally, novelty)
    rates = jnp.maximum(shown * floors, own_floors)
    transition = scale_rows(targets, rates, 1 - rates)
    shown = jnp.maximum(shown, jnp.minimum(2 * jnp.minimum(own_floors / _CLEAR_FLOOR, 1).mean(), 1))
    trust = is_sharp * is_separated * sure_rows / (sure_rows + 1)

    # Inverting T would give a class that has already died no share. Labels above the background always do.
    excess = jax.nn.relu(normalize(tally.labelled, 1 / size) - background)
    class_shares = normalize(excess / jnp.maximum(sure_agreement - background, 0.1), 1 / size)
    log_shares = jnp.log(class_shares + 0.02 / size)
    evenness = evening / (evening + log_shares.var() + 1e-12)
    expected = jax.nn.softmax((1 - evenness) * log_shares) * tally.recent.sum()
    shortfall = jax.nn.relu(jnp.log((expected + _UNSURE_ROWS) / (tally.recent + _UNSURE_ROWS)))
    return GuardEvidence(
        transition, trust, shortfall, evenness, shown, jnp.stack([floor.mean, floor.deviation])
    )


def transition_with_noise(tally: Tally, share: Scalar) -> Matrix:
    """The sure rows' T, scaled to this share of wrong labels."""
    rates = 1 - _shrunk_agreement(tally.sure.diagonal(), tally.sure.sum(1))
    rates = jnp.minimum(rates * share / (normalize(tally.predicted, 0) @ rates + 1e-6), 1)
    return scale_rows(_wrong_label_targets(tally.sure), rates, 1 - rates)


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
