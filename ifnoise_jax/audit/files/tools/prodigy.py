"""Prodigy: a line for each decision, on one label that was shown, a choice among options or marked spans."""

from collections.abc import Iterator
from typing import Any

from ..records import merged_spans
from ..sheets import Sheet, cell_text
from .interface import REJECTED, SKIPPED, Export, Response, cells_of, nested

_ITS_OWN = (
    *("answer", "accept", "reject", "label", "options", "config", "tokens", "spans", "flagged", "user_input"),
    *("score", "priority", "meta.score", "meta.pattern", "versions", "sessions", "view_id", "session_id"),
)
_STATUS = {"accept": "", "reject": REJECTED}


def _relabel(record: dict[str, Any], question: str, label: Any) -> None:
    if question != "spans":
        if "accept" in record:
            record |= {"accept": label if isinstance(label, list) else [label], "answer": "accept"}
        return
    record |= {"spans": merged_spans(record.get("spans") or [], label), "answer": "accept"}
    for span in record["spans"]:
        for end in ("start", "end"):  # our own count passes over tokens of white space
            places = (
                place for place, token in enumerate(record.get("tokens") or ()) if token.get(end) == span[end]
            )
            span |= {f"token_{end}": place for place in places}


def read(sheet: Sheet) -> Export | None:
    shows = sheet.cells.keys() & {"label", "accept", "spans"} and sheet.cells.keys() & {
        "text",
        "image",
        "_input_hash",
    }
    if "answer" not in sheet.cells or not shows:
        return None
    decisions = sheet.text("answer")
    shown = cells_of(sheet, "accept", "label")
    spans = cells_of(sheet, "spans")
    if not set(decisions) <= {*_STATUS, "ignore", ""} or not any(decisions):
        return None
    names = set(sheet.text("label")) if "label" in sheet.cells and "accept" not in sheet.cells else set()

    def answers(question: str) -> Iterator[Response]:
        for line, name in enumerate(cells_of(sheet, "_annotator_id", "_session_id")):
            if question == "spans":
                yield Response(line, name, nested(spans[line]) or [], _STATUS.get(decisions[line], SKIPPED))
            elif len(names) == 1 and decisions[line] == "reject":  # a question of yes or no
                yield Response(line, name, f"not {cell_text(shown[line])}")
            else:
                yield Response(line, name, shown[line], _STATUS.get(decisions[line], SKIPPED))

    bookkeeping = [name for name in sheet.cells if name.startswith(("_", "config.")) or name in _ITS_OWN]
    questions = dict.fromkeys(("label", "accept", *["answer"] * (len(names) == 1)), "label")
    example = next((name for name in ("_input_hash", "id", "meta.id") if name in sheet.cells), None)
    return Export(
        "Prodigy", questions if any(shown) else {}, answers, bookkeeping, ("id", "meta.id"), example,
        span_questions={"spans": "spans"} if "spans" in sheet.cells else {}, asks_singly=len(names) > 1,
        relabel=_relabel,
    )  # fmt: skip
