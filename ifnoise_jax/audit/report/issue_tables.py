"""The verdicts as tables."""

from typing import Any

import numpy as np

from ..files.added_columns import ADDED_COLUMNS
from ..tasks.records import Columns, rounded_doubts
from .audit import Audit


def verdict_columns(audit: Audit) -> Columns:
    """In the order of the rows."""
    issues = audit.issues
    rounded = rounded_doubts(issues.error_probability)
    values = (
        audit.names(issues.given_label),
        audit.names(issues.suggested_label),
        rounded,
        issues.flagged.tolist(),
    )
    return dict(zip(ADDED_COLUMNS, values, strict=True))


def issue_columns(audit: Audit) -> Columns:
    """Worst first."""
    groups, is_exact, conflicting, twins, _, outlier = audit.state.oddities
    columns: dict[str, Any] = {
        "id": list(audit.state.previews.ids),
        **verdict_columns(audit),
        "reviewed": audit.reviewed.tolist(),
        "duplicate_group": [int(number) or None for number in groups],
        "exact_copy": is_exact.tolist(),
        "duplicates_conflict": ((groups > 0) & (groups <= conflicting)).tolist(),
        "repeated_in_test_row": [int(number) or None for number in twins],
        "outlier": outlier.tolist(),
    }
    return audit.state.task.issue_columns(audit.judged, columns)


def annotator_columns(audit: Audit) -> Columns:
    """Weakest first. An accuracy is given only where reviews have measured it."""
    state = audit.state
    found = state.task.skills(audit.judged)
    names = found.names
    mistakes = [each or (-1, -1, 0) for each in found.confusion]
    suspected = found.accuracy.round(4).tolist()
    measured = [np.round(figure, 4).tolist() if figure else [None] * 3 for figure in found.measured]
    columns: dict[str, Any] = {
        "annotator": list(state.annotators),
        "labels": found.labels.tolist(),
        "suspected_accuracy": suspected,
        **dict(zip(("accuracy", "accuracy_low", "accuracy_high"), zip(*measured, strict=True), strict=True)),
        "often_mistakes": [[*names, ""][true] for true, _, _ in mistakes],
        "for": [[*names, ""][given] for _, given, _ in mistakes],
        "times": [round(count) for _, _, count in mistakes],
        **found.more,
    }
    order = np.argsort(found.accuracy, kind="stable")
    return {name: [column[row] for row in order] for name, column in columns.items()}
