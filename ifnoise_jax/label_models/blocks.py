"""Some rows' predictions and evidence: what a noise model is fitted on, and applied to."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from .interface import LabelModel, Statistics

_VALUES_A_CHUNK = 2**17  # they stay in the processor's cache


def _of_rows(values: np.ndarray, rows: Any) -> np.ndarray:
    return values if values.shape[-1] == 1 else np.ascontiguousarray(values[..., rows])


class Block(NamedTuple):
    """With many classes, each row keeps a shortlist of S, of which the last stands for all the others."""

    predictions: np.ndarray  # [M, S, N]: the logits of M models, none of which was trained on the row
    evidence: Sequence[LabelModel]
    classes: np.ndarray  # [S, N], or [K, 1] for all
    log_sizes: np.ndarray  # like `classes`: the logarithm of the number of classes that each place stands for
    num_classes: int

    @classmethod
    def whole(cls, logits: Sequence[np.ndarray], evidence: Sequence[LabelModel]) -> Self:
        """From each model's logits [N, K]."""
        size = logits[0].shape[1]
        predictions = np.array([each.T for each in logits], np.float32, order="C")
        return cls(predictions, evidence, np.arange(size)[:, None], np.zeros((size, 1), np.float32), size)

    @property
    def num_rows(self) -> int:
        return self.predictions.shape[-1]

    def scores(self) -> np.ndarray:
        """The predictions, and the opinions among the evidence."""
        opinions = [each.scores[None] for each in self.evidence if each.scores is not None]
        return np.concatenate([self.predictions, *opinions]) if opinions else self.predictions

    def take(self, rows: Any) -> "Block":
        """`rows` are a slice, or row numbers in order."""
        return Block(
            np.ascontiguousarray(self.predictions[..., rows]),
            [each.take(rows) for each in self.evidence],
            _of_rows(self.classes, rows),
            _of_rows(self.log_sizes, rows),
            self.num_classes,
        )

    def chunks(self) -> Iterator["Block"]:
        # Each chunk pays for a pass over the K x K counts, so it is never much smaller than those.
        size = -(-max(_VALUES_A_CHUNK, self.num_classes**2 // 2) // len(self.classes))
        for start in range(0, self.num_rows, size):
            yield self if size >= self.num_rows else self.take(slice(start, start + size))

    def by_row(self, of_chunk: Callable[["Block"], np.ndarray]) -> np.ndarray:
        """[N, S], from a function that gives [S, N], worked out a chunk at a time."""
        return np.hstack([of_chunk(chunk) for chunk in self.chunks()]).T

    def statistics(self, posterior: np.ndarray) -> list[Statistics]:
        """Each source's expected statistics."""
        return [model.statistics(self.classes, posterior) for model in self.evidence]

    def class_totals(self, values: np.ndarray) -> np.ndarray:
        """[S, N] -> [K + 1]."""
        if self.classes.shape[1] == 1:
            return np.bincount(self.classes[:, 0], values.sum(1), self.num_classes + 1)
        return np.bincount(self.classes.ravel(), values.ravel(), self.num_classes + 1)
