"""Lists of numbers of one length, such as embeddings: stored as lists, or typed as [0.1, 0.2]."""

import re
from typing import Any

import numpy as np

from ...errors import InputError
from ...rows.arrays import MAX_VALUES
from .interface import MOSTLY, Column, Encoded, Encoder, Kind

_WEIGHT = 16  # as much variance as this many numeric columns, at most
_ROWS_TO_TRY, _LEAST_TYPED = 200, 3  # two typed numbers may be an interval


def _vector(cell: Any) -> np.ndarray | None:
    if isinstance(cell, str) and re.fullmatch(r"\s*[\[({].*[\])}]\s*", cell, re.DOTALL):
        cell = re.sub(r"[\[\](){},;]", " ", cell).split()
    if not isinstance(cell, list | tuple | np.ndarray) or not len(cell):
        return None
    try:
        return np.asarray(cell, np.float32).ravel()
    except (ValueError, TypeError):
        return None


def _is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str | list | np.ndarray) and not len(cell))


def _matrix(column: Column, width: int) -> np.ndarray:
    if len(column.sheet) * width > MAX_VALUES:
        raise InputError(
            f"{column.sheet.path} is past the limit of {MAX_VALUES:,} rows x features; take a sample"
        )
    values = np.full((len(column.sheet), width), np.nan, np.float32)
    for row, cell in enumerate(column.stored):
        if _is_blank(cell):
            continue
        if (vector := _vector(cell)) is None or len(vector) != width:
            raise InputError(
                f"column {column.name!r} holds lists of {width} numbers, but line "
                f"{column.sheet.lines[row]} of "
                f"{column.sheet.path} does not; mend it, or use --ignore or --kind"
            )
        values[row] = vector
    return np.where(np.isfinite(values), values, np.nan)


def _fit(column: Column) -> Encoder | None:
    sample = [cell for cell in column.stored[:: 1 + len(column.sheet) // _ROWS_TO_TRY] if not _is_blank(cell)]
    widths = [len(vector) for cell in sample if (vector := _vector(cell)) is not None]
    if (
        sample
        and isinstance(sample[0], str)
        and sample[0].startswith("[")
        and re.search(r"\d\s+\.\.\.\s+-?\d", sample[0])
    ):
        return column.left_out("lists of numbers that were cut short with ... when they were saved")
    width = max(set(widths), key=widths.count, default=0)
    is_typed = bool(sample) and isinstance(sample[0], str)
    if not width or (
        not column.insisted and (len(widths) < MOSTLY * len(sample) or (is_typed and width < _LEAST_TYPED))
    ):
        return None
    if widths.count(width) < MOSTLY * len(widths):
        return column.left_out("lists of numbers of different lengths")
    values = np.ma.masked_invalid(_matrix(column, width))
    spread = np.sqrt(values.var(0).filled(0).sum() / min(width, _WEIGHT))
    if spread == 0:
        return column.left_out("the same in every row")
    gaps = int(np.ma.getmaskarray(values).any(1).sum())
    note = f"vectors of {width:,} numbers" + f", {gaps} with gaps" * (gaps > 0)
    return Encoder(
        column.name, "vectors", note, (), {"centre": values.mean(0).filled(0), "spread": np.array([spread])}
    )


def _encode(encoder: Encoder, column: Column) -> Encoded:
    centre = encoder.arrays["centre"]
    spread = encoder.arrays["spread"]
    return Encoded(np.nan_to_num((_matrix(column, len(centre)) - centre) / spread).astype(np.float32))


VECTORS = Kind(_fit, _encode, shown=None)
