"""Signs that a table is not what the flags say: ids that repeat, and columns that give the label away."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
import pandas as pd

from ...errors import InputError
from ...rows.labels import BLANK
from ..files.sheets import Sheet
from .grouping import VALUES_A_CLASS, unexplained_share

_ROWS_A_VALUE = 4
_LEAST_ROWS = 30
_UNEXPLAINED = 0.02


def varying_columns(sheet: Sheet, first_line: np.ndarray, names: Collection[str]) -> list[str]:
    """Those that differ between the lines of one example. `first_line` [lines] is where each one's began."""

    def varies(cells: list[str]) -> bool:
        return any(cell != cells[first] and cell for cell, first in zip(cells, first_line, strict=True))

    return [name for name in names if varies(sheet.text(name))]


def repeated_ids(sheet: Sheet, ids: Sequence[str], features: Collection[str]) -> Iterator[str]:
    _, first, example = np.unique(ids, return_index=True, return_inverse=True)
    if len(first) == len(ids):
        return
    repeat = f"ids repeat in {sheet.path.name}: {len(ids):,} rows have {len(first):,} ids"
    varying = varying_columns(sheet, first[example], features)
    if (
        3 * len(first) <= 2 * len(ids)
        and len(varying) == 1
        and 2 * len(set(sheet.text(varying[0]))) < len(first)
    ):
        raise InputError(
            f"{repeat}. If each line is one vote, add --annotator {varying[0]}; if each is an example of "
            "its own, name the column with --group as well"
        )
    yield f"The {repeat}. If each line is one vote, name the voters' column with --annotator."


def giveaways(sheet: Sheet, features: Collection[str], given: np.ndarray) -> Iterator[str]:
    labelled = given != BLANK
    labels = given[labelled]
    if len(labels) < _LEAST_ROWS:
        return
    most = min(VALUES_A_CLASS * len(set(labels)), len(labels) // _ROWS_A_VALUE)
    for name in features:
        if (
            not isinstance(sheet.cells[name][0], list | np.ndarray | dict | bytes)
            and len(set(map(str, sheet.cells[name][: 2 * most]))) <= most
        ):
            values = pd.factorize(np.array(sheet.text(name), object)[labelled])[0]
            if values.max() < most and unexplained_share(values, labels) <= _UNEXPLAINED:
                yield (
                    f"The column {name!r} gives the label away, so wrong labels cannot be found beside it. "
                    "If it was made from the label, leave it out with --ignore."
                )
