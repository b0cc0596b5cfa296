"""From a run's rows to the log's entries, and back. Entries outlive the run that they were made for."""

import contextlib
import datetime
import getpass
import secrets
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...rows.arrays import digest
from ...rows.labels import BLANK
from ..estimation.rounds import Round
from ..store.state import State
from .answers import CANNOT_TELL, JUNK, NEW_CLASS, UNANSWERED
from .log import Entry, key_of
from .order_entries import FoundOrder, found_order

GONE = -1  # in place of a row
AMBIGUOUS = -2
_KINDS = {CANNOT_TELL: "cannot tell", UNANSWERED: "undone", JUNK: "junk"}


def reviewer_name(given: str | None) -> str:
    """By default, the name under which the user is logged in."""
    with contextlib.suppress(KeyError, OSError):
        return (given or "").strip() or getpass.getuser()
    return "reviewer"


class Ledger:
    def __init__(self, state: State) -> None:
        self.state = state
        self.codebook = state.codebook
        self._rows: dict[str, np.ndarray] = {}
        self._orders: dict[tuple[str, str], FoundOrder] = {}

    def _among_equals(self, rows: list[int], shown: Entry) -> int:
        """Rows with the same contents are told apart by their label, and then by their id."""
        state = self.state
        labels = self.codebook.indices(
            [shown["given_label"] or "", shown.get("true_label") or shown["given_label"] or ""]
        )
        alike = rows if len(rows) == 1 else [row for row in rows if state.given[row] in labels]
        alike = alike if len(alike) == 1 else [row for row in alike if state.keys[row] == shown["id"]]
        return GONE if not rows else alike[0] if len(alike) == 1 else AMBIGUOUS

    def rows_of(self, shown: Sequence[Entry]) -> np.ndarray:
        found = self.state.contents.rows_with([each["contents"] for each in shown])
        readable = ([row for row in rows if self.state.readable[row]] for rows in found)
        return np.array([*map(self._among_equals, readable, shown)], int)

    def shown(self, row: int) -> Entry:
        """What an answer or a question is about."""
        state = self.state
        given = self.state.given[row]
        label = None if given == BLANK else state.codebook.names[given]
        return {"id": state.keys[row], "given_label": label, "contents": state.contents.of_row(row)}

    def answer(self, shown: Entry, label: int, reviewer: str, new_class: str = "", **more: Any) -> Entry:
        """`label` is UNANSWERED for an entry that only `replaces` others."""
        return {
            "key": secrets.token_hex(6),
            "answer": _KINDS.get(label, "label"),
            "true_label": self.codebook.names[label] if label >= 0 else new_class or None,
            **({"is_new": True} if label == NEW_CLASS else {}),
            "reviewer": reviewer,
            "time": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
            "types": key_of(list(self.state.task.types)),
            **{"asked_in": None, "by_hand": False, "replaces": [], "settles": []},
            **more,
            **shown,
        }

    def label_in(self, entry: Entry, number: int) -> int | None:
        """What an answer says, from the `number` of its `true_label`. None if the run has no such label."""
        if entry["answer"] != "label":
            return next(label for label, kind in _KINDS.items() if kind == entry["answer"])
        return number if number >= 0 else NEW_CLASS if entry.get("is_new") else None

    def round(self, drawn: Round, number: int) -> Entry:
        fields = {
            "questions": [*map(self.shown, drawn.rows.tolist())],
            "orders": drawn.orders,
            "is_repeat": drawn.is_repeat.tolist(),
        }
        return {
            "key": key_of([fields, number]),
            "round": fields,
            "number": number,
            "types": list(self.state.task.types),
        }

    def passed_over(self, round_key: str, places: Sequence[int]) -> Entry:
        """Questions that were shown, and got no answer."""
        return {"key": key_of([round_key, places]), "shown": list(places), "asked_in": round_key}

    def rows_by_key(self, entries: Sequence[Entry]) -> dict[str, np.ndarray]:
        """Of answers and rounds. The page reads the log after each answer, so each entry is matched once."""
        new = [
            entry
            for entry in entries
            if entry["key"] not in self._rows and entry.keys() & {"answer", "round"}
        ]
        parts = [entry["round"]["questions"] if "round" in entry else [entry] for entry in new]
        rows = np.split(
            self.rows_of([each for part in parts for each in part]), np.cumsum([*map(len, parts)])
        )
        self._rows |= {entry["key"]: own for entry, own in zip(new, rows, strict=False)}
        return self._rows

    def orders_in(self, entries: Sequence[Entry], labels: np.ndarray) -> dict[str, FoundOrder]:
        found = {}
        is_taken = np.zeros(len(labels), bool)
        of_labels = digest(labels)
        for entry in (entry for entry in entries if "order" in entry):
            if (key := (entry["key"], of_labels)) not in self._orders:
                self._orders[key] = found_order(entry, self.state, labels, is_taken)
            found[entry["key"]] = self._orders[key]
            if order := self._orders[key].order:
                is_taken[order.rows] = True
        return found


def named_class(ledger: Ledger, name: str) -> tuple[int, str]:
    """What "new: NAME" says. The run may have the class after all."""
    number = int(ledger.codebook.indices([name])[0])
    return (number, "") if number >= 0 else (NEW_CLASS, name.strip())
