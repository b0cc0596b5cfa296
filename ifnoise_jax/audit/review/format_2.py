"""A log of format 2, whose answers knew a row by its id, as today's entries.

They are matched against the rows of the run that they were given for. The old lines stay as they are.
"""

import hashlib
import json
from collections.abc import Iterator, Sequence

import numpy as np

from .format_3 import table_digests
from .ledger import Ledger
from .log import Entry, key_of


def _example(ledger: Ledger, row: int) -> str:
    previews = ledger.state.previews
    shown = [column[row] for column in (*previews.cells.values(), *previews.pictures.values())]
    content = (
        repr(shown).encode(errors="replace") if shown else ledger.state.data.features.dense[row].tobytes()
    )
    return hashlib.sha256(content).hexdigest()[:16]


def _labels_digest(ledger: Ledger, labels: np.ndarray) -> str:
    names = [*ledger.state.class_names, ""]
    pairs = sorted(zip(ledger.state.keys, (names[label] for label in labels.tolist()), strict=True))
    return hashlib.sha256(json.dumps(pairs).encode()).hexdigest()[:16]


def _rows(ledger: Ledger, answers: Sequence[Entry]) -> Iterator[int | None]:
    """By id where that row still holds what was shown, and else by what was shown."""
    by_id = ledger.state.row_of
    by_example = dict[str, list[int]]()
    for entry in answers:
        if (row := by_id.get(entry["id"])) is not None and _example(ledger, row) == entry["example"]:
            yield row
            continue
        for other in () if by_example else range(len(by_id)):
            by_example.setdefault(_example(ledger, other), []).append(other)
        yield rows[0] if len(rows := by_example.get(entry["example"], [])) == 1 else None


def migrated(ledger: Ledger, entries: Sequence[Entry]) -> list[Entry]:
    """`entries` are those of format 2. A row's last answer held, so it replaces those before."""
    state = ledger.state
    answers = [entry for entry in entries if "answer" in entry]
    rows = list(_rows(ledger, answers))
    first_given = state.given.copy()
    labels = ledger.codebook.indices([entry["given_label"] or "" for entry in answers])
    for row, label in reversed(list(zip(rows, labels, strict=True))):
        if row is not None and label >= 0:
            first_given[row] = label
    found = []
    digest = _labels_digest(ledger, first_given)
    places = iter(rows)
    last: dict[int | str, str] = {}
    asked_in: dict[int | None, str] = {}
    for number, entry in enumerate(entries):
        key = key_of([number, entry])
        if "answer" in entry:
            row = next(places)
            same = entry["example"] if row is None else row
            kept = {name: entry[name] for name in ("answer", "true_label", "by_hand", "id", "given_label")}
            shown = {"contents": {} if row is None else state.contents.of_row(row), **kept}
            replaces = [last[same]] if same in last else []
            found.append(
                ledger.answer(
                    shown, -1, "", key=key, time=None, asked_in=asked_in.get(row), replaces=replaces
                )
            )
            last[same] = key
        elif entry["labels"] == digest:
            drawn = np.array([state.row_of[name] for name in entry["round"]["rows"]], int)
            fields = {name: each for name, each in entry["round"].items() if name != "rows"}
            fields |= {"questions": [*map(ledger.shown, drawn.tolist())], "is_repeat": [False] * len(drawn)}
            number = 1 + sum("round" in each for each in found)
            table = table_digests(state, first_given)
            found.append({"format_version": 3, "key": key, "round": fields, "number": number, "table": table})
            asked_in |= dict.fromkeys(drawn.tolist(), key)
    return found
