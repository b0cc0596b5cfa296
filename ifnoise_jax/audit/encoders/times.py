"""Times of day and durations, such as 08:30:00."""

import numpy as np

from ..files.values import hours_of, looks_like_time
from .interface import Column, Encoded, Encoder, Kind
from .measurements import fit_scores, scores


def _clock(column: Column) -> np.ndarray:
    hours = hours_of(column.cells, len(column.sheet))
    return np.column_stack([hours, np.sin(np.pi * hours / 12).round(9), np.cos(np.pi * hours / 12).round(9)])


def _fit(column: Column) -> Encoder | None:
    return (
        fit_scores(column, "times", _clock(column))
        if not column.is_plain_numbers and column.is_mostly(looks_like_time(column.cells).sum())
        else None
    )


TIMES = Kind(_fit, lambda encoder, column: Encoded(scores(encoder, column, _clock(column))))
