"""Finding the table among the rows of a text file or a worksheet: its header, and the rows that are data."""

import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ...errors import InputError
from .added_columns import ADDED_COLUMNS
from .sheets import ReaderOptions, Sheet, cell_text, folded, listed, require_distinct

ROWS_TO_SEARCH = 50
_FOR_THE_REQUESTER = ["Approve", "Reject"]  # in Mechanical Turk's batch files
_LAST_ROWS = 5
_UNIT_LENGTH = 20
_NUMBER = re.compile(r"\W{0,3}\d[\d.,\s'’]*([eE][-+]?\d+)?\W{0,2}")
_SUMMARY = re.compile(
    r"((grand|sub|overall)[ -]?)?(totals?|totale|totaal|sum|suma|summe|somme|gesamt|average|mean|count"
    r"|итого|合計|合计|总计):?"
)

NumberedRow = tuple[int, Sequence[Any]]


class Placement(NamedTuple):
    """Where a table lies in its file."""

    header_line: int | None
    columns: dict[str, int]
    width: int

    def of(self, names: Iterable[str]) -> dict[str, int]:
        """Each name's column: its own, or the next free one."""
        free = itertools.count(self.width)
        return {name: self.columns[name] if name in self.columns else next(free) for name in names}


def filled(row: Iterable[Any]) -> list[str]:
    return [text for cell in row if (text := folded(cell_text(cell)))]


def header_rank(row: Sequence[Any], wanted: Collection[str]) -> tuple[bool, int, int]:
    names = filled(row)
    return len(names) > 1, len(set(names) & {folded(name) for name in wanted}), len(names)


def header_index(rows: Sequence[Sequence[Any]], wanted: Collection[str]) -> int:
    """The row with most of the `wanted` names; failing that, the first as wide as the table."""
    ranks = [header_rank(row, wanted) for row in rows]
    best = max(ranks, key=lambda rank: (rank[1], rank[2]))
    if best[1] > 0:
        return ranks.index(best)
    if len(rows[0]) == best[2] == 2 and not cell_text(rows[0][0]):  # a pandas Series, whose index has no name
        return 0
    return next(index for index, rank in enumerate(ranks) if rank[2] >= max(best[2] - 1, min(best[2], 2)))


def _is_number(cell: Any) -> bool:
    return bool(_NUMBER.fullmatch(cell_text(cell).strip()))


def _columns_of(rows: Sequence[NumberedRow], width: int) -> list[list[str]]:
    return [filled(row[index] for _, row in rows if index < len(row)) for index in range(width)]


def _mostly_numbers(cells: list[str]) -> bool:
    return bool(cells) and sum(map(_is_number, cells)) >= 0.9 * len(cells)


def _is_units(row: Sequence[Any], below: list[list[str]]) -> bool:
    """Short words over the numbers, and nothing that its column also holds."""
    cells = [
        (text, column) for cell, column in zip(row, below, strict=False) if (text := folded(cell_text(cell)))
    ]
    over_numbers = [text for text, column in cells if _mostly_numbers(column)]
    if not over_numbers or any(map(_is_number, over_numbers)):
        return False
    return all(len(text) <= _UNIT_LENGTH and text not in column for text, column in cells)


def _summary_rows(body: Sequence[NumberedRow]) -> Iterator[int]:
    """A word such as Total, beside numbers alone. A class of that name would recur up the column."""
    for index, (line, row) in enumerate(body):
        place = next(place for place, cell in enumerate(row) if cell_text(cell).strip())
        word = cell_text(row[place]).strip().lower()
        if (
            len(word) > 16
            or not _SUMMARY.fullmatch(word)
            or not all(map(_is_number, filled(row[place + 1 :])))
        ):
            continue
        if word.startswith("sub") or (
            index >= len(body) - _LAST_ROWS
            and sum(filled(other[place : place + 1]) == [word] for _, other in body) == 1
        ):
            yield line


def _header_is_data(header: Sequence[str], below: list[list[str]], wanted: Collection[str]) -> bool:
    pairs = list(zip(map(folded, header), below, strict=True))
    recurs = any(column.count(name) > 1 for name, column in pairs)
    numeric = [name for name, column in pairs if _mostly_numbers(column)]
    is_counted = all(name.isdecimal() for name in numeric)  # pandas numbers columns, and years name them
    if header_rank(header, wanted)[1] == len(set(map(folded, wanted))):
        return recurs and not is_counted and all(map(_is_number, numeric))
    return recurs or (not is_counted and all(map(_is_number, numeric)))


def _header_place(path: Path, rows: Sequence[NumberedRow], opening: ReaderOptions) -> int | None:
    if opening.header_line:
        lines = [line for line, _ in rows]
        if opening.header_line not in lines:
            raise InputError(f"line {opening.header_line} of {path} is empty, so it is no header")
        return lines.index(opening.header_line)
    if opening.no_header:  # our copy of such a file has gained one
        return 0 if set(ADDED_COLUMNS) <= set(filled(rows[0][1])) else None
    return header_index([row for _, row in rows[:ROWS_TO_SEARCH]], opening.wanted)


def _data_rows(
    path: Path, body: list[NumberedRow], header: Sequence[Any], notes: list[str]
) -> list[NumberedRow]:
    names = [cell_text(cell) for cell in header]
    guesses = {
        "the header again": [
            line for line, row in body if row[0] == header[0] and [cell_text(cell) for cell in row] == names
        ],
        "totals": list(_summary_rows(body)),
    }
    if len(body) > 2 and _is_units(body[0][1], _columns_of(body[1 : 4 * ROWS_TO_SEARCH], len(header))):
        guesses["units"] = [body[0][0]]
    for what, lines in guesses.items():
        if lines:
            notes.append(f"Left out line {listed(lines)} of {path.name} as {what}; --keep-rows keeps it.")
    dropped = set(itertools.chain(*guesses.values()))
    return [(line, row) for line, row in body if line not in dropped]


def _needed_width(header: Sequence[str], body: Sequence[NumberedRow], wanted: Collection[str]) -> int:
    """A line that stops short was cut off, unless the last columns were left for someone to fill in."""
    width = max(index for index, name in enumerate(header) if name) + 1
    if list(header[width - 2 : width]) == _FOR_THE_REQUESTER:
        return width - 2
    longest = max((len(row) for _, row in body), default=width)
    is_spare = 2 * longest > width and not set(filled(header[longest:])) & set(map(folded, wanted))
    return min(longest, width) if is_spare else width


def tabulate(path: Path, rows: list[NumberedRow], opening: ReaderOptions) -> tuple[Sheet, Placement]:
    """`rows` are those that hold anything."""
    if not rows:
        raise InputError(f"{path} is empty")
    start = _header_place(path, rows, opening)
    notes = []
    stored = [str(number + 1) for number in range(len(rows[0][1]))] if start is None else rows[start][1]
    header = [cell_text(cell).strip() for cell in stored]
    body = rows[0 if start is None else start + 1 :]
    if start is not None and not (opening.header_line or opening.no_header):
        if _header_is_data(header, _columns_of(body[: 4 * ROWS_TO_SEARCH], len(header)), opening.wanted):
            raise InputError(
                f"the header of {path} seems to be missing: line {rows[start][0]} looks like data; "
                "--no-header "
                f"numbers the columns from 1, and --header-line {rows[start][0]} takes that line as the "
                "header"
            )
        if start:
            above = listed([line for line, _ in rows[:start]])
            notes.append(
                f"Passed over line {above} of {path.name}, above the header; --header-line overrides this."
            )
    if not opening.keep_rows:
        body = _data_rows(path, body, stored, notes)
    width = _needed_width(header, body, opening.wanted)
    if lacking := [
        name for name in header[width:] if name and any(len(row) < len(header) for _, row in body)
    ]:
        notes.append(
            f"Lines of {path.name} stop short of its last columns, {listed(lacking)}: read as blank."
        )
    for line, row in body:
        if len(row) < width or filled(row[len(header) :]):
            raise InputError(
                f"line {line} of {path} has {len(row)} cells but the header has {len(header)}; complete or "
                "delete "
                "the line, quote a value that holds the separator, or give --separator or --header-line"
            )
    columns = itertools.zip_longest(*(row for _, row in body), fillvalue="")
    columns = itertools.chain(columns, itertools.repeat(("",) * len(body)))  # type: ignore[assignment]
    named = [
        (name or f"column {index + 1}", index, column)
        for index, (name, column) in enumerate(zip(header, columns, strict=False))
        if name or filled(column)
    ]
    require_distinct(path, [name for name, _, _ in named])
    sheet = Sheet(path, {name: column for name, _, column in named}, [line for line, _ in body], notes=notes)
    places = {name: index for name, index, _ in named}
    return sheet, Placement(
        None if start is None else rows[start][0], places, max(len(row) for _, row in rows)
    )
