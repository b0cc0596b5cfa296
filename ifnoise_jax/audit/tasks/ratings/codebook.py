"""A rating's number is its place in a list of values, which grows as new ones are met."""

from typing import Any

import numpy as np

from ....rows.labels import BLANK
from ...files.sheets import cell_text
from ..codebook import PlainCodebook
from ..interface import Task


class RatingCodebook(PlainCodebook):
    def __init__(self, task: Task, known_values: np.ndarray) -> None:
        super().__init__(task, ())
        self.values: list[float] = []
        self._places: dict[float, int] = {}
        self.numbers_of(known_values)

    def numbers_of(self, values: np.ndarray) -> np.ndarray:
        """-1 for NaN."""
        with self._lock:
            for value in np.unique(values[~np.isnan(values)]).tolist():
                if self._places.setdefault(value, len(self.values)) == len(self.values):
                    self.values.append(value)
                    self.names.append(cell_text(value))
        return np.array([self._places.get(value, BLANK) for value in values.tolist()], int)

    def values_of(self, numbers: Any) -> np.ndarray:
        return np.array([*self.values, np.nan])[np.maximum(numbers, BLANK)]
