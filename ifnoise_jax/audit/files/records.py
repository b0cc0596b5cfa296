"""Editing the objects of a JSON file, whose nested values are columns such as `meta.size`."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from .character_spans import parsed_span
from .sheets import Edit


def set_field(record: dict[str, Any], name: str, value: Any) -> None:
    if value is Edit.KEEP:
        return
    for key, inner in record.items():
        if name not in record and name.startswith(f"{key}.") and isinstance(inner, dict):
            set_field(inner, name[len(key) + 1 :], value)
            return
    if value is Edit.DROP:
        record.pop(name, None)
    else:
        record[name] = value


def merged_spans(old: Sequence[Any], new: Sequence[Any], fresh_ids: Iterator[int] | None = None) -> list[Any]:
    """`new`, but with each span that was there just as it was."""
    kept = {parsed_span(span): span for span in old}
    return [
        kept.get(parsed_span(span)) or (span | {"id": next(fresh_ids)} if fresh_ids else span) for span in new
    ]


def unused_ids(cells: Sequence[Any]) -> Iterator[int] | None:
    """For new spans, where those in `cells` are numbered."""
    spans = [span for cell in cells if isinstance(cell, list) for span in cell if isinstance(span, dict)]
    ids = [span["id"] for span in spans if isinstance(span.get("id"), int)]
    return itertools.count(max(ids) + 1) if ids else None
