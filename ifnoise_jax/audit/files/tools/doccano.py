"""doccano: a file for each annotator. A folder of them is read with a column that names each line's file."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from ..records import merged_spans, unused_ids
from ..sheets import FILE_COLUMN, Sheet
from .interface import Export, Response, cells_of, nested


def _has_its_comments(sheet: Sheet) -> bool:
    """They are lists, or blank. A plain table's column of that name may be the very text to learn from."""
    comments = sheet.text("Comments") if {"id", "Comments"} <= sheet.cells.keys() else []
    return bool(comments) and all(not cell or cell.startswith("[") for cell in comments)


def _has_seen(sheet: Sheet, column: str) -> np.ndarray:
    """[lines]. Each member's file has every row, with an empty list on those that they never saw.

    Someone saw the rows down to their last mark, unless they marked under half of those that others did.
    """
    lines = pd.DataFrame({"member": sheet.text(FILE_COLUMN), "id": sheet.text("id")})
    lines["marks"] = [nested(cell) not in (None, "", []) for cell in sheet.cells[column]]
    is_marked = lines.groupby("id")["marks"].transform("any")
    is_reached = lines["marks"][::-1].groupby(lines["member"]).cummax()[::-1]
    share = (
        lines["marks"].where(is_marked & is_reached).astype(float).groupby(lines["member"]).transform("mean")
    )
    has_seen = lines["marks"] | (is_reached & (share >= 0.5))
    # A row with no mark from anyone was seen by someone, if the work has got that far.
    has_none = ~has_seen.groupby(lines["id"]).transform("any") & is_reached
    return (has_seen | (has_none & ~lines["id"].where(has_none).duplicated())).to_numpy()


def _relabel(fresh_ids: Iterator[int] | None, record: dict[str, Any], question: str, label: Any) -> None:
    """A relation goes with its entity."""
    if not isinstance(label, list) or all(
        isinstance(each, str) for each in [*label, *(record[question] or ())]
    ):
        record[question] = label if isinstance(label, list) else [label]
        return
    record[question] = merged_spans(record[question] or [], label, fresh_ids)
    if record.get("relations"):
        ids = {span.get("id") for span in record[question]}
        record["relations"] = [
            each for each in record["relations"] if {each.get("from_id"), each.get("to_id")} <= ids
        ]


def read(sheet: Sheet) -> Export | None:
    is_folder = FILE_COLUMN in sheet.cells
    column = "entities" if "label" not in sheet.cells and "relations" in sheet.cells else "label"
    if column not in sheet.cells or not (is_folder or _has_its_comments(sheet)):
        return None

    def answers(question: str) -> Iterator[Response]:
        has_seen = _has_seen(sheet, column) if is_folder else np.ones(len(sheet), bool)
        for line, (name, label) in enumerate(
            zip(cells_of(sheet, FILE_COLUMN), sheet.cells[column], strict=True)
        ):
            tags = label.split("#") if isinstance(label, str) else []  # as its CSV joins them
            if has_seen[line]:
                yield Response(line, name or "label", tags if len(tags) > 1 and all(tags) else label)

    example = "id" if is_folder else None
    questions = {column: column}
    own = ("Comments", FILE_COLUMN)
    return Export(
        "doccano",
        questions,
        answers,
        own,
        example_column=example,
        span_questions=questions,
        counts_utf16=True,
        relabel=functools.partial(_relabel, unused_ids(sheet.cells[column])),
        caveat=" doccano does not record who saw a row, so an empty answer counts only where its member did "
        "most of the rows." * is_folder,
    )
