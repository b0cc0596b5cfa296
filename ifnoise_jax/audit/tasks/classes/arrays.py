"""`find_label_issues` for classes. It streams, and keeps a shortlist of each row."""

import dataclasses
from collections.abc import Sequence
from numbers import Real
from typing import Any

import jax
import numpy as np

from ....errors import InputError
from ....label_models.shortlists import block_of
from ....rows.labels import BLANK, Votes, check_labels, is_one_hot
from ....training.sharding import to_host
from ...files.class_names import Classes
from ...files.sheets import cell_text, listed
from ...inference.label_issues import LabelIssues, judge
from ...inference.pipeline import infer
from ...inference.support import with_support
from ..interface import Task
from .streaming import blocks_of, read_shortlist


def _columns_of(values: Any, headings: Sequence[Any], are_named_by_user: bool) -> np.ndarray | None:
    """Each label's column, or None if the headings do not name the labels. Any spelling of a class serves."""
    import pandas as pd

    place, distinct = pd.factorize(values)
    columns = Classes(tuple(map(cell_text, headings))).indices([*map(cell_text, distinct)])
    if (columns >= 0).all():
        return columns[place]
    are_indices = pd.api.types.is_numeric_dtype(values) and not all(
        isinstance(each, Real) for each in headings
    )
    if not are_indices and (are_named_by_user or (columns >= 0).any()):
        raise InputError(
            f"the label {distinct[columns.argmin()]!r} is none of the classes {listed([*map(str, headings)])}"
        )
    return None


def _as_indices(
    labels: Any, headings: Sequence[Any], are_named_by_user: bool, num_classes: int
) -> tuple[Any, Any]:
    """Masked where there is a gap, and the classes' names if the labels are names."""
    labels = to_host(labels) if isinstance(labels, jax.Array) else labels
    is_indices = isinstance(labels, np.ndarray) and labels.dtype.kind in "biu" or np.ma.isMaskedArray(labels)
    if is_indices and list(headings) in ([], list(range(num_classes))):
        return labels, None
    import pandas as pd

    cells = np.asarray(labels, None if isinstance(labels, np.ndarray) else object)
    if cells.ndim == 2 and cells.dtype.kind in "biuf" and is_one_hot(cells):
        return cells, None
    gaps = pd.isna(cells) | (np.ma.getmaskarray(labels) if np.ma.isMaskedArray(labels) else False)
    gaps[~gaps] = (cells[~gaps].astype(object) == "") | (
        (cells[~gaps].astype(object) == BLANK) & (cells.ndim == 2)
    )
    filled = pd.Series(cells[~gaps]).infer_objects()

    classes = None
    if len(headings) and (columns := _columns_of(filled, headings, are_named_by_user)) is not None:
        filled = pd.Series(columns)
        classes = None if list(headings) == list(range(num_classes)) else np.asarray(headings)
    elif not pd.api.types.is_numeric_dtype(filled):
        classes = np.asarray(sorted(set(filled), key=str))
        if len(classes) != num_classes:
            raise InputError(
                f"the labels name {len(classes)} classes but there are {num_classes} columns of "
                "probabilities; give those as a data frame with the classes as its columns"
            )
        filled = pd.Series(pd.Index(classes).get_indexer(filled))
    indices = np.zeros(cells.shape)
    indices[~gaps] = filled
    return (np.ma.masked_array(indices, gaps) if gaps.any() else indices), classes


def issues_in_classes(
    task_type: type[Task], probabilities: Any, labels: Any, classes: Any, are_logits: bool, seed: int
) -> LabelIssues:
    blocks, num_classes, headings = blocks_of(probabilities)
    if classes is not None and len(headings := list(classes)) != num_classes:
        raise InputError(
            f"classes names {len(headings)} classes, but there are {num_classes} columns of probabilities"
        )
    indices, names = _as_indices(labels, headings, classes is not None, num_classes)
    votes = Votes.from_columns(check_labels(indices, len(np.atleast_1d(indices)), num_classes)[0])

    task = task_type([*map(str, range(num_classes))], votes.num_rows)
    model = task.label_model(votes)
    block = block_of(read_shortlist(blocks, model.labels, num_classes, are_logits), model)
    beliefs, _ = infer(task, block, votes, np.zeros(votes.num_rows, bool), seed)
    issues = judge(with_support(task, beliefs, votes), votes.commonest(), num_classes)
    return dataclasses.replace(issues, classes=names)
