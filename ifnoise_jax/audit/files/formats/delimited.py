"""CSV and TSV files, plain or gzipped."""

import contextlib
import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ....errors import InputError
from ..escaping import escaped, unescaped
from ..grids import (
    ROWS_TO_SEARCH,
    NumberedRow,
    Placement,
    filled,
    header_index,
    header_rank,
    tabulate,
)
from ..limits import MAX_BYTES, read_text, require_size, write_text
from ..sheets import Edit, ReaderOptions, Sheet, cell_text

_SEPARATORS = (",", ";", "\t", "|")
_SAMPLE = 2**22
_MANY_ROWS = 3
_OUR_COLUMN = re.compile("(given|suggested|predicted|corrected)_label")  # in a file whose formulas we escaped


class _TextSource(NamedTuple):
    rows: list[NumberedRow]
    placement: Placement
    encoding: str | None
    mark: str  # the byte-order mark, if there was one
    newline: str


@contextlib.contextmanager
def _long_cells() -> Iterator[None]:
    before = csv.field_size_limit(MAX_BYTES)
    try:
        yield
    finally:
        csv.field_size_limit(before)


def _split(text: str, separator: str, **dialect: Any) -> Any:
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, **dialect)


def _first_rows(text: str, separator: str, opening: ReaderOptions, **dialect: Any) -> list[list[str]]:
    """From the header on."""
    rows = list(
        itertools.islice(filter(filled, _split(text[:_SAMPLE], separator, **dialect)), ROWS_TO_SEARCH)
    )
    return rows[header_index(rows, opening.wanted) :] if rows and not opening.no_header else rows or [[]]


def _choose_separator(text: str, opening: ReaderOptions) -> str:
    """The one that reveals the wanted names and gives the rows the header's width."""

    def merit(separator: str) -> tuple[int, float, int]:
        header, *body = _first_rows(text, separator, opening, skipinitialspace=True)
        regular = sum(len(row) == len(header) for row in body) / max(len(body), 1)
        named = header_rank(header, () if opening.no_header else opening.wanted)[1]
        return named, round(regular, 1) * (len(header) > 1), len(header)

    if opening.separator is None:
        return max(_SEPARATORS, key=merit)
    separator = {"tab": "\t", "\\t": "\t"}.get(opening.separator, opening.separator)
    if len(separator) != 1 or separator in '"\r\n':
        raise InputError(f"--separator must be one character, or the word tab, not {opening.separator!r}")
    return separator


def _stray_mark(path: Path, line: int, fault: str) -> InputError:
    return InputError(
        f"line {line} of {path} has a quotation mark that {fault}; if such marks are plain text, add "
        "--quotes literal"
    )


def _numbered(path: Path, reader: Any) -> list[NumberedRow]:
    rows: list[NumberedRow] = []
    line = 1
    cells = 0
    try:
        for row in reader:
            if any(cell.strip() for cell in row):
                rows.append((line, row))
                cells += len(row)
                require_size(path, len(rows) - 1, cells // len(rows))
            line = reader.line_num + 1
    except csv.Error:
        raise _stray_mark(path, line, "is not closed properly") from None
    return rows


def _require_no_rows_in_a_cell(path: Path, rows: list[NumberedRow], separator: str) -> None:
    """Two stray marks are valid CSV. The lines between them have the table's width, and its values."""
    values = None
    for line, width, cell in ((line, len(row), cell) for line, row in rows for cell in row if "\n" in cell):
        inner = [part.split(separator) for part in cell.splitlines()[1:-1]]
        if len(wide := [cells for cells in inner if len(cells) == width]) >= _MANY_ROWS:
            values = values or [set(each) - {""} for each in itertools.zip_longest(*(row for _, row in rows))]
            whole = sum(any(map(set.__contains__, values, cells)) for cells in wide)
            if whole >= max(_MANY_ROWS, len(inner) / 2):
                raise _stray_mark(
                    path, line, f"makes {whole} rows one cell, as --quotes standard would keep them"
                )


def text_rows(path: Path, text: str, opening: ReaderOptions) -> tuple[list[NumberedRow], str]:
    """The rows that hold anything, each with its line number, and the separator."""
    text = text.removeprefix("\ufeff").removesuffix("\x1a")
    with _long_cells():
        separator = _choose_separator(text, opening)
        _, *names = _first_rows(text, separator, opening)[0] or [""]
        padded = bool(names) and all(name.startswith(" ") for name in names)  # typed as `a, b, c`
        quoting = csv.QUOTE_NONE if opening.quotes == "literal" else csv.QUOTE_MINIMAL
        rows = _numbered(path, _split(text, separator, strict=True, skipinitialspace=padded, quoting=quoting))
    if not opening.quotes:
        _require_no_rows_in_a_cell(path, rows, separator)
    return rows, separator


def read_delimited(path: Path, opening: ReaderOptions) -> Sheet:
    text = read_text(path, opening.encoding)
    rows, separator = text_rows(path, text, opening)
    if "'" in text and _OUR_COLUMN.search(text, 0, _SAMPLE):
        rows = [(line, [unescaped(cell) for cell in row]) for line, row in rows]
    sheet, placement = tabulate(path, rows, opening)
    newline = "\r\n" if "\r" in text[: text.find("\n")] else "\n"
    source = _TextSource(rows, placement, opening.encoding, "\ufeff" * text.startswith("\ufeff"), newline)
    sheet.separator = separator
    sheet.source = source
    return sheet


def _as_text(value: Any, decimal: str = ".") -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return str(value).replace(".", decimal)
    return escaped(cell_text(value))


def _joined(rows: Iterable[Iterable[str]], separator: str, newline: str) -> str:
    """Quotes more than `csv` would: a spreadsheet that splits at another mark would run `x;=1+1`."""
    special = re.compile(rf'["\r\n{re.escape(separator)}]|[,;\t|]\s*[-=+@]').search
    quoted = (
        ('"' + cell.replace('"', '""') + '"' if special(cell) else cell for cell in row) for row in rows
    )
    return "".join(separator.join(row) + newline for row in quoted)


def write_csv(path: Path, header: Iterable[str], rows: Iterable[Iterable[Any]], separator: str = ",") -> None:
    write_text(
        path, _joined((map(_as_text, row) for row in itertools.chain([header], rows)), separator, "\r\n")
    )


def write_delimited(path: Path, columns: Mapping[str, Sequence[Any]]) -> None:
    separator = "\t" if ".tsv" in path.name.lower()[-7:] else ","
    write_csv(path, columns, zip(*columns.values(), strict=True), separator)


def _decimal_mark(sheet: Sheet) -> str:
    cells = [cell for column in sheet.cells.values() for cell in column[: 4 * ROWS_TO_SEARCH]]
    comma, point = (
        sum(
            bool(re.fullmatch(rf"[-+]?\d+{mark}(\d{{1,2}}|\d{{4,}})|[-+]?0{mark}\d+", cell)) for cell in cells
        )
        for mark in (",", r"\.")
    )
    return "," if comma > point or (comma == point and sheet.separator == ";") else "."


def annotate_delimited(path: Path, sheet: Sheet, added: Mapping[str, Sequence[Any]]) -> None:
    """Every line of the file as it was, with the `added` cells on the table's."""
    rows, placement, encoding, mark, newline = sheet.source
    places = placement.of(added)
    decimal = _decimal_mark(sheet)
    width = max(placement.width, max(places.values()) + 1)
    extra: dict[int, Any] = {
        line: [
            None if column[row] is Edit.KEEP else _as_text(column[row], decimal) for column in added.values()
        ]
        for row, line in enumerate(sheet.lines)
    }
    if placement.header_line is None:
        rows = [(0, list(placement.columns)), *rows]
    extra[placement.header_line or 0] = list(added)
    header = next(row for line, row in rows if line == (placement.header_line or 0))

    def lines() -> Iterator[list[str]]:
        for line, row in rows:
            cells = [escaped(cell) for cell in row]
            if line >= (placement.header_line or 0):
                cells += [""] * (width - len(cells))
                new = extra.get(line, list(added) if row == header else [])
                for place, cell in zip(places.values(), new, strict=False):
                    cells[place] = cells[place] if cell is None else cell
            yield cells

    write_text(path, mark + _joined(lines(), sheet.separator, newline), encoding)
