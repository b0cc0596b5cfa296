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
        error_probability: P(the given label is wrong), from 0.001 to 0.999; 0 where there is no label. It
            stays under two thirds where hard rows would explain the disagreements as well as wrong labels.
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
    has_rival: Any = dataclasses.field(default=True, repr=False)  # [N]: the suggestion is another label

    @property
    def flagged(self) -> np.ndarray:
        """[N]: whether the label is more likely wrong than right, and another is suggested."""
        return (self.error_probability > 0.5) & self.has_rival

    @property
    def ranking(self) -> np.ndarray:
        """Row numbers, worst first."""
        return np.argsort(-self.error_probability, kind="stable")


def judge(beliefs: Beliefs, given: np.ndarray, num_classes: int) -> LabelIssues:
    """For rows of one unit. A trusted row keeps its label, and a verified one is in no doubt."""
    classes = beliefs.classes
    posterior = beliefs.of_both_explanations(given)
    is_labelled = given != BLANK
    is_other = classes != given[:, None]
    # Summing the other classes keeps the order of tiny probabilities, which 1 - p would round away.
    doubt = is_labelled * bounded_doubt((posterior * is_other).sum(1, dtype=np.float64))
    doubt[beliefs.trusted & ~np.isin(given, beliefs.small_classes)] = 0

    place = np.where(is_other & (classes < num_classes), posterior, -1).argmax(1)
    rival = np.take_along_axis(classes, place[:, None], 1)[:, 0]
    suggested = np.where((doubt > 0.5) | ~is_labelled, rival, given)

    empty = np.zeros((num_classes + 1, num_classes))
    counts = add_confusions(empty, classes, given.clip(0)[:, None], posterior * is_labelled[:, None])
    return LabelIssues(transition_from_counts(counts[:-1]), given, suggested, doubt, beliefs.has_signal)
