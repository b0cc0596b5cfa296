"""The verdicts as tables."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..noise.annotators import skills
from ..tables.added_columns import ADDED_COLUMNS
from .audit import Audit

Columns = Mapping[str, list[Any]]

_QUEUE_CELLS = 12


def verdict_columns(audit: Audit) -> Columns:
    """In the order of the rows."""
    issues = audit.issues
    rounded = [float(f"{probability:.6g}") for probability in issues.error_probability]
    values = (
        audit.names(issues.given_label),
        audit.names(issues.suggested_label),
        rounded,
        issues.flagged.tolist(),
    )
    return dict(zip(ADDED_COLUMNS, values, strict=True))


def issue_columns(audit: Audit) -> Columns:
    """Worst first."""
    groups, conflicting, twins, _, outlier = audit.oddities
    columns: dict[str, Any] = {
        "id": list(audit.examples.ids),
        **verdict_columns(audit),
        "reviewed": audit.reviewed.tolist(),
        "duplicate_group": [int(number) or None for number in groups],
        "duplicates_conflict": ((groups > 0) & (groups <= conflicting)).tolist(),
        "repeated_in_test_row": [int(number) or None for number in twins],
        "outlier": outlier.tolist(),
    }
    ranking = audit.issues.ranking.tolist()
    return {name: [column[row] for row in ranking] for name, column in columns.items()}


def annotator_columns(audit: Audit) -> Columns:
    """Weakest first."""
    votes = audit.votes.where(audit.beliefs.posterior.sum(1)[audit.votes.row] > 0)
    found = skills(votes, audit.beliefs.posterior)
    mistakes = [each or (-1, -1, 0) for each in found.confusion]
    columns = {
        "annotator": list(audit.annotators),
        "labels": found.labels.tolist(),
        "accuracy": found.accuracy.round(4).tolist(),
        "accuracy_low": found.low.round(4).tolist(),
        "accuracy_high": found.high.round(4).tolist(),
        "often_mistakes": audit.names(true for true, _, _ in mistakes),
        "for": audit.names(given for _, given, _ in mistakes),
        "times": [round(count) for _, _, count in mistakes],
    }
    order = np.argsort(found.accuracy, kind="stable")
    return {name: [column[row] for row in order] for name, column in columns.items()}


def queue_columns(audit: Audit, rows: np.ndarray, keys: list[str]) -> Columns:
    """`keys` name every row of the data, each differently."""
    examples, issues = audit.examples, audit.issues
    last = {
        "given_label": audit.names(issues.given_label[rows]),
        "suggested_label": audit.names(issues.suggested_label[rows]),
        "true_label": [""] * len(rows),
    }
    shown = {
        name: [column[row] for row in rows] for name, column in list(examples.cells.items())[:_QUEUE_CELLS]
    }
    for name, pictures in examples.pictures.items():
        shown[name] = [
            str(pictures[row]) if isinstance(pictures[row], Path) else "(in the data)" for row in rows
        ]
    shown = {
        f"example {name}" if name.strip().lower() in ("id", *last) else name: cells
        for name, cells in shown.items()
    }
    return {"id": [keys[row] for row in rows], **shown, **last}
