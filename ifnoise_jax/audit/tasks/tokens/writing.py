"""Spans written back into the user's own rows."""

import copy
from typing import Any

from ...files.sheets import Sheet
from ..records import Columns


def _as_task(record: dict[str, Any], spans: list[Any], question: str) -> dict[str, Any]:
    """A task of Label Studio, with one annotation. Its answers to other questions are those of its first."""
    results = [each for own in record.get("annotations") or () for each in own.get("result") or ()]
    target = next((each.get("to_name") for each in results if each.get("from_name") == question), "text")
    first = (record.get("annotations") or [{}])[0].get("result") or ()
    ours = [
        {"from_name": question, "to_name": target, "type": "labels", "value": each} for each in spans or ()
    ]
    others = [each for each in first if each.get("from_name") not in (question, None)]
    return {name: record[name] for name in ("id", "data") if name in record} | {
        "annotations": [{"result": [*ours, *others]}]
    }


def relabelled(
    sheet: Sheet, first_lines: list[int], column: str, labels: list[Any], dropped: list[str]
) -> Columns:
    """The file's own rows, with `labels` in the place of the given ones."""
    if not hasattr(sheet.source, "records"):
        kept = {
            name: cells
            for name, cells in sheet.take(first_lines).cells.items()
            if name not in dropped or name == column
        }
        return {name: list(cells) for name, cells in kept.items()} | {column: labels}
    records = [copy.copy(sheet.source.records[line]) for line in first_lines]
    for place, (record, own) in enumerate(zip(records, labels, strict=True)):
        if sheet.export and sheet.export.cells:
            records[place] = _as_task(record, own, column)
        else:
            records[place] = {name: cell for name, cell in record.items() if name not in dropped} | {
                column: own
            }
            records[place] |= {"answer": "accept"} if sheet.export and "answer" in record else {}
    return {
        name: [each.get(name) for each in records]
        for name in dict.fromkeys(name for each in records for name in each)
    }
