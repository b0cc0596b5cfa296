"""The pairs of classes that stand out among the flagged rows."""

from typing import NamedTuple

import numpy as np
from scipy.special import pdtrc

from ....core.counting import add_confusions
from ...inference.label_issues import LabelIssues


class Confusion(NamedTuple):
    suggested: int
    given: int
    rows: int


def confusions(issues: LabelIssues) -> list[Confusion]:
    """Commonest first. A pair is listed if wrong labels spread evenly would seldom give any pair as many."""
    size = len(issues.transition_matrix)
    has_both = (issues.given_label >= 0) & (issues.suggested_label >= 0)
    flagged = issues.flagged & has_both
    counts = add_confusions(
        np.zeros((size, size)), issues.suggested_label[flagged], issues.given_label[flagged], 1.0
    )
    class_sizes = np.bincount(issues.suggested_label[has_both], minlength=size)
    expected = flagged.sum() * class_sizes / class_sizes.sum() / (size - 1)
    suggested, given = np.nonzero(counts)
    found = counts[suggested, given].astype(int)
    stands_out = pdtrc(found - 1, expected[suggested]) < 0.05 / (size * (size - 1))
    pairs = map(Confusion._make, np.column_stack([suggested, given, found])[stands_out].tolist())
    return sorted(pairs, key=lambda each: -each.rows)
