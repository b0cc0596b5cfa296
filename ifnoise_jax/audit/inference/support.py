"""Evidence that tells wrong labels from hard rows. Only such evidence may change a label."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy.special import betainc

from ...label_models.dependence import dependence_weights
from ...label_models.floor import floor_statistics, margin_ranks, probability_of_floor
from ...rows.labels import MAX_CLASSES, Votes
from .beliefs import Beliefs, Support

if TYPE_CHECKING:
    from ..tasks.units import Units

SHOWN = 0.9  # the probability at which a kind of evidence counts as shown
# The credence with no such evidence. At a half no row would be flagged, and near 1 a guess would pass for a
# finding.
_PRIOR_CREDENCE = 2 / 3
_REVIEWS_TO_SETTLE = 10  # halve what is left of the doubt, since the recalibration then answers for it
# Of each outcome. Real suggestions are seldom nearly all right, so three lucky reviews show nothing.
_PRIOR_OUTCOMES = 4
# Changes from a label that no review has tested are taken to spoil one in three.
_PRIOR_SPOILT = 0.7
_PRIOR_TESTED = 2.0


def majority_probability(wins: float, losses: float, prior: float = 1) -> float:
    """P(wins are the likelier), under a Beta(prior, prior): a Bayesian sign test."""
    return float(1 - betainc(wins + prior, losses + prior, 0.5))


def _cautious_spoil_rates(spoiling: np.ndarray, tested: np.ndarray) -> np.ndarray:
    """A standard deviation above the Beta posterior's mean, since the worst of many classes is at stake."""
    count = tested + _PRIOR_TESTED
    mean = (spoiling + _PRIOR_SPOILT) / count
    return mean + np.sqrt(mean * (1 - mean) / (count + 1))


def class_keys(task: Units, classes: np.ndarray) -> np.ndarray:
    """[U]: a number for each class of each place in an example, such as one tag's "yes"."""
    return np.arange(len(classes)) % task.units_per_example * task.num_classes + classes


def change_keys(task: Units, given: np.ndarray, suggested: np.ndarray) -> np.ndarray:
    """[U]: a number for each kind of change."""
    return class_keys(task, given) * task.num_classes + suggested


def _class_at(beliefs: Beliefs, scores: np.ndarray) -> np.ndarray:
    return np.take_along_axis(beliefs.classes, scores.argmax(1)[:, None], 1)[:, 0]


def _floor_support(task: Units, beliefs: Beliefs, given: np.ndarray, predicted: np.ndarray) -> float:
    """That the floor explains most of the fit's noise, both overall and within the predicted classes."""
    is_open = (given >= 0) & ~beliefs.trusted
    if not is_open.any():
        return 0.0
    size = task.units_per_example * task.num_classes
    place = (np.arange(len(given)) % task.units_per_example * task.num_classes)[is_open, None]
    classes, posterior = beliefs.classes[is_open], beliefs.posterior[is_open]
    keys = (place + classes).ravel()
    members = np.bincount(keys, posterior.ravel(), size)
    wrong = np.bincount(keys, (posterior * (classes != given[is_open, None])).ravel(), size)
    predicted_key = class_keys(task, predicted)[is_open]
    assumed_rates = (wrong / (members + 1e-9))[predicted_key]

    runner_up, top = np.log(np.partition(beliefs.probs[is_open], -2, axis=1)[:, -2:] + 1e-30).T
    disagrees = (predicted != given)[is_open]
    rankings = (margin_ranks(top - runner_up, groups) for groups in (0 * predicted_key, predicted_key))
    return min(
        probability_of_floor(floor_statistics(ranks, disagrees, assumed_rates), 0.5) for ranks in rankings
    )


def _distinct_classes(task: Units, given: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Those whose own label is the commonest among the units that are predicted to be in them.

    A weak learner has a flat curve too, so none is unless all but the clearest, together, lead clearly.
    """
    is_labelled = given >= 0
    kinds, counts = np.unique(change_keys(task, predicted, given)[is_labelled], return_counts=True)
    key, label = np.divmod(kinds, task.num_classes)
    is_own = key % task.num_classes == label
    own, rival = np.zeros((2, task.units_per_example * task.num_classes))
    own[key[is_own]] = counts[is_own]
    np.maximum.at(rival, key[~is_own], counts[~is_own])
    leads = ((own - rival) / np.sqrt(own + rival + 1e-9)).reshape(-1, task.num_classes)
    is_used = np.bincount(class_keys(task, given)[is_labelled], minlength=len(own)).reshape(leads.shape) > 0
    pooled = (leads.sum(1) - leads.max(1)) / np.sqrt(np.maximum(is_used.sum(1) - 1, 1))  # Stouffer's z
    return (own > rival) & np.repeat(pooled > 2, task.num_classes)


def _vote_support(votes: Votes, predicted: np.ndarray, is_confident: np.ndarray) -> float:
    """That where the learner contradicts a vote, the other votes side with the learner."""
    weights = dependence_weights(votes)
    _, pair = np.unique(votes.row.astype(np.int64) * MAX_CLASSES + votes.label, return_inverse=True)
    others = np.bincount(votes.row, weights)[votes.row] - 1
    for_the_vote = (np.bincount(pair, weights)[pair] - 1).clip(0)
    agrees = votes.label == predicted[votes.row]
    for_the_learner = np.bincount(votes.row, weights * agrees)[votes.row]
    counts = weights * (~agrees & is_confident[votes.row] & (others > 1e-6)) / np.maximum(others, 1)
    return majority_probability(counts @ for_the_learner, counts @ for_the_vote) if counts.any() else 0.0


def with_support(task: Units, beliefs: Beliefs, votes: Votes) -> Beliefs:
    """Weighs the evidence, and sets the credence by it."""
    if not beliefs.has_signal:
        return beliefs._replace(credence=_PRIOR_CREDENCE, support=Support())
    given = votes.commonest()
    predicted = _class_at(beliefs, np.where(beliefs.classes < task.num_classes, beliefs.probs, -1))
    is_distinct = _distinct_classes(task, given, predicted)
    support = Support(
        floor=_floor_support(task, beliefs, given, predicted) if is_distinct.any() else 0.0,
        votes=_vote_support(votes, predicted, beliefs.probs.max(1) > 0.5),
        is_distinct=is_distinct,
    )

    # A class that the learner cannot find is no evidence, whatever the floor: it may be rare and hard.
    is_separable = is_distinct[class_keys(task, given.clip(0))] & is_distinct[class_keys(task, predicted)]
    is_blurred = task.any_by_row(~is_separable & (predicted != given))
    is_disputed = task.any_by_row(np.bincount(votes.row, votes.label != given[votes.row], len(given)) > 0)
    shown = np.maximum.reduce(
        [support.floor * ~is_blurred, np.full(task.num_rows, support.votes), is_disputed]
    )
    credence = np.maximum(shown, _PRIOR_CREDENCE)  # `shown` is a posterior, and has its prior in it
    return beliefs._replace(credence=credence[task.row_of_unit].astype(np.float32), support=support)


def credence_after_reviews(beliefs: Beliefs, is_reviewed: np.ndarray, num_reviews: int) -> np.ndarray:
    """[U], from whether each unit is."""
    left = (1 - beliefs.credence) * _REVIEWS_TO_SETTLE / (_REVIEWS_TO_SETTLE + num_reviews)
    return np.where(is_reviewed, 1, 1 - left).astype(np.float32)


def with_review_support(
    task: Units, support: Support, given: np.ndarray, suggested: np.ndarray, true: np.ndarray
) -> Support:
    """From the units' labels: given, suggested without their own row's answer, and answered or -1."""
    is_tested = task.any_by_row((suggested != given) & (true >= 0) & (given >= 0))
    mended = np.sum(is_tested & ~task.any_by_row(suggested != true))
    spoilt = np.sum(is_tested & ~task.any_by_row(given != true))
    overall = majority_probability(mended, spoilt, _PRIOR_OUTCOMES) if is_tested.any() else 0.0

    is_changed = is_tested[task.row_of_unit] & (suggested != given)
    kinds, kind = np.unique(change_keys(task, given, suggested)[is_changed], return_inverse=True)
    right = np.bincount(kind, (suggested == true)[is_changed], len(kinds))
    wrong = np.bincount(kind, (given == true)[is_changed], len(kinds))
    size = task.units_per_example * task.num_classes
    tested, spoiling = (
        np.bincount(kinds // task.num_classes, each, size) for each in (np.bincount(kind), wrong)
    )
    spoil_rates = _cautious_spoil_rates(spoiling, tested)
    support = support._replace(reviews=overall, refuted=kinds[wrong > right + 1], spoil_rates=spoil_rates)
    # Reviews that speak against the suggestions outweigh the evidence that spoke for them.
    is_refuted = majority_probability(spoilt, mended) > SHOWN
    return support._replace(floor=0.0, votes=0.0) if is_refuted else support
