"""An iterator of batches as the training data."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import jax
import numpy as np

from ..errors import InputError, TrainingError
from ..rows.arrays import PyTree
from ..rows.labels import Labels, Votes, check_labels
from ..rows.sources import as_source, split_example

_ROWS_TO_KEEP = 10_000
_BYTES_TO_KEEP = 2**28


class BatchStream:
    """Its first batches are also kept, to measure the inputs' scale and for a method's pass over the data."""

    def __init__(
        self, batches: Iterable[Any], num_classes: int, steps_an_epoch: int, keep_integers: bool
    ) -> None:
        self._source = batches
        self._num_classes = num_classes
        self._keep_integers = keep_integers
        self._iterator = iter(batches)
        self._first = []
        rows = size = 0
        for batch in itertools.islice(self._iterator, steps_an_epoch):
            self._first.append(pair := self._checked(batch))
            rows = rows + len(pair[1])
            size = size + sum(leaf.nbytes for leaf in jax.tree.leaves(pair[0]))
            if rows >= _ROWS_TO_KEEP or size >= _BYTES_TO_KEEP:
                break
        if not self._first:
            raise InputError("the iterator gives no batch")
        self.batch_size = len(self._first[0][1])
        inputs, self.columns = jax.tree.map(lambda *parts: np.concatenate(parts), *self._first)
        self.sample = as_source(inputs, keep_integers, is_tree=True)

    def _checked(self, batch: Any) -> tuple[PyTree, np.ndarray]:
        inputs, labels = split_example(batch)
        if np.ndim(labels) == 0:
            raise InputError("an iterator must give batches, not single examples")
        source = as_source(inputs, self._keep_integers, is_tree=True)
        return source[np.arange(len(source))], check_labels(labels, len(source), self._num_classes)[0]

    def _pairs(self) -> Iterator[tuple[PyTree, np.ndarray]]:
        yield from self._first
        yield from map(self._checked, self._iterator)
        while (again := iter(self._source)) is not self._iterator and again is not self._source:
            pairs = map(self._checked, again)
            if (first := next(pairs, None)) is None:
                break
            yield from itertools.chain([first], pairs)
        raise TrainingError(
            "the iterator ran out before epochs x epoch_steps batches; repeat it, or lower those"
        )

    def batches(self, skipped: int) -> Iterator[tuple[PyTree, Labels]]:
        """A short batch is filled with its own rows, which then count for nothing."""
        for inputs, columns in itertools.islice(self._pairs(), skipped, None):
            if len(columns) > self.batch_size:
                raise InputError(
                    f"a batch has {len(columns)} rows, more than the first one's {self.batch_size}"
                )
            rows = np.resize(np.arange(len(columns)), self.batch_size)
            classes, shares = Votes.from_columns(columns[rows]).distributions()
            real = (np.arange(self.batch_size) < len(columns))[:, None]
            yield jax.tree.map(lambda leaf, rows=rows: leaf[rows], inputs), Labels(classes, shares * real)
