"""What a kind of column is: a way to recognise one, and a way to turn its cells into numbers."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...support.images import Picture
from ..files.sheets import Sheet
from ..files.values import Conventions, are_plain_numbers, filled_cells

UNUSED = "unused"
MOSTLY = 0.9  # the share of a column's filled cells that must be of its kind


class Encoder(NamedTuple):
    """All that was learnt of a column, as plain data."""

    column: str
    kind: str
    note: str  # how the column was read, for a person
    words: Sequence[str] = ()  # the categories, the units or the vocabulary
    arrays: dict[str, np.ndarray] = {}
    settings: dict[str, Any] = {}


class Encoding(NamedTuple):
    """What the user asked of the encoders."""

    conventions: Conventions = Conventions()
    image_size: int = 224
    pixels: bool = False
    models: Sequence[str] = ()  # --encoder


@dataclasses.dataclass
class Column:
    """`insisted` says that the user named its kind. `notes` gathers what the user should be told."""

    sheet: Sheet
    name: str
    encoding: Encoding
    notes: list[str]
    insisted: bool = False

    @functools.cached_property
    def cells(self) -> pd.Series:
        """Those that are no gap, as text, indexed by row."""
        return filled_cells(self.sheet, self.name)

    @functools.cached_property
    def is_plain_numbers(self) -> bool:
        """Most columns are, and knowing it spares them the other kinds' patterns."""
        return are_plain_numbers(self.cells)

    @property
    def stored(self) -> Sequence[Any]:
        return self.sheet.cells[self.name]

    def is_mostly(self, count: float) -> bool:
        return count > 0 and (self.insisted or count >= MOSTLY * len(self.cells))

    def left_out(self, reason: str) -> Encoder:
        return Encoder(self.name, UNUSED, f"left out: {reason}")


class Encoded(NamedTuple):
    dense: np.ndarray  # [N, ...]
    sparse: Mapping[str, Any] = {}
    unreadable: Mapping[int, str] = {}  # the rows that have no features, each with its name and the reason


class Kind(NamedTuple):
    fit: Callable[[Column], Encoder | None]  # None for a column of another kind
    encode: Callable[[Encoder, Column], Encoded]
    shown: int | None = 1  # its place among an example's cells; None hides it
    picture: Callable[[Sheet, str, int], Picture] | None = None
