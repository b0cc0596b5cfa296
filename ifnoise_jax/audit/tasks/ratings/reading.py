"""Ratings as people type them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ....errors import InputError
from ...files.sheets import Sheet, folded
from ...files.values import filled_cells, numbers_of, split_units
from ...inputs.options import DataOptions


def ratings_in(cells: Sequence[Any], sheet: Sheet, lines: Sequence[int], reading: DataOptions) -> np.ndarray:
    """NaN for a gap. A unit may follow a number, as in `4 stars`."""
    column = Sheet(sheet.path, {"rating": cells}, [sheet.lines[line] for line in lines], sheet.separator)
    filled = filled_cells(column, "rating")
    filled = filled[~filled.str.lower().isin([*map(folded, reading.no_vote)])]
    values = (
        numbers_of(column, "rating", split_units(filled)[0], reading.conventions)
        if len(filled)
        else np.full(len(cells), np.nan)
    )
    if (is_odd := np.isnan(values[filled.index])).any():
        raise InputError(
            f"{filled.iloc[is_odd.argmax()]!r} on line {column.lines[filled.index[is_odd.argmax()]]} of "
            f"{sheet.path} is no number; if it stands for no rating, name it with --no-vote"
        )
    return values
