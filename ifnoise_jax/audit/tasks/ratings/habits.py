"""Which raters are harsh, lenient or careless, beside the others."""

import numpy as np

from ....rows.labels import Votes
from ...inference.beliefs import Beliefs

_LEAST_RATINGS = 20
_MARKED_BIAS = 0.3  # of the tolerance
_CARELESS = 1.5  # times the usual rater's deviation


def habits_of(beliefs: Beliefs, votes: Votes, tolerance: float) -> list[str]:
    """Each rater's, in words, where their ratings are enough to show one."""
    assert beliefs.fused
    bias, _, deviation = beliefs.fused.raters
    counts = np.bincount(votes.annotator, minlength=len(bias))
    is_known = (counts >= _LEAST_RATINGS) & (len(bias) > 1)
    usual = np.median(deviation[is_known]) if is_known.any() else 0
    roots = np.sqrt(counts.clip(1))
    is_biased = is_known & (np.abs(bias) > np.maximum(_MARKED_BIAS * tolerance, 3 * deviation / roots))
    is_careless = is_known & (deviation > _CARELESS * usual * (1 + 2 / roots))
    marks = {"harsh": is_biased & (bias < 0), "lenient": is_biased & (bias > 0), "careless": is_careless}
    return [" and ".join(name for name, has in marks.items() if has[rater]) for rater in range(len(bias))]
