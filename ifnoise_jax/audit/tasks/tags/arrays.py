"""`find_label_issues` for tags."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from ....errors import InputError
from ....rows.labels import BLANK, Votes
from ...files.tag_cells import listed_tags
from ...inference.label_issues import LabelIssues
from ..marks.arrays import issues_in_marks, probability_array
from .reading import MAX_TAGS
from .task import TagTask


def _marked(labels: Any, names: list[Any]) -> np.ndarray:
    """[N, tags, annotators]. Lists in a list name tags, and only an array or a frame holds 0 and 1."""
    if isinstance(labels, pd.DataFrame) and set(names) <= set(labels.columns):
        labels = labels[names]
    if getattr(labels, "ndim", 1) > 1:
        marks: np.ndarray = np.nan_to_num(np.ma.filled(np.ma.asarray(labels, float), BLANK), nan=BLANK)
        if marks.ndim > 3 or marks.shape[1] != len(names) or not np.isin(marks, (BLANK, 0, 1)).all():
            raise InputError(
                f"an array of labels must hold 0 or 1 for each of the {len(names)} tags, or -1 for no answer"
            )
        return marks.reshape(*marks.shape[:2], -1).astype(int)
    place = {name: tag for tag, name in (*enumerate(range(len(names))), *enumerate(names))}
    rows = []
    for own in labels:
        tags = listed_tags(own)
        if (
            (tags is None and own is not None)
            or not set(tags or ()) <= place.keys()
            or len(set(tags or ())) < len(tags or ())
        ):
            raise InputError(
                f"{own!r} is no list of distinct tags; give their column numbers, their names with "
                "`classes`, or a NumPy array of 0 and 1"
            )
        rows.append(np.bincount([place[each] for each in tags or ()], minlength=len(names)) - (tags is None))
    return np.array(rows, int)[..., None]


def _for_tags(
    probabilities: Any, labels: Any, classes: Any, are_logits: bool
) -> tuple[TagTask, np.ndarray, Votes]:
    yes = probability_array(probabilities, are_logits, "[rows, tags]")
    names: list[Any] = list(
        getattr(probabilities, "columns", range(yes.shape[1])) if classes is None else classes
    )
    if len(names) != yes.shape[1] or len(names) > MAX_TAGS:
        raise InputError(
            f"there are {yes.shape[1]} columns of probabilities and {len(names)} tags; at most {MAX_TAGS} "
            "are taken"
        )
    if len(marks := _marked(labels, names)) != len(yes):
        raise InputError(f"there are {len(yes)} rows of probabilities but {len(marks)} of labels")
    yes = (expit(yes) if are_logits else yes).ravel()
    return (
        TagTask(names, len(marks)),
        np.column_stack([1 - yes, yes]),
        Votes.from_columns(marks.reshape(len(yes), -1)),
    )


def issues_in_tags(probabilities: Any, labels: Any, classes: Any, are_logits: bool, seed: int) -> LabelIssues:
    task, probs, votes = _for_tags(probabilities, labels, classes, are_logits)
    issues = issues_in_marks(task, probs, votes, seed)
    shape = task.num_rows, -1
    return dataclasses.replace(
        issues,
        given_label=issues.given_label.reshape(shape),
        suggested_label=issues.suggested_label.reshape(shape),
    )
