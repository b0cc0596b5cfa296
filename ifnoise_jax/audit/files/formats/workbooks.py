"""Excel workbooks, read and written new. workbook_copy.py adds columns to the user's own."""

import bisect
import datetime
import io
import math
import re
import zipfile
import zlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ....errors import InputError, require_known
from ..grids import ROWS_TO_SEARCH, Placement, filled, header_rank, tabulate
from ..limits import MAX_CELLS, require_file, require_size, require_unpacked
from ..sheets import ReaderOptions, Sheet, cell_text, listed

LONGEST_CELL = 32_767
_EMPTY_CELLS_ALLOWED = 4_000_000
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c\s[^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)>')
_SHARED_CELL = re.compile(rb'\bt="s"[^>]*>\s*<(?:\w+:)?v>(\d+)<')


class WorkbookSource(NamedTuple):
    content: bytes
    sheet_name: str
    placement: Placement


def column_number(letters: str) -> int:
    """From 0."""
    return sum((ord(letter) - 64) * 26**power for power, letter in enumerate(reversed(letters))) - 1


def _require_small(path: Path, archive: zipfile.ZipFile) -> None:
    """The reader fills the whole rectangle up to the last cell, and copies a shared text to each use."""
    require_unpacked(path, sum(member.file_size for member in archive.infolist()))
    shared = next(
        (archive.read(name) for name in archive.namelist() if name.endswith("sharedStrings.xml")), b""
    )
    lengths = [len(text) for text in re.split(rb"<(?:\w+:)?si[ />]", shared)[1:]] + [0]
    size = 0
    for name in (name for name in archive.namelist() if re.search(r"sheets/[^/]*\.xml$", name)):
        xml = archive.read(name)
        count = 0
        last_row = 0
        letters = {b"A"}
        for count, cell in enumerate(_FILLED_CELL.finditer(xml), 1):  # noqa: B007
            last_row = max(last_row, int(cell[2]))
            letters.add(cell[1])
        last = max(letters, key=lambda each: (len(each), each)).decode()
        if last_row * (column_number(last) + 1) > min(MAX_CELLS, count + _EMPTY_CELLS_ALLOWED):
            raise InputError(
                f"{path} has cells as far as row {last_row:,} and column {last}, which is past the limit of "
                f"{MAX_CELLS:,} cells or {_EMPTY_CELLS_ALLOWED:,} empty ones; delete any far from the table"
            )
        size += sum(lengths[min(int(index), len(lengths) - 1)] for index in _SHARED_CELL.findall(xml))
    require_unpacked(path, size)


def _fill_merged(sheet: Sheet, placement: Placement, ranges: Iterable[Any]) -> None:
    """A merged range keeps its value in its first cell alone."""
    row_of = {line - 1: row for row, line in enumerate(sheet.lines)}
    filled_in = set()
    name_at = {place: name for name, place in placement.columns.items()}
    for (top, left), (bottom, right) in ranges:
        if top in row_of and left in name_at:
            rows = range(row_of[top], bisect.bisect_right(sheet.lines, bottom + 1))
            value = sheet.cells[name_at[left]][rows[0]]
            for name in (name for place, name in name_at.items() if left <= place <= right):
                cells = sheet.cells[name] if name in filled_in else list(sheet.cells[name])
                cells[rows.start : rows.stop] = [value] * len(rows)  # type: ignore[index]
                sheet.cells[name] = cells
                filled_in.add(name)
    if filled_in:
        sheet.notes.append(
            f"A merged cell's value holds for each of its rows, in {listed(sorted(filled_in))}."
        )


def read_workbook(path: Path, opening: ReaderOptions) -> Sheet:
    from python_calamine import CalamineError, CalamineWorkbook

    require_file(path)
    content = path.read_bytes()
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            _require_small(path, archive)
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if opening.sheet:
            require_known(f"sheet in {path.name}:", opening.sheet, book.sheet_names)
        pages = {
            name: book.get_sheet_by_name(name, load_merged_cells=True)
            for name in ([opening.sheet] if opening.sheet else book.sheet_names)
        }
    except (CalamineError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is damaged or is not an xlsx workbook ({error})") from None
    matches = {
        name: max(
            (header_rank(row, opening.wanted)[1::-1] for row in page.to_python(nrows=ROWS_TO_SEARCH)),
            default=(-1, False),
        )
        for name, page in pages.items()
    }
    name, *rivals = (name for name in matches if matches[name] == max(matches.values()))
    if rivals and matches[name][0] > 0:
        raise InputError(
            f"{path} has the table on several sheets ({', '.join([name, *rivals])}); choose one with --sheet"
        )
    require_size(path, pages[name].height, pages[name].width)
    rows = [
        (line, row) for line, row in enumerate(pages[name].to_python(skip_empty_area=False), 1) if filled(row)
    ]
    sheet, placement = tabulate(path, list(rows), opening)
    _fill_merged(sheet, placement, pages[name].merged_cell_ranges or ())
    sheet.source = WorkbookSource(content, name, placement)
    if len(pages) > 1:
        sheet.notes.append(f"Read the sheet {name!r} of {path.name} alone; --sheet picks another.")
    return sheet


def as_cell(value: Any, where: str) -> Any:
    """What a cell cannot hold as it is becomes text. A spreadsheet keeps 15 digits of a number."""
    is_number = (
        isinstance(value, int | float)
        and math.isfinite(value)
        and (isinstance(value, float) or abs(value) < 10**15)
    )
    if value is None or is_number:
        return value
    if len(text := cell_text(value)) > LONGEST_CELL:
        raise InputError(
            f"{where} has {len(text):,} characters, and a cell of a workbook holds {LONGEST_CELL:,}; "
            "write .csv or .jsonl"
        )
    return text


def write_workbook(path: Path, columns: Mapping[str, Sequence[Any]]) -> None:
    import xlsxwriter

    content = io.BytesIO()  # the library would hide the system's error, such as a full disk
    with xlsxwriter.Workbook(content, {"in_memory": True}) as book:
        book.set_properties(
            {"created": datetime.datetime(2000, 1, 1)}
        )  # so that a rerun gives the same bytes
        page = book.add_worksheet()
        for index, (name, cells) in enumerate(columns.items()):
            for line, value in enumerate([name, *cells]):
                cell = as_cell(value, f"row {line} of the column {name!r}")
                (page.write_string if isinstance(cell, str) else page.write)(line, index, cell)
    path.write_bytes(content.getvalue())
