"""Argilla: a record a row. A question's responses are a list of objects, or flattened into three lists."""

import re
from collections.abc import Iterator
from typing import Any

from ..records import set_field
from ..sheets import Edit, Sheet, flattened
from .interface import SKIPPED, Export, Response, cells_of, nested

_ITS_OWN = re.compile(
    r"_?status|_server_id|(inserted|updated)_at|(responses|suggestions|vectors)(\..*)?"
    r"|.*[.-](responses|suggestion)([.-].*)?"
)


def _holds_responses(cells: Any) -> bool:
    first = next((cell[0] for cell in cells if isinstance(cell, list) and cell), None)
    return isinstance(first, dict) and {"value", "user_id"} <= first.keys()


def _responses(sheet: Sheet, name: str) -> Iterator[list[dict[str, Any]]]:
    parts = ("", ".users", ".status") if f"{name}.users" in sheet.cells else ("",)
    for cells in zip(*(cells_of(sheet, name + part) for part in parts), strict=True):
        values, *rest = (nested(cell) or [] for cell in cells)
        if rest:
            users, statuses = rest
            rows = zip(values, users, statuses or [None] * len(values), strict=True)
            values = [dict(zip(("value", "user_id", "status"), row, strict=True)) for row in rows]
        yield values


def _relabel(record: dict[str, Any], question: str, label: Any) -> None:
    """The first response is left."""
    fields = dict(flattened(record))
    responses = fields.get(question) or []
    if f"{question}.users" not in fields:
        set_field(record, question, [(responses or [{"user_id": None}])[0] | {"value": label}])
        return
    set_field(record, question, [label])
    for part in (f"{question}.users", f"{question}.status"):
        set_field(record, part, fields[part][:1] if fields.get(part) else Edit.KEEP)


def read(sheet: Sheet) -> Export | None:
    columns = [
        name
        for name, cells in sheet.cells.items()
        if (name.endswith(".responses") and f"{name}.users" in sheet.cells) or _holds_responses(cells)
    ]
    if not columns and not sheet.cells.keys() & {"_server_id"}:
        return None

    def answers(question: str) -> Iterator[Response]:
        for line, responses in enumerate(_responses(sheet, question)):
            for each in responses:
                status = SKIPPED if each.get("status") in ("discarded", "draft") else ""
                yield Response(line, each["user_id"], each["value"], status)

    bare = {name.removeprefix("responses.").removesuffix(".responses"): name for name in columns}
    bookkeeping = [*columns, *filter(_ITS_OWN.fullmatch, sheet.cells)]

    def holds_spans(name: str) -> bool:
        values = (each["value"] for responses in _responses(sheet, name) for each in responses)
        first = next(filter(None, values), None)
        return isinstance(first, list) and isinstance(first[0], dict) and "start" in first[0]

    questions = bare | {name: name for name in columns}
    has_status = any(
        "status" in each for name in columns for responses in _responses(sheet, name) for each in responses
    )
    texts = [name for name in sheet.cells if name.startswith("fields.")]
    return Export(
        "Argilla",
        questions,
        answers,
        bookkeeping,
        ("id", "external_id"),
        span_questions={name: column for name, column in questions.items() if holds_spans(column)},
        text_column=texts[0] if len(texts) == 1 else None,
        relabel=_relabel,
        caveat=""
        if has_status
        else " This export holds no status, so drafts and discarded responses count as votes.",
    )
