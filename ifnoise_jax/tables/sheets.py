"""A CSV, TSV, xlsx or Parquet file as a header and columns of text, whatever stands around them."""

import csv
import dataclasses
import datetime
import io
import itertools
import math
import unicodedata
import zipfile
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

from ..errors import InputError, require_known

TEXT_SUFFIXES, WORKBOOK_SUFFIXES = (".csv", ".tsv", ".txt"), (".xlsx", ".xlsm")
TABLE_SUFFIXES = (*TEXT_SUFFIXES, *WORKBOOK_SUFFIXES, ".parquet")
MAX_ROWS, MAX_CELLS, MAX_BYTES = 500_000, 25_000_000, 2**29

_SEPARATORS = (",", ";", "\t", "|")
_ROWS_TO_SEARCH = 50

NumberedRow = tuple[int, Sequence[Any]]


def folded(text: str) -> str:
    """What is left of a name or a value without its letter case and spacing."""
    return " ".join(unicodedata.normalize("NFC", text).replace("\u200b", "").casefold().split())


def cell_text(cell: Any) -> str:
    """A typed cell as a person would have typed it."""
    if isinstance(cell, str):
        return cell
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return cell.isoformat() if isinstance(cell, datetime.date) else str(cell)


@dataclasses.dataclass
class Sheet:
    """`cells` holds each column as it was stored; `lines` holds each row's place in the file."""

    path: Path
    cells: dict[str, Sequence[Any]]
    lines: Sequence[int]
    separator: str = ","
    byte_order_mark: bool = False

    def __len__(self) -> int:
        return len(self.lines)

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
        return [cell_text(cell) for cell in self.cells[self.require(name)]]


def require_size(path: Path, rows: int, columns: int) -> None:
    if rows > MAX_ROWS or rows * columns > MAX_CELLS:
        raise InputError(
            f"{path} is past the limit of {MAX_ROWS:,} rows or {MAX_CELLS:,} cells; take a sample of it"
        )


def _filled(row: Iterable[Any]) -> list[str]:
    return [text for cell in row if (text := folded(cell_text(cell)))]


def _header_rank(row: Sequence[Any], wanted: Collection[str]) -> tuple[bool, int, int]:
    names = _filled(row)
    return len(names) > 1, len(set(names) & {folded(name) for name in wanted}), len(names)


def _header_index(rows: Sequence[Sequence[Any]], wanted: Collection[str]) -> int:
    """The row with most of the `wanted` names; failing that, the first as wide as the table."""
    ranks = [_header_rank(row, wanted) for row in rows]
    best = max(ranks, key=lambda rank: (rank[1], rank[2]))
    if best[1] > 0:
        return ranks.index(best)
    return next(index for index, rank in enumerate(ranks) if rank[2] >= max(best[2] - 1, min(best[2], 2)))


def _split(text: str, separator: str, strict: bool = False) -> Any:
    return csv.reader(
        io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=strict
    )


def _choose_separator(text: str, wanted: Collection[str]) -> str:
    """The one that reveals the wanted names and gives the rows the header's width."""

    def merit(separator: str) -> tuple[int, float, int]:
        rows = list(itertools.islice(filter(_filled, _split(text[: 2**22], separator)), _ROWS_TO_SEARCH))
        if not rows:
            return 0, 0, 0
        header, *body = rows[_header_index(rows, wanted) :]
        regular = sum(len(row) == len(header) for row in body) / max(len(body), 1)
        return _header_rank(header, wanted)[1], round(regular, 1) * (len(header) > 1), len(header)

    return max(_SEPARATORS, key=merit)


def read_text(path: Path) -> str:
    try:
        text = path.read_bytes().decode("utf-8")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV UTF-8")
    return text


def text_rows(path: Path, text: str, wanted: Collection[str] = ()) -> tuple[list[NumberedRow], str]:
    """The rows that hold anything, each with its line number, and the separator."""
    csv.field_size_limit(MAX_BYTES)
    text = text.removeprefix("\ufeff").removesuffix("\x1a")
    separator = _choose_separator(text, wanted)
    reader, line, cells = _split(text, separator, strict=True), 1, 0
    rows: list[NumberedRow] = []
    try:
        for row in reader:
            if any(cell.strip() for cell in row):
                rows.append((line, row))
                cells += len(row)
                require_size(path, len(rows) - 1, cells // len(rows))
            line = reader.line_num + 1
    except csv.Error:
        raise InputError(f"line {line} of {path} has a quotation mark that is not closed properly") from None
    return rows, separator


def _workbook_rows(path: Path, wanted: Collection[str], sheet_name: str | None) -> list[NumberedRow]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise InputError(
                    f"{path} unpacks to more than the limit of {MAX_BYTES >> 20} MB; save it as CSV"
                )
        book = CalamineWorkbook.from_path(path)
        if sheet_name:
            require_known(f"sheet in {path.name}:", sheet_name, book.sheet_names)
        sheets = {
            name: book.get_sheet_by_name(name) for name in ([sheet_name] if sheet_name else book.sheet_names)
        }
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is damaged or is not an xlsx workbook ({error})") from None
    matches = {
        name: max(
            (_header_rank(row, wanted)[1::-1] for row in sheet.to_python(nrows=_ROWS_TO_SEARCH)),
            default=(-1, False),
        )
        for name, sheet in sheets.items()
    }
    best = [name for name in matches if matches[name] == max(matches.values())]
    if len(best) > 1 and matches[best[0]][0] > 0:
        raise InputError(
            f"{path} has the table on several sheets ({', '.join(best)}); choose one with --sheet"
        )
    sheet = sheets[best[0]]
    require_size(path, sheet.height, sheet.width)
    return [(line, row) for line, row in enumerate(sheet.to_python(skip_empty_area=False), 1) if _filled(row)]


def _read_parquet(path: Path) -> Sheet:
    import pyarrow
    from pyarrow import parquet

    try:
        stored = parquet.ParquetFile(path)
        require_size(path, stored.metadata.num_rows, stored.metadata.num_columns)
        table = stored.read()
    except pyarrow.ArrowException as error:
        raise InputError(f"{path} is damaged or is not a Parquet file ({error})") from None
    _require_distinct(path, table.column_names)
    return Sheet(path, table.to_pydict(), range(1, table.num_rows + 1))


def _require_distinct(path: Path, names: Sequence[str]) -> None:
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise InputError(f"{path} has two columns called {twice!r}; rename one")


def _tabulate(path: Path, rows: list[NumberedRow], wanted: Collection[str]) -> Sheet:
    if not rows:
        raise InputError(f"{path} is empty")
    start = _header_index([row for _, row in rows[:_ROWS_TO_SEARCH]], wanted)
    header = [cell_text(cell).strip() for cell in rows[start][1]]
    width = max(index for index, name in enumerate(header) if name) + 1
    body = [(line, row) for line, row in rows[start + 1 :] if row != rows[start][1]]
    for line, row in body:
        if len(row) < width or _filled(row[len(header) :]):
            raise InputError(
                f"line {line} of {path} has {len(row)} cells but the header has {len(header)}; "
                "complete or delete the line, or quote a value that holds the separator"
            )
    columns = itertools.zip_longest(*(row for _, row in body), fillvalue="")
    named = [
        (name or f"column {number}", column)
        for number, (name, column) in enumerate(zip(header, columns, strict=False), 1)
        if name or _filled(column)
    ]
    _require_distinct(path, [name for name, _ in named])
    return Sheet(path, dict(named), [line for line, _ in body])


def require_file(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"there is no file {path}")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is past the limit of {MAX_BYTES >> 20} MB; take a sample of it")


def read_sheet(path: Path, wanted: Collection[str], sheet_name: str | None = None) -> Sheet:
    """`wanted` are column names by which the header is known from a title above it."""
    require_file(path)
    suffix = path.suffix.lower()
    require_known("kind of table", suffix, TABLE_SUFFIXES)
    if suffix == ".parquet":
        sheet = _read_parquet(path)
    elif suffix in WORKBOOK_SUFFIXES:
        sheet = _tabulate(path, _workbook_rows(path, wanted, sheet_name), wanted)
    else:
        text = read_text(path)
        rows, separator = text_rows(path, text, wanted)
        sheet = _tabulate(path, rows, wanted)
        sheet.separator, sheet.byte_order_mark = separator, text.startswith("\ufeff")
    if len(sheet) == 0:
        raise InputError(f"{path} has a header but no rows")
    return sheet
