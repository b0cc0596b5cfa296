"""JSON Lines and JSON arrays, plain or gzipped: an object a row."""

import dataclasses
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ....errors import InputError
from ..limits import read_text, require_size, write_text
from ..records import set_field
from ..sheets import ReaderOptions, Sheet, cell_text, flattened


class _JsonSource(NamedTuple):
    records: list[dict[str, Any]]
    document: Any  # what holds the records; None for a record a line
    encoding: str | None


def _parsed(path: Path, text: str, line: int = 1) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(
            f"line {line + error.lineno - 1} of {path} is not valid JSON ({error.msg})"
        ) from None
    except (RecursionError, ValueError):
        raise InputError(f"{path} is nested too deeply, or holds a number of thousands of digits") from None


def _is_named_json(path: Path) -> bool:
    return path.name.lower().removesuffix(".gz").endswith(".json")


def _records(path: Path, text: str) -> tuple[list[Any], Sequence[int], Any]:
    """The rows, their numbers, and the document that holds them."""
    if not text.strip():
        raise InputError(f"{path} is empty")
    require_size(path, 1, (text.count("{") + text.count("[")) // 2)
    has_lines = not _is_named_json(path) or re.search(r"\}[ \t\r]*\n\s*\{", text)
    if has_lines and not text.lstrip().startswith("["):
        lines = {number: line for number, line in enumerate(text.split("\n"), 1) if line.strip()}
        require_size(path, len(lines), 1)
        return [_parsed(path, line, number) for number, line in lines.items()], list(lines), None
    document = _parsed(path, text)
    records = document if isinstance(document, list) else [document]
    if isinstance(document, dict):  # as in {"version": 1, "data": [...]}
        inner = [
            each
            for each in document.values()
            if isinstance(each, list) and each and isinstance(each[0], dict)
        ]
        records = inner[0] if len(inner) == 1 else records
    return records, range(1, len(records) + 1), document


def read_json_records(path: Path, opening: ReaderOptions) -> Sheet:
    records, lines, document = _records(path, read_text(path, opening.encoding).removeprefix("\ufeff"))
    records[:] = map(pipeline_record, records)
    for line, record in zip(lines, records, strict=True):
        if not isinstance(record, dict):
            raise InputError(
                f'row {line} of {path} is not an object; each row must look like {{"label": ...}}'
            )
    rows = [dict(flattened(record)) for record in records]
    names = dict.fromkeys(name for row in rows for name in row)
    require_size(path, len(rows), len(names))
    cells = {name: [row.get(name) for row in rows] for name in names}
    return Sheet(path, dict(cells), lines, source=_JsonSource(records, document, opening.encoding))


def _write(path: Path, records: list[dict[str, Any]], document: Any, encoding: str | None = None) -> None:
    lines = (
        json.dumps(each, ensure_ascii=False) + "\n" for each in (records if document is None else [document])
    )
    write_text(path, "".join(lines), encoding)


def annotate_json_records(path: Path, sheet: Sheet, added: Mapping[str, Sequence[Any]]) -> None:
    records, document, encoding = sheet.source
    for row, record in enumerate(records):
        for name, column in added.items():
            # Label Studio shows a task's data as columns, when the copy is imported.
            set_field(record["data"] if sheet.export and sheet.export.cells else record, name, column[row])
    if _is_named_json(path) != _is_named_json(sheet.path):
        document = records if _is_named_json(path) else None
    _write(path, records, document, encoding)


def records_of(sheet: Sheet) -> list[dict[str, Any]] | None:
    """Of a JSON file, or of a folder of them."""
    sources = [each.source for each in sheet.source] if isinstance(sheet.source, list) else [sheet.source]
    return (
        [record for each in sources for record in each.records]
        if all(isinstance(each, _JsonSource) for each in sources)
        else None
    )


def with_records(sheet: Sheet, records: list[dict[str, Any]]) -> Sheet:
    """The sheet to copy, with some of its records. What holds them stays."""
    if not isinstance(sheet.source, _JsonSource):
        return dataclasses.replace(sheet, source=_JsonSource(records, None, None))
    sheet.source.records[:] = records
    return sheet


def is_pipeline_output(row: Any) -> bool:
    """A `transformers` pipeline gives each row a list: of every label's score, or of its spans."""
    return isinstance(row, list) and all(isinstance(each, dict) and "score" in each for each in row)


def pipeline_record(row: Any) -> Any:
    if not is_pipeline_output(row):
        return row
    if row and all("label" in each for each in row):
        return {each["label"]: each["score"] for each in row} if len(row) > 1 else row[0]
    return {"predicted_label": row}


def write_json_records(path: Path, columns: Mapping[str, Sequence[Any]]) -> None:
    records = [
        dict(zip(columns, map(for_json, row), strict=True)) for row in zip(*columns.values(), strict=True)
    ]
    _write(path, records, records if _is_named_json(path) else None)


def for_json(cell: Any) -> Any:
    if isinstance(cell, list | tuple | np.ndarray):
        return [*map(for_json, cell.tolist() if isinstance(cell, np.ndarray) else cell)]
    if isinstance(cell, dict) and "bytes" not in cell:
        return {name: for_json(each) for name, each in cell.items()}
    is_plain = (
        cell is None or isinstance(cell, bool | int | str) or (isinstance(cell, float) and np.isfinite(cell))
    )
    return cell if is_plain else cell_text(cell) or None
