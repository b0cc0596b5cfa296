"""Rows as sequences of token states, and several of them packed into each line of a batch."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..encoders.packing import packed_rows

_ROWS_TO_PACK = 256  # at once: more would fill the lines no better, and sort them by length

Line = list[int]  # the rows that share it


class Sequences(NamedTuple):
    """A row has a slot for each of its examples: one for a text or an image, and one for each tagged word."""

    lengths: np.ndarray  # [N]
    states: Callable[[int], np.ndarray]  # a row's [length, width]
    pooling: Callable[
        [int], np.ndarray
    ]  # a row's [examples x sides, length]: the tokens that each is read from
    starts: np.ndarray  # [N + 1]: each row's first example
    room: int  # tokens in a line
    slots: int  # examples in a line
    sides: Callable[[int], np.ndarray] | None = (
        None  # a row's [length]: which of its two texts each token is of
    )

    def lines(self, rows: np.ndarray) -> Iterator[Line]:
        sizes = np.maximum(self.lengths, np.diff(self.starts) * (self.room // self.slots))
        for start in range(0, len(rows), _ROWS_TO_PACK):
            part = rows[start : start + _ROWS_TO_PACK]
            yield from (part[line].tolist() for line in packed_rows(sizes[part], self.room))

    def batch(self, lines: Sequence[Line], size: int) -> tuple[dict[str, Any], np.ndarray]:
        """The network's inputs, and each slot's example or -1: [size, slots]."""
        width = self.states(lines[0][0]).shape[1]
        states = np.zeros((size, self.room, width), np.float32)
        segments = np.zeros((size, self.room), np.int32)
        pooling = np.zeros((size, self.slots, 2 if self.sides else 1, self.room), np.float32)
        examples = np.full((size, self.slots), -1)
        for number, line in enumerate(lines):
            tokens = slots = slice(0, 0)
            for row in line:
                own = range(self.starts[row], self.starts[row + 1])
                tokens = slice(tokens.stop, tokens.stop + self.lengths[row])
                slots = slice(slots.stop, slots.stop + len(own))
                states[number, tokens] = self.states(row)
                segments[number, tokens] = 2 * tokens.stop + (self.sides(row) if self.sides else 0)
                pooling[number, slots, :, tokens] = self.pooling(row).reshape(len(own), -1, self.lengths[row])
                examples[number, slots] = own
        return {
            "states": states,
            "segments": segments,
            "pooling": pooling.reshape(size, -1, self.room),
        }, examples
