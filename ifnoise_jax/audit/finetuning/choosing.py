"""Choices by held-out likelihood. Two of them weigh a network's logits against others: logarithmic pooling.

The teacher pools the posterior with a network that has learnt the reviewed rows alone. Half of its prior lies
on the posterior as it is, and the mode is taken, so a few reviews change nothing.

The share of a last stage on the reviewed rows is the posterior mean over a grid, given the reviews.

The blend pools the fine-tuned network with `auto`, at the posterior mean over a grid. The reviews give the
likelihood, and the given labels a prior that is worth a few reviews.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

_LABELS_WORTH = 50  # reviews
_MOST_UNITS = 20_000  # of the labels

UnitScores = Callable[[np.ndarray, np.ndarray], np.ndarray]  # a task's `log_likelihoods`


class Pooling(NamedTuple):
    """The weights of a network's logits and of the others."""

    network: float
    other: float

    @property
    def share(self) -> float:
        return self.network / (self.network + self.other)

    def of(self, network: np.ndarray, other: np.ndarray) -> np.ndarray:
        return self.network * network + self.other * other


UNPOOLED = Pooling(0.0, 1.0)
_TEACHERS = [Pooling(*pair) for pair in itertools.product((0, 0.5, 1, 2, 3), (0.1, 0.2, 0.4, 0.7, 1))]
_LAST_STAGES = (0, 0.25, 0.5, 0.75, 1)
_BLENDS = [
    Pooling(inverse_temperature * share, inverse_temperature * (1 - share))
    for share in (0, 0.2, 0.4, 0.6, 0.8, 1)
    for inverse_temperature in (0.35, 0.5, 0.7, 1.0, 1.4)
]


class HeldOut(NamedTuple):
    """Logits [units, K] from fits that have seen neither these units nor their reviews."""

    network: np.ndarray
    other: np.ndarray
    likelihood: np.ndarray  # of what is known of each unit, given each true class
    weights: np.ndarray  # [units]

    def log_likelihoods(self, poolings: Sequence[Pooling], by_unit: UnitScores) -> np.ndarray:
        kept = slice(None, None, 1 + len(self.other) // _MOST_UNITS)
        weights = self.weights[kept] * kept.step
        pooled = (each.of(self.network[kept], self.other[kept]) for each in poolings)
        return np.array([weights @ by_unit(logits, self.likelihood[kept]) for logits in pooled])


def _best_with_and_without_the_network(
    scores: np.ndarray, poolings: Sequence[Pooling]
) -> tuple[float, float]:
    has_network = np.array([each.network > 0 for each in poolings])
    return scores[has_network].max(), scores[~has_network].max()


def chosen_teacher(by_reviews: HeldOut, by_unit: UnitScores) -> Pooling:
    """A posterior that is only too sure is left as it is: the blend's temperature mends that."""
    scores = by_reviews.log_likelihoods(_TEACHERS, by_unit)
    with_network, without = _best_with_and_without_the_network(scores, _TEACHERS)
    return _TEACHERS[scores.argmax()] if with_network - np.log(len(_TEACHERS)) > without else UNPOOLED


def chosen_last_stage(before: HeldOut, after: HeldOut, by_unit: UnitScores) -> float:
    """From 0 to 1, with the blend summed out."""
    change = after.network - before.network
    between = (before._replace(network=before.network + share * change) for share in _LAST_STAGES)
    scores = [logsumexp(each.log_likelihoods(_BLENDS, by_unit)) for each in between]
    return float(softmax(scores) @ _LAST_STAGES)


def chosen_blend(by_labels: HeldOut, by_reviews: HeldOut | None, by_unit: UnitScores) -> Pooling | None:
    """None where `auto` alone does best. The labels' weights sum to 1, and the reviews' to their number."""
    scores = _LABELS_WORTH * by_labels.log_likelihoods(_BLENDS, by_unit)
    if by_reviews is not None:
        scores += by_reviews.log_likelihoods(_BLENDS, by_unit)
    with_network, without = _best_with_and_without_the_network(scores, _BLENDS)
    if without >= with_network:
        return None
    return Pooling(*(softmax(scores) @ np.array(_BLENDS)).tolist())
