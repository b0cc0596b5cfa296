"""Several texts to a row of a batch, so that next to nothing is padding and few shapes are compiled."""

import bisect
import itertools
from collections.abc import Sequence

import numpy as np

from .sentence_recipes import MOST_TOKENS

_ROW_LENGTHS = (64, 128, 256, MOST_TOKENS)
_STEP = 32  # tokens
_WORTH_A_LENGTH = 40  # texts
_ATTENTION_DOUBLES_AT = 1500  # tokens in a row, at which a token would cost twice what it does alone
_TEXTS_TO_TRY = 2000


def packed_rows(lengths: Sequence[int], room: int) -> list[list[int]]:
    """The texts that share each row: longest first, each in the fullest row that it fits."""
    rows: list[list[int]] = []
    gaps: list[tuple[int, int]] = []  # each row's free places and its number, in order
    for text in np.argsort(-np.asarray(lengths), kind="stable"):
        place = bisect.bisect_left(gaps, (lengths[text], 0))
        free, row = gaps.pop(place) if place < len(gaps) else (room, len(rows))
        if row == len(rows):
            rows.append([])
        rows[row].append(int(text))
        bisect.insort(gaps, (free - lengths[text], row))
    return rows


def _row_lengths(lengths: Sequence[int]) -> list[int]:
    """Long texts seldom share a row, so a length that many of them just fit repays a program of its own."""
    rooms, counts = np.unique(-(-np.asarray(lengths) // _STEP) * _STEP, return_counts=True)
    return sorted({*_ROW_LENGTHS, *rooms[(counts >= _WORTH_A_LENGTH) & (rooms > _ROW_LENGTHS[0])].tolist()})


def _by_room(lengths: np.ndarray, rooms: Sequence[int]) -> dict[int, list[list[int]]]:
    found = {}
    for shorter, room in itertools.pairwise([0, *rooms]):
        texts = np.flatnonzero((shorter < lengths) & (lengths <= room))
        found[room] = [texts[row].tolist() for row in packed_rows(lengths[texts].tolist(), room)]
    return found


def rows_by_length(lengths: Sequence[int]) -> dict[int, list[list[int]]]:
    """The rows of each length, with the texts that share them.

    Longer rows are filled better, but attention costs more in them. The shortest is chosen by that cost.
    """
    rooms = _row_lengths(lengths)
    sample = np.array(lengths[:: 1 + len(lengths) // _TEXTS_TO_TRY])

    def cost(tried: Sequence[int]) -> int:
        packed = _by_room(sample, tried)
        return sum(len(rows) * room * (room + _ATTENTION_DOUBLES_AT) for room, rows in packed.items())

    choices = (rooms[rooms.index(shortest) :] for shortest in _ROW_LENGTHS)
    return _by_room(np.array(lengths), min(choices, key=cost))
