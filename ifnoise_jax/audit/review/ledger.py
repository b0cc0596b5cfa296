"""From a run's rows to the log's entries, and back. Entries outlive the run that they were made for."""

import contextlib
import datetime
import getpass
import hashlib
import json
import secrets
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...rows.arrays import digest
from ...rows.labels import BLANK
from ..data.contents import cell_digests
from ..estimation.sampling import Round
from ..files.class_names import class_key
from ..files.sheets import counted, listed
from ..store.state import State
from .answers import CANNOT_TELL, UNANSWERED, Answer, Answers, AskedRound
from .log import Entry

GONE, AMBIGUOUS = -1, -2  # in place of a row
_WHY_UNUSED = {
    GONE: "no row holds what was shown",
    AMBIGUOUS: "several rows hold what was shown, and nothing tells them apart",
    None: "the run has no such class or tag",
}


def reviewer_name(given: str | None) -> str:
    """By default, the name under which the user is logged in."""
    with contextlib.suppress(KeyError, OSError):
        return (given or "").strip() or getpass.getuser()
    return "reviewer"


def key_of(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:12]


class Ledger:
    def __init__(self, state: State) -> None:
        self.state = state
        self.codebook = state.codebook
        self._found: dict[str, np.ndarray] = {}
        self._models = digest(*state.compared.values()) if state.compared else None  # they shape the sample

    def shown(self, row: int) -> Entry:
        """What an answer or a question is about."""
        state = self.state
        given = self.state.given[row]
        label = None if given == BLANK else state.codebook.names[given]
        return {"id": state.keys[row], "given_label": label, "contents": state.contents.of_row(row)}

    def answer(self, shown: Entry, label: int, reviewer: str, **more: Any) -> Entry:
        """`label` is a class, CANNOT_TELL, or UNANSWERED for an entry that only `replaces` others."""
        return {
            "key": secrets.token_hex(6),
            "answer": {CANNOT_TELL: "cannot tell", UNANSWERED: "undone"}.get(label, "label"),
            "true_label": self.codebook.names[label] if label >= 0 else None,
            "reviewer": reviewer,
            "time": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
            **{"asked_in": None, "sheets": 1, "by_hand": False, "replaces": [], "settles": []},
            **more,
            **shown,
        }

    def _label_digests(self, labels: np.ndarray) -> np.ndarray:
        return cell_digests([f"class {class_key(name)}" for name in (*self.codebook.names, "")])[labels]

    def round(self, drawn: Round, first_given: np.ndarray, number: int) -> Entry:
        """With the table that it was drawn from, since a sample speaks for no other."""
        fields = {name: np.asarray(value).tolist() for name, value in drawn._asdict().items()}
        fields["questions"] = [self.shown(row) for row in fields.pop("rows")]
        table = self.state.contents.of_table(self._label_digests(first_given))
        return {
            "key": key_of([fields["questions"], table, number, *filter(None, [self._models])]),
            "round": fields,
            "number": number,
            "table": table,
            "models": self._models,
        }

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

    def _rows_by_key(self, entries: Sequence[Entry]) -> None:
        """The page reads the log after each answer, so each entry is matched once."""
        new = [entry for entry in entries if entry["key"] not in self._found]
        parts = [entry["round"]["questions"] if "round" in entry else [entry] for entry in new]
        rows = np.split(
            self.rows_of([each for part in parts for each in part]), np.cumsum([*map(len, parts)])
        )
        self._found |= {entry["key"]: own for entry, own in zip(new, rows, strict=False)}

    def _asked(
        self, entry: Entry, labels: np.ndarray, known: list[int], entries: Sequence[Entry]
    ) -> AskedRound:
        fields: dict[str, Any] = {
            name: np.array(each) if isinstance(each, list) else each
            for name, each in entry["round"].items()
            if name != "questions"
        }
        drawn = Round(
            self._found[entry["key"]].clip(-1), **fields | {"is_repeat": fields["is_repeat"].astype(bool)}
        )
        sheets = max((each["sheets"] for each in entries if each.get("asked_in") == entry["key"]), default=1)
        measures = entry.get("models") == self._models and self.state.contents.is_table(
            entry["table"], labels
        )
        return AskedRound(
            entry["key"], entry["number"], drawn, measures, np.array(known, int), max(sheets, 1)
        )

    def read(self, entries: Sequence[Entry]) -> Answers:
        entries = list({entry["key"]: entry for entry in entries}.values())
        self._rows_by_key(entries)
        replaced = {key for entry in entries for key in entry.get("replaces", ())}
        given = self.state.given
        first_given = self.state.given.copy()
        by_row: dict[int, list[Answer]] = {}
        unused: dict[int | None, list[str]] = {}
        rounds = []
        names = [entry.get(name) or "" for entry in entries for name in ("true_label", "given_label")]
        for entry, (label, label_then) in zip(
            entries, self.codebook.indices(names).reshape(-1, 2).tolist(), strict=True
        ):
            if "round" in entry:
                rounds.append((entry, list(by_row)))
            elif entry["key"] not in replaced and entry["answer"] != "undone":
                row = int(self._found[entry["key"]][0])
                label = label if entry["answer"] == "label" else CANNOT_TELL
                if row < 0 or (
                    entry["answer"] == "label" and not (label >= 0 and self.codebook.fits(label, row))
                ):
                    unused.setdefault(row if row < 0 else None, []).append(entry["id"])
                    continue
                if (
                    label == given[row] == first_given[row]
                    and label_then >= 0
                    and self.codebook.fits(label_then, row)
                ):  # the table was corrected by it
                    first_given[row] = label_then
                fields = {
                    name: entry[name] for name in ("reviewer", "time", "asked_in", "by_hand", "settles")
                }
                by_row.setdefault(row, []).append(Answer(entry["key"], row, label, **fields))
        labels = self._label_digests(first_given)
        asked = [self._asked(entry, labels, known, entries) for entry, known in rounds]
        notes = [
            f"{counted(len(ids), 'answer is', 'answers are')} kept but unused, as {_WHY_UNUSED[why]}: "
            f"{listed(ids)}."
            for why, ids in unused.items()
        ]
        stale = {each.key for each in asked if not each.measures}
        if any(each.asked_in in stale for own in by_row.values() for each in own):
            notes.append(
                "Some answers were sampled for other rows, labels or models, so they count for "
                "themselves alone."
                if self._models or any(entry.get("models") for entry, _ in rounds)
                else "The rows or their labels have changed since some rows were sampled, so those answers "
                "only teach the model."
            )
        return Answers(self.state, by_row, first_given, asked, sum(map(len, unused.values())), notes)
