"""Which labels are likely to be wrong."""

import dataclasses
from typing import Any

import numpy as np

from ...core.counting import add_confusions
from ...label_models.confusion import transition_from_counts
from ...rows.labels import BLANK
from .beliefs import Beliefs, bounded_doubt

NO_SIGNAL = "The features do not predict the labels, so no label can be judged and none is flagged."


@dataclasses.dataclass(frozen=True)
class LabelIssues:
    """A verdict on each row, in input order.

    For tags, the labels are [N, tags] of 0 and 1, and each tag has a matrix [2, 2], with no before yes. For
    tokens they are a list of tags for each sentence. A row is wrong if any of its tags is.

    These are suspicions. A mistake that is made consistently looks like the truth to any model, so neither
    the matrix nor the sum of the probabilities measures how many labels are wrong.

    Attributes:
        transition_matrix: T[i, j], the suspected share of true class i that gets the label j.
        given_label: of several annotators' labels, the commonest; -1 where there is none.
        suggested_label: the given label, unless that is flagged: then the likeliest other class.
        error_probability: P(the given label is wrong), from 0.001 to 0.999; 0 where there is no label.
        has_signal: false where nothing predicts the labels. No row is then flagged.
        classes: where the labels were names, the name of each class index above.
        findings: for tags and tokens, a data frame with a line for each doubtful tag or span, worst first.
    """

    transition_matrix: np.ndarray
    given_label: Any
    suggested_label: Any
    error_probability: np.ndarray
    has_signal: bool
    classes: np.ndarray | None = None
    findings: Any = None

    @property
    def flagged(self) -> np.ndarray:
        """[N]: whether the label is more likely wrong than right."""
        return self.error_probability > 0.5

    @property
    def ranking(self) -> np.ndarray:
        """Row numbers, worst first."""
        return np.argsort(-self.error_probability, kind="stable")


def doubts(
    classes: np.ndarray, posterior: np.ndarray, given: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """From `posterior` [S, N]: the chance that each given label is wrong, and the likeliest other class."""
    # Summing the other classes keeps the order of tiny probabilities, which 1 - p would round away.
    others = np.where(classes == given, 0, posterior)
    place = np.where((classes == given) | (classes == size), -1, posterior).argmax(0)
    return others.sum(0, dtype=np.float64), np.take_along_axis(classes, place[None], 0)[0]


def issues_of(
    counts: np.ndarray, given: np.ndarray, rival: np.ndarray, doubt: np.ndarray, has_signal: bool
) -> LabelIssues:
    """`counts` [K, K] are of true classes against labels; `doubt` and `rival` are from `doubts`."""
    doubt = np.where(given == BLANK, 0, bounded_doubt(has_signal * doubt))
    suggested = np.where((doubt > 0.5) | (given == BLANK), rival, given)
    return LabelIssues(transition_from_counts(counts * has_signal), given, suggested, doubt, has_signal)


def judge(beliefs: Beliefs, given: np.ndarray) -> LabelIssues:
    """A trusted row keeps its label, and a verified one is in no doubt."""
    size = beliefs.posterior.shape[1]
    labelled = given != BLANK
    classes = np.arange(size)[:, None]
    posterior = np.where(beliefs.trusted, classes == given, beliefs.posterior.T)
    doubt, rival = doubts(classes, posterior, given, size)
    counts = add_confusions(np.zeros((size, size)), classes, given.clip(0), posterior * labelled)
    issues = issues_of(counts, given, rival, doubt, beliefs.has_signal)
    issues.error_probability[beliefs.trusted & ~np.isin(given, beliefs.small_classes)] = 0
    return issues
