"""Argilla: a record a row. A question's responses are a list of objects, or flattened into three lists."""

import re
from collections.abc import Iterator
from typing import Any

from ..sheets import Sheet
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
    return Export(
        "Argilla", bare | {name: name for name in columns}, answers, bookkeeping, ("id", "external_id")
    )
