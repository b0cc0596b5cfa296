"""What is believed of each unit, and how far.

Where a label and a learner disagree, either the label is wrong or the row is hard. `posterior` is the first
explanation's. The second leaves the label as it is, and `credence` is the probability of the first.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import entr

from ...rows.labels import Votes

LEAST_DOUBT = 0.001  # only a review is surer than this, either way


class Support(NamedTuple):
    """How far each kind of evidence shows that the disagreements are wrong labels: probabilities."""

    floor: float = 0.0  # they remain where the learner is sure
    votes: float = 0.0  # other annotators side with the learner
    reviews: float = 0.0  # reviewers side with the suggestions
    # By a unit's place in its example, and by class:
    is_distinct: np.ndarray = np.zeros(0, bool)  # [places x K]: its predictions mostly have its label
    refuted: np.ndarray = np.zeros(0, int)  # the kinds of change that reviews show to do harm
    spoil_rates: np.ndarray = np.zeros(0)  # [places x K]: how often a change from a label may be wrong


class Fused(NamedTuple):
    """What is believed of numbers, in standard units. [N] each, but for `raters`."""

    mean: np.ndarray  # unless the label is a gross error
    deviation: np.ndarray
    gross: np.ndarray  # the probability that it is
    if_gross: np.ndarray
    backed: np.ndarray  # the value that evidence supports; NaN where that is the label
    raters: np.ndarray  # [3, annotators]: their bias, scale and deviation


class Beliefs(NamedTuple):
    """From out-of-fold predictions. Every figure is read from `posterior` and `credence`."""

    posterior: np.ndarray  # [U, K]: p(true class | features, evidence), if the disagreements are noise
    probs: np.ndarray  # [U, K]: p(true class | features)
    trusted: np.ndarray  # [U]: verified, or in a class too small to judge
    small_classes: np.ndarray
    has_signal: bool  # whether the features, or other votes, predict the labels at all
    credence: Any = 1.0  # a number, or [U] with one value throughout a row
    support: Support = Support()
    shortlists: np.ndarray | None = None  # like `posterior`: its columns' classes, where it has not all K
    fused: Fused | None = None  # for labels that are numbers

    @property
    def classes(self) -> np.ndarray:
        """Of `posterior`'s entries. In a shortlist, K stands for all that it lacks."""
        if self.shortlists is not None:
            return self.shortlists
        return np.broadcast_to(np.arange(self.posterior.shape[1]), self.posterior.shape)

    def of_both_explanations(self, given: np.ndarray) -> np.ndarray:
        """[U, K]: p(true class | everything).

        A trusted label stands, as all do where nothing predicts them.
        """
        credence = np.where(given < 0, 1, self.credence * self.has_signal * ~self.trusted)[:, None]
        as_given = self.classes == given[:, None]
        return (credence * self.posterior + (1 - credence) * as_given).astype(np.float32)


def no_beliefs(votes: Votes, num_classes: int) -> Beliefs:
    """Nothing has judged the labels, so each row's stands."""
    given = votes.commonest()[:, None]
    even = np.full((len(given), num_classes), 1 / num_classes, np.float32)
    posterior = np.where(given < 0, even, np.arange(num_classes) == given)
    return Beliefs(posterior, even, np.zeros(len(given), bool), np.zeros(0, int), False)


def bounded_doubt(doubt: np.ndarray) -> np.ndarray:
    return LEAST_DOUBT + (1 - 2 * LEAST_DOUBT) * doubt.clip(0, 1)


def normalized_entropy(posterior: np.ndarray) -> np.ndarray:
    """Each unit's, from 0 to 1."""
    return entr(posterior).sum(1) / np.log(posterior.shape[1])
