"""Knowing a row again by what it holds, whatever has happened to its id, its place or the other columns."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

FEATURES, VOTES = "(features)", "(id and votes)"  # stand for the columns of rows that have none to show
_CHANCE_PAIRS = 0.01  # of different rows that the columns still at hand would not tell apart

Digests = dict[str, str]  # of one row or of all, by column


def digest_of_bytes(content: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest())


def cell_digests(cells: Sequence[str]) -> np.ndarray:
    """[N]. A number is known by its value and a text by its words, since saving may respell either."""
    values, distinct = pd.factorize(np.array(cells, object))
    with np.errstate(over="ignore", invalid="ignore"):
        numbers = np.asarray(pd.to_numeric(distinct, errors="coerce"), np.float64)
        digests = (np.where(numbers % 1 == 0, numbers, numbers.astype(np.float32)) + 0.0).view(np.uint64)
    for place in np.flatnonzero(~(np.abs(numbers) < 2**53)):
        digests[place] = digest_of_bytes(" ".join(distinct[place].split()).encode(errors="replace"))
    return digests[values]


def row_digests(values: np.ndarray) -> np.ndarray:
    return np.array([digest_of_bytes(row.tobytes()) for row in values], np.uint64)


def _mixed(digests: np.ndarray) -> np.ndarray:
    return pd.util.hash_array(np.ascontiguousarray(digests))


class Contents(NamedTuple):
    columns: dict[str, np.ndarray]  # by folded name, [N] digests: of every column that holds no label or id
    shown: list[str]  # those that a reviewer sees, and so an answer records

    def of_row(self, row: int) -> Digests:
        return {name: f"{self.columns[name][row]:016x}" for name in self.shown}

    def has_equal(self) -> np.ndarray:
        """[N]: whether another row shows just the same. Features can be equal where the cells are not."""
        _, same, sizes = np.unique(
            np.column_stack([self.columns[name] for name in self.shown]),
            axis=0,
            return_inverse=True,
            return_counts=True,
        )
        return sizes[same.ravel()] > 1

    def combined(self, names: Sequence[str]) -> np.ndarray:
        """[N]: one digest of some columns."""
        digests = np.zeros(1, np.uint64)
        for name in names:
            digests = _mixed(digests ^ self.columns[name])
        return digests

    def _of_table(self, name: str, labels: np.ndarray) -> str:
        return f"{_mixed(_mixed(self.columns[name]) ^ labels).sum():016x}"

    def of_table(self, labels: np.ndarray) -> Digests:
        """The same for the same rows with the same `labels`, which are [N] digests, in any order."""
        return {name: self._of_table(name, labels) for name in self.shown}

    def is_table(self, recorded: Digests, labels: np.ndarray) -> bool:
        names = recorded.keys() & self.columns.keys()
        return bool(names) and all(recorded[name] == self._of_table(name, labels) for name in names)

    def _tell_rows_apart(self, names: Sequence[str]) -> bool:
        """Whether rows of another table would seldom agree with one of these by chance."""
        count = len(self.columns[names[0]])
        shares = []
        for name in names:
            sizes = np.unique(self.columns[name], return_counts=True)[1].astype(float)
            shares.append(sizes @ (sizes - 1) / count**2)
        return bool(np.prod(shares) * count < _CHANCE_PAIRS)

    def rows_with(self, recorded: Sequence[Mapping[str, str]]) -> list[list[int]]:
        """For each record, the rows that hold it. Columns may be gone, if the rest still tell rows apart."""
        found: list[list[int]] = [[] for _ in recorded]
        for wanted in {tuple(each) for each in recorded}:
            names = [name for name in wanted if name in self.columns]
            if not names or (len(names) < len(wanted) and not self._tell_rows_apart(names)):
                continue
            places = [place for place, each in enumerate(recorded) if tuple(each) == wanted]
            ours = self.combined(names)
            theirs = np.zeros(1, np.uint64)
            for name in names:
                theirs = _mixed(
                    theirs ^ np.array([int(recorded[place][name], 16) for place in places], np.uint64)
                )
            rows_of: dict[int, list[int]] = {}
            for row in np.flatnonzero(np.isin(ours, theirs)).tolist():
                rows_of.setdefault(int(ours[row]), []).append(row)
            for place, digest in zip(places, theirs.tolist(), strict=True):
                found[place] = rows_of.get(digest, [])
        return found
