"""Another model's predictions of tags or of spans: what reading them shares."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ....errors import InputError
from ...files.sheets import Sheet, folded, listed
from ...inputs.predictions import LABEL_NAMES, PredictionSource
from ..interface import Task
from ..records import UnitLabels, VoteSource
from ..units import ranges


def as_frame(name: str, values: Any, names: Sequence[str], rank: int) -> pd.DataFrame:
    """From each row's tags, or from its array of probabilities, of that `rank`."""
    values = list(values)
    if not values or np.asarray(values[0]).dtype.kind in "OU" or not np.size(values[0]):
        return pd.DataFrame({LABEL_NAMES[0]: values})
    if any(np.ndim(each) != rank or np.shape(each)[-1] != len(names) for each in values):
        raise InputError(
            f"the predictions {name!r} must be tags, or have a column for each of {listed(names)}"
        )
    return pd.DataFrame(
        {each: [np.asarray(own)[..., place].tolist() for own in values] for place, each in enumerate(names)}
    )


def label_columns_in(sheet: Sheet, source: PredictionSource) -> list[str]:
    usual = {"label", *map(folded, source.reading.label)}
    like_labels = re.compile(r"pred|tag|label|output")
    found = source.predicted_column(
        sheet,
        lambda name: (
            folded(name) in usual
            or bool(like_labels.search(folded(name)) and not (source.rows and source.rows.find(name)))
        ),
    )
    return [found] if found else []


def predicted_labels(
    task: Task, sheet: Sheet, columns: Sequence[str], source: PredictionSource
) -> UnitLabels:
    """Of each line."""
    lines = np.arange(len(sheet))
    found = task.read_truth(VoteSource.to_score(sheet, sheet, columns, source.reading, lines, task.types))
    if new := found.task.types[len(task.types) :]:
        source.notes.append(f"{sheet.path.name} has {listed(new)}, which the labels lack.")
    return found


def one_hot(labels: np.ndarray, num_classes: int) -> np.ndarray:
    """A type that the task lacks counts as no mark."""
    known = np.where(labels < num_classes, labels, 0)
    return (known[:, None] == np.arange(num_classes)).astype(np.float32)


def on_units(
    task: Task, probs: np.ndarray, starts: np.ndarray, lines: np.ndarray, sheet: Sheet, ids: Sequence[str]
) -> tuple[np.ndarray, list[str]]:
    """From the probabilities of the sheet's units, each line's first unit, and each row's line."""
    rows = np.flatnonzero(lines >= 0)
    differs = np.diff(starts)[lines[rows]] != task.sizes[rows]
    if differs.any():
        name = ids[rows[differs.argmax()]]
        raise InputError(f"{sheet.path} has another number of words than the data for the id {name!r}")
    found = np.zeros((task.starts[-1], task.num_classes), np.float32)
    found[task.units_of(rows)] = probs[ranges(starts[lines[rows]], starts[lines[rows] + 1])]
    is_heard = ~task.any_by_row(found.sum(1) == 0)
    return found * is_heard[task.row_of_unit, None], [ids[row] for row in np.flatnonzero(~is_heard).tolist()]
