"""A table's cells, for a file of another format than their own."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import pyarrow as pa

from .formats.json_records import records_of
from .sheets import Sheet
from .values import as_numbers


def nested_columns(sheet: Sheet, lines: Sequence[int], kept: Collection[str]) -> dict[str, list[Any]]:
    """The `kept` columns, with each object in one piece, where the file has objects and all of it is kept."""
    whole: dict[str, Any] = {}
    if (records := records_of(sheet)) and not (sheet.export and sheet.export.cells):
        whole = {
            name: [record.get(name) for record in records]
            for name in dict.fromkeys(name for record in records for name in record)
        }
    elif isinstance(sheet.source, pa.Table):
        whole = {
            name: sheet.cells.get(name) or sheet.source[name].to_pylist()
            for name in sheet.source.column_names
            if not name.startswith("__index_level_")
        }
    columns: dict[str, Any] = {}
    for top, cells in (whole or sheet.cells).items():
        parts = [
            name
            for name in sheet.cells
            if name == top or (whole and name.startswith(f"{top}.") and name not in whole)
        ]
        columns |= (
            {top: cells}
            if set(parts) <= set(kept)
            else {name: sheet.cells[name] for name in parts if name in kept}
        )
    return {name: [cells[line] for line in lines] for name, cells in columns.items()}


def with_numbers(columns: Mapping[str, Sequence[Any]], untyped: Collection[str]) -> dict[str, list[Any]]:
    """Numbers that a text file held as text are numbers again."""

    def typed(cells: Sequence[Any]) -> list[Any] | None:
        return as_numbers(cells) if all(isinstance(cell, str | None) for cell in cells) else None

    return {name: (name in untyped and typed(cells)) or list(cells) for name, cells in columns.items()}
