"""Tables out. A user's text stays text when a spreadsheet opens it."""

import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from .sheets import WORKBOOK_SUFFIXES, Sheet

_PLAIN_NUMBER = re.compile(r"[-+]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?%?|[-+]")


def as_cell(value: Any) -> Any:
    """An apostrophe before whatever a spreadsheet would run as a formula."""
    if isinstance(value, bool):
        return str(value).lower()
    risky = isinstance(value, str) and (value.lstrip()[:1] in tuple("=+-@") or value[:1] in ("\t", "\r"))
    return f"'{value}" if risky and not _PLAIN_NUMBER.fullmatch(value.strip()) else value


def write_csv(
    path: Path,
    header: Iterable[str],
    rows: Iterable[Iterable[Any]],
    separator: str = ",",
    encoding: str = "utf-8",
) -> None:
    with path.open("w", encoding=encoding, newline="") as file:
        writer = csv.writer(file, delimiter=separator)
        writer.writerow(map(as_cell, header))
        writer.writerows(map(as_cell, row) for row in rows)


def _write_workbook(path: Path, columns: Mapping[str, Sequence[Any]]) -> None:
    import datetime

    import xlsxwriter

    literal = {"strings_to_formulas": False, "strings_to_urls": False, "default_date_format": "yyyy-mm-dd"}
    with xlsxwriter.Workbook(path, literal) as book:
        book.set_properties(
            {"created": datetime.datetime(2000, 1, 1)}
        )  # so that a rerun gives the same bytes
        page = book.add_worksheet()
        for index, (name, cells) in enumerate(columns.items()):
            page.write_column(0, index, [name, *cells])


def write_sheet(path: Path, sheet: Sheet, added: Mapping[str, Sequence[Any]]) -> None:
    """`sheet` in its own format and order, with the `added` columns in place of any of the same names."""
    replaced = {sheet.find(name) for name in added}
    columns = {**{name: cells for name, cells in sheet.cells.items() if name not in replaced}, **added}
    if path.suffix.lower() == ".parquet":
        import pyarrow
        from pyarrow import parquet

        parquet.write_table(pyarrow.table(columns), path)
    elif path.suffix.lower() in WORKBOOK_SUFFIXES:
        _write_workbook(path, columns)
    else:
        encoding = "utf-8-sig" if sheet.byte_order_mark else "utf-8"
        write_csv(path, columns, zip(*columns.values(), strict=True), sheet.separator, encoding)
