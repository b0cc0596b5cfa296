"""All that one row is labelled with, as one number. Reviews then see one label a row, whatever the task."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ...rows.labels import BLANK
from ..files.class_names import UNKNOWN

if TYPE_CHECKING:
    from .interface import Task


class Codebook:
    """Each labelling is numbered when it is first met, so numbers are never stored."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.names: list[str] = []
        self._units: list[np.ndarray] = []
        self._numbers: dict[bytes, int] = {}
        self._lock = threading.Lock()

    def number(self, labels: np.ndarray | None) -> int:
        """Of one row's units' labels. None stands for a text that could not be parsed."""
        if labels is None:
            return UNKNOWN
        if labels[0] == BLANK:
            return BLANK
        labels = labels.astype(np.int16)
        with self._lock:
            number = self._numbers.setdefault(labels.tobytes(), len(self.names))
            if number == len(self.names):
                self.names.append(self.task.format(labels))
                self._units.append(labels)
        return number

    def units(self, number: int) -> np.ndarray:
        return self._units[number]

    def of_rows(self, labels: np.ndarray) -> np.ndarray:
        """[U] -> [N]."""
        return np.array([*map(self.number, self.task.split(labels))])

    def of_units(self, numbers: np.ndarray) -> np.ndarray:
        """[N] -> [U]. A row without a label has negative ones."""
        pairs = zip(numbers.tolist(), self.task.sizes.tolist(), strict=True)
        return np.concatenate(
            [self.units(each) if each >= 0 else np.full(size, BLANK) for each, size in pairs]
        )

    def fits(self, number: int, row: int) -> bool:
        return bool(len(self.units(number)) == self.task.starts[row + 1] - self.task.starts[row])

    def indices(self, texts: Sequence[str]) -> np.ndarray:
        known = {text: self.number(self.task.parse(text)) if text.strip() else BLANK for text in set(texts)}
        return np.array([known[text] for text in texts], np.int32)

    def name(self, number: int) -> str:
        return "" if number < 0 else self.names[number]

    def shown(self, number: int, row: int) -> str:
        """As a person reads it, and may type it."""
        return "" if number < 0 else self.task.show(row, self.units(number))


class PlainCodebook(Codebook):
    """For rows of one unit, whose label is its own number."""

    def __init__(self, task: Task, names: Sequence[str]) -> None:
        super().__init__(task)
        self.names = list(names)

    def number(self, labels: np.ndarray | None) -> int:
        return UNKNOWN if labels is None else int(labels[0])

    def units(self, number: int) -> np.ndarray:
        return np.array([number])

    def of_rows(self, labels: np.ndarray) -> np.ndarray:
        return labels

    def of_units(self, numbers: np.ndarray) -> np.ndarray:
        return numbers
