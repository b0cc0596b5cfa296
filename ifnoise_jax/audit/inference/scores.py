"""Scores against true labels. They only ever score."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...core import average_total_variation
from ...core.counting import add_confusions
from ...label_models.confusion import transition_from_counts
from ...rows.labels import BLANK
from .label_issues import LabelIssues


def average_precision(wrong: np.ndarray, doubt: np.ndarray) -> float:
    """How well `doubt` ranks the labels that are truly `wrong`."""
    from sklearn.metrics import average_precision_score

    return float(average_precision_score(wrong, doubt))


def ranking_scores(
    is_wrong: np.ndarray, stays_wrong: np.ndarray, doubt: np.ndarray, is_scored: np.ndarray
) -> dict[str, float]:
    """[N] each: whether the given label is wrong, and whether the suggested one is."""
    if not is_scored.any():
        return {}
    wrong = is_wrong[is_scored]
    scores = {
        "flipped_share": float(wrong.mean()),
        "suggested_accuracy": float(np.mean(~stays_wrong[is_scored])),
    }
    if wrong.any():
        scores["average_precision"] = average_precision(wrong, doubt[is_scored])
    return scores


def class_truth_scores(truth: np.ndarray, issues: LabelIssues) -> dict[str, float]:
    given = issues.given_label
    is_scored = (truth != BLANK) & (given != BLANK)
    if not is_scored.any():
        return {}
    rows = is_scored & (truth >= 0)
    counts = add_confusions(np.zeros(issues.transition_matrix.shape), truth[rows], given[rows], 1.0)
    error = average_total_variation(issues.transition_matrix, transition_from_counts(counts))  # type: ignore[arg-type]
    scores = ranking_scores(
        given != truth, issues.suggested_label != truth, issues.error_probability, is_scored
    )
    return {"transition_error": float(error), **scores}


def scores_on_test(predicted: np.ndarray, labels: np.ndarray, class_names: Sequence[str]) -> dict[str, Any]:
    rows, right = (np.bincount(labels, each, len(class_names)) for each in (None, predicted == labels))
    present = np.flatnonzero(rows[: len(class_names)])
    return {
        "test_accuracy": float(np.mean(predicted == labels)),
        "test_recall": {class_names[index]: float(right[index] / rows[index]) for index in present.tolist()},
        "test_rows": {class_names[index]: int(rows[index]) for index in present.tolist()},
    }
