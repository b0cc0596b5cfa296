"""How rows split into units, and how the units' labels join again.

A unit has one class: it is a row, a tag's yes or no, or a word. Learners and label models see the U units,
and people see the N rows. An example is a row of features, which one unit has or several share.
"""

import abc
import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import softmax

from ...rows.labels import BLANK, Votes


def ranges(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """All the numbers from each start up to its end, in one array."""
    lengths = ends - starts
    return np.repeat(ends - np.cumsum(lengths), lengths) + np.arange(lengths.sum())


@dataclasses.dataclass(frozen=True, eq=False)
class Units(abc.ABC):
    """By default each row is one example, with the same number of units, each of one of the `types`."""

    types: Sequence[str]  # the classes, the tags or the types of span
    num_rows: int = 0
    spelling: dict[str, Any] = dataclasses.field(default_factory=dict)  # how the labels were written

    @property
    @abc.abstractmethod
    def unit_shape(self) -> tuple[int, ...]:
        """Of one example's units: () for one."""

    @property
    def units_per_example(self) -> int:
        return int(np.prod(self.unit_shape))

    @property
    def num_classes(self) -> int:
        """K, of a unit."""
        return len(self.types)

    @property
    def class_names(self) -> list[str]:
        """As the run's files list them."""
        return list(self.types)

    @functools.cached_property
    def starts(self) -> np.ndarray:
        """[N + 1]: each row's first unit, and the number of all."""
        return self.units_per_example * np.arange(self.num_rows + 1)

    @property
    def sizes(self) -> np.ndarray:
        """[N]: each row's number of units."""
        return np.diff(self.starts)

    @functools.cached_property
    def row_of_unit(self) -> np.ndarray:
        return np.repeat(np.arange(self.num_rows), self.sizes)

    @property
    def row_of_example(self) -> np.ndarray:
        return self.row_of_unit[:: self.units_per_example]

    def units_of(self, rows: np.ndarray) -> np.ndarray:
        return ranges(self.starts[rows], self.starts[rows + 1])

    def split(self, values: np.ndarray) -> list[np.ndarray]:
        """[U, ...] -> an array for each row."""
        return [values[start:end] for start, end in itertools.pairwise(self.starts.tolist())]

    def any_by_row(self, values: np.ndarray) -> np.ndarray:
        """[U] -> [N]."""
        return np.logical_or.reduceat(values, self.starts[:-1])

    def valid(self, labels: np.ndarray) -> np.ndarray:
        """[U]: the nearest labels that make whole rows."""
        return labels.clip(0)

    def commonest(self, votes: Votes) -> np.ndarray:
        """[U]: each unit's majority label; -1 throughout a row that nobody labelled."""
        labels = votes.commonest()
        is_labelled = self.any_by_row(labels != BLANK)[self.row_of_unit]
        return np.where(is_labelled, self.valid(labels), BLANK)

    def probabilities(self, logits: np.ndarray, trained: "Units | None" = None) -> np.ndarray:
        """[U, K], from the logits of a model of `trained`, which may lack our last types."""
        known = (trained or self).num_classes
        probs = softmax(logits.reshape(-1, known), axis=1)
        return np.pad(probs, ((0, 0), (0, self.num_classes - known)))

    def is_known_to(self, trained: "Units") -> np.ndarray:
        """[U]: whether a model of `trained` has such a unit."""
        return np.ones(self.starts[-1], bool)

    def decode(self, probs: np.ndarray, thresholds: np.ndarray | None = None) -> np.ndarray:
        """[U, K] -> the labels [U] to predict."""
        return probs.argmax(1)

    def probability_of(self, probs: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """[N]: that all of a row's `labels` [U] are right."""
        by_unit = probs[np.arange(len(labels)), labels].astype(float)
        return np.multiply.reduceat(by_unit, self.starts[:-1])

    def row_doubts(self, probs: np.ndarray, given: np.ndarray) -> np.ndarray:
        """[N]: that any of a row's `given` labels [U] is wrong."""
        return 1 - self.probability_of(probs, given.clip(0))
