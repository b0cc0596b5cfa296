"""A table as named columns of cells, whatever file it came from."""

import dataclasses
import datetime
import enum
import json
import math
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...errors import InputError, require_known
from .limits import MAX_IMAGES

FILE_COLUMN = "(file)"  # in a folder of annotators' files, each line's
_NAMES_TO_LIST = 10
_FULL_WIDTH = re.compile("[！-～]")
_LAST_STOP = re.compile(r"(?<=[^\W\d])[.,;]$")


class Edit(enum.Enum):
    """In place of a cell's new value, in a copy of a file."""

    KEEP = enum.auto()
    DROP = enum.auto()


def folded(text: str) -> str:
    """What is left of a name or a value without its letter case and spacing."""
    return " ".join(unicodedata.normalize("NFC", text).replace("\u200b", "").casefold().split())


def spelling_key(text: str) -> str:
    """Equal for the spellings of one value: `North`, `north.` and the same in full-width letters."""
    narrow = _FULL_WIDTH.sub(lambda wide: chr(ord(wide[0]) - 0xFEE0), text)
    return _LAST_STOP.sub("", folded(narrow))


def listed(names: Sequence[Any]) -> str:
    more = len(names) - _NAMES_TO_LIST
    return ", ".join(map(repr, names[:_NAMES_TO_LIST])) + f" and {more:,} more" * (more > 0)


def counted(count: int, one: str, several: str | None = None) -> str:
    return f"{count:,} {one if count == 1 else several or f'{one}s'}"


def cell_text(cell: Any) -> str:
    """A typed cell as a person would have typed it."""
    if isinstance(cell, str):
        return cell
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, datetime.timedelta):
        minutes, seconds = divmod(abs(cell.total_seconds()), 60)
        return (
            f"{'-' * (cell.days < 0)}{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:09.6f}".removesuffix(
                ".000000"
            )
        )
    if isinstance(cell, list | np.ndarray):
        return json.dumps(
            np.asarray(cell).tolist() if isinstance(cell, np.ndarray) else cell,
            ensure_ascii=False,
            default=str,
        )
    if isinstance(cell, dict) and "bytes" in cell:  # a picture, as Hugging Face stores one
        return cell.get("path") or "picture"
    if isinstance(cell, dict):
        return json.dumps(cell, ensure_ascii=False, default=str)
    return cell.isoformat() if isinstance(cell, datetime.date) else str(cell)


def flattened(record: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in record.items():
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{name}.")
        else:
            # Half a surrogate pair is valid JSON, and no text.
            yield prefix + name, value.encode(errors="replace").decode() if isinstance(value, str) else value


class ReaderOptions(NamedTuple):
    """How to open a file. `wanted` are column names, by which the header is known from a title above it."""

    wanted: Collection[str] = ()
    sheet: str | None = None
    encoding: str | None = None
    no_header: bool = False
    header_line: int | None = None
    separator: str | None = None
    quotes: str | None = None  # standard or literal
    part: str | None = None
    keep_rows: bool = False
    most_images: int = MAX_IMAGES
    for_training: bool = True  # which part to take from a folder that has several
    words: str | None = None  # the column of a CoNLL file's words
    by_word: bool = False  # a .txt or .tsv file has a word a line, as in CoNLL


class OwnVotes(NamedTuple):
    """Votes as they were typed."""

    row: list[int]
    annotator: list[str]
    label: list[Any]

    @classmethod
    def of(cls, votes: Sequence[tuple[int, str, Any]]) -> "OwnVotes":
        return cls(*map(list, zip(*votes, strict=True))) if votes else cls([], [], [])


@dataclasses.dataclass
class Sheet:
    """`cells` holds each column as it was stored; `lines` holds each row's place in the file."""

    path: Path
    cells: dict[str, Sequence[Any]]
    lines: Sequence[int]
    separator: str = ","
    notes: list[str] = dataclasses.field(default_factory=list)  # what was passed over or guessed
    source: Any = None  # what the format needs to write the file again
    label_column: str | None = None  # where the format says which it is
    id_column: str | None = None
    index_columns: Sequence[str] = ()  # pandas' index, which is never a feature
    declared: dict[str, Sequence[str]] = dataclasses.field(default_factory=dict)  # columns' classes
    export: Any = None  # what a labelling tool's reader made of it
    test_part: Path | None = None  # what gives the test set, when it is opened for testing
    root: Path | None = None  # where its relative paths start, if not beside it

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def folder(self) -> Path:
        return self.root or (self.path if self.path.is_dir() else self.path.parent)

    def find(self, name: str) -> str | None:
        """The header's own spelling of `name`."""
        if name in self.cells:
            return name
        return next((own for own in self.cells if folded(own) == folded(name)), None)

    def require(self, name: str) -> str:
        found = self.find(name)
        if found is None:
            require_known(f"column in {self.path.name}:", name, self.cells)
        return found or name

    def cell(self, name: str, row: int) -> str:
        return cell_text(self.cells[self.require(name)][row])

    def text(self, name: str) -> list[str]:
        return [cell if type(cell) is str else cell_text(cell) for cell in self.cells[self.require(name)]]

    def take(self, rows: Any) -> "Sheet":
        cells = {name: [column[row] for row in rows] for name, column in self.cells.items()}
        return dataclasses.replace(self, cells=dict(cells), lines=[self.lines[row] for row in rows])


def row_numbers(count: int) -> list[str]:
    return [str(number) for number in range(1, count + 1)]


def require_distinct(path: Path, names: Sequence[str]) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise InputError(f"{path} has two columns called {name!r}; rename one")
        seen.add(name)
