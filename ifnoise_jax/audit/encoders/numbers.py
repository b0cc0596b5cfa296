"""Numbers, with or without a unit."""

import re

import numpy as np
import pandas as pd

from ..files.sheets import folded, listed
from ..files.values import looks_like_serial, numbers_of, split_units
from .interface import MOSTLY, Column, Encoded, Encoder, Kind
from .measurements import fit_scores, scores

_ID_NAME = r"(?:.*[\W_])?(?:id|uuid|guid|index|idx|key|row|no|nr|#)\.?|unnamed: \d+|column 1"
_MAX_UNITS = 5


def _is_numbering(name: str, numbers: np.ndarray) -> bool:
    """Whole numbers, all different, that are named as an id is or that count the rows."""
    if np.isnan(numbers).any() or (numbers % 1).any() or len(np.unique(numbers)) < MOSTLY * len(numbers):
        return False
    named = re.fullmatch(_ID_NAME, folded(name)) or name.endswith(("Id", "ID"))
    return bool(named or (len(numbers) >= 10 and np.mean(np.diff(np.sort(numbers)) <= 1) >= MOSTLY))


def _read(column: Column) -> tuple[np.ndarray, pd.Series]:
    cells = column.cells
    units = column.cells[:0]
    if cells.empty:
        return np.full(len(column.sheet), np.nan), units
    if not column.is_plain_numbers and cells.str.contains(r"[^-+\d.,eE]").any():
        cells, units = split_units(cells)
    return numbers_of(column.sheet, column.name, cells, column.encoding.conventions), units


def _fit(column: Column) -> Encoder | None:
    if not column.is_mostly(column.cells.str.contains(r"^\D{0,6}[\d０-９].{0,40}$").sum()):
        return None
    numbers, units = _read(column)
    named = sorted(set(units) - {""})
    if not column.is_mostly(np.isfinite(numbers).sum()) or (len(named) > _MAX_UNITS and not column.insisted):
        return None
    if _is_numbering(column.name, numbers) and not (column.insisted or named):
        return column.left_out("looks like an id")
    encoder = fit_scores(column, "numbers", numbers[:, None])
    if len(named) > 1:
        return encoder._replace(
            note=f"{encoder.note}, in units that are not converted: {listed(named)}", words=named
        )
    if named:
        return encoder._replace(note=f"{encoder.note}, in {named[0]!r}", settings={"unit": named[0]})
    if looks_like_serial(column.cells).all() and np.nanmin(numbers) > 30_000 and np.nanmax(numbers) < 55_000:
        return encoder._replace(note=f"{encoder.note}; if they are a spreadsheet's dates, say so with --kind")
    return encoder


def _encode(encoder: Encoder, column: Column) -> Encoded:
    numbers, units = _read(column)
    if new := sorted(set(units) - {"", encoder.settings.get("unit"), *encoder.words}):
        column.notes.append(
            f"Column {column.name!r} has units that training did not, unconverted: {listed(new)}."
        )
    marks = np.zeros((len(numbers), len(encoder.words)), np.float32)
    for index, unit in enumerate(encoder.words):
        marks[units.index[units == unit], index] = 1
    return Encoded(np.hstack([scores(encoder, column, numbers[:, None]), marks]))


NUMBERS = Kind(_fit, _encode)
