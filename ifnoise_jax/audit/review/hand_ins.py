"""Answers as they come back in a sheet."""

import collections
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...errors import InputError
from ..data.contents import cell_digests
from ..files.respelling import recovered
from ..files.sheets import Sheet, folded, listed
from ..files.voting import UNNAMED
from ..inputs.options import FileOptions
from ..store.state import State
from .answer_sheets import (
    DECISION_CODE,
    QUESTION,
    ROUND_CODE,
    TASK_ID,
    decision_code,
    shown_cells,
)
from .answers import CANNOT_TELL, JUNK, Answers
from .ledger import Ledger, named_class, reviewer_name
from .log import Entry, key_of
from .reviews import Reviews

_NEW_CLASS = re.compile(r"new\s*:\s*(\S.*)", re.IGNORECASE)
_JUNK = "junk"
_SKIPPED_AT_THE_END = (
    3  # and twice the longest gap above: fewer blanks were skipped, and more were not reached
)


class _Question(NamedTuple):
    shown: Entry
    fields: dict[str, Any]  # of its answer's entry
    place: int = -1  # in its round


def _rows_by_id(sheet: Sheet, state: State, is_exact: bool) -> list[int]:
    """For lines that no question's code ties to a row. Whatever else they show must be that row's."""
    ids = [name.strip() for name in sheet.text("id")]
    exact = np.array([state.row_of.get(name, -1) for name in ids])
    rows = recovered(ids, exact, state.keys, is_exact, f"ids of {sheet.path}").tolist()
    if unknown := [name for name, row in zip(ids, rows, strict=True) if row < 0]:
        cause = " (a spreadsheet has rounded them)" * any(re.search(r"\dE\+\d", name) for name in unknown)
        raise InputError(
            f"{sheet.path} has ids that the run lacks{cause}: {listed(unknown)}; nothing was changed"
        )
    agreeing = [
        cell_digests(sheet.text(name)) == cell_digests(cells)
        for name, cells in shown_cells(state, rows).items()
        if sheet.find(name)
    ]
    if agreeing and (is_other := np.mean(agreeing, 0) < 0.5).any():
        raise InputError(
            f"in {sheet.path}, the line with the id {ids[is_other.argmax()]!r} does not show that row of the "
            "run; is it a sheet of another table? Nothing was changed"
        )
    return rows


def _by_id(sheet: Sheet, reviews: Reviews, before: Answers, is_exact: bool) -> list[_Question]:
    """They are a round's questions if nearly all are in it, and from its top.

    Else the user has picked them.
    """
    rows = _rows_by_id(sheet, before.state, is_exact)
    for asked in reversed(before.rounds):
        is_new = before.is_open(asked) & ~(
            asked.drawn.is_repeat & any(row not in asked.drawn.rows for row in rows)
        )
        places = {
            row: place for place, row in enumerate(asked.drawn.rows.tolist()) if is_new[place] and row in rows
        }
        unanswered = {row for row in rows if row not in before.by_row}
        if (
            places
            and len(places) >= 0.9 * len(unanswered)
            and 2 * len(places) > is_new[: max(places.values())].sum()
        ):
            break
    else:
        places = {}
    return [
        _Question(reviews.ledger.shown(row), {"asked_in": asked.key}, places[row])
        if row in places
        else _Question(reviews.ledger.shown(row), {"by_hand": True})
        for row in rows
    ]


def _by_code(
    code: str, sheet: Sheet, entries: Mapping[str, Entry], before: Answers, ledger: Ledger
) -> _Question:
    if (match := ROUND_CODE.fullmatch(code)) and "round" in entries.get(match[1], ()):
        questions = entries[match[1]]["round"]["questions"]
        if 0 <= (place := int(match[2]) - 1) < len(questions):
            return _Question(
                questions[place], {"asked_in": match[1], "sheets": max(int(match[3] or 1), 1)}, place
            )
    if match := DECISION_CODE.fullmatch(code):
        row = next((each.row for each in before if each.key == match[1]), None)
        if row is not None:
            disputed = before.in_dispute(row)
            is_current = disputed and decision_code(before, row) == code
            return _Question(
                ledger.shown(row),
                {"by_hand": True, "decides": code, "settles": [each.key for each in disputed if is_current]},
            )
        if "answer" in entries.get(match[1], ()):
            return _Question(
                {name: entries[match[1]][name] for name in ("id", "given_label", "contents")},
                {"by_hand": True, "decides": code},
            )
    raise InputError(
        f"{sheet.path} is a sheet of another run: this one never asked the question {code[:40]!r}. To carry "
        "that run's questions over, train with --reviews. Nothing was changed"
    )


def _answers_in_export(sheet: Sheet, state: State) -> Sheet:
    """A line for each annotation. Label Studio's short forms put its own number in `id`."""
    asked = ["true_label"] * ("true_label" in sheet.export.questions or bool(sheet.find("true_label")))
    votes = state.task.answers_in_export(sheet, asked)
    lines = sheet.take(votes.row)
    people = [name if name != UNNAMED and name != "true_label" else "" for name in votes.annotator]
    lines.cells |= {"id": lines.text(TASK_ID if sheet.find(TASK_ID) else "id"), "true_label": votes.label}
    lines.cells.setdefault("reviewer", people)
    return lines


def answered_lines(source: Any, options: FileOptions, state: State) -> Sheet:
    """`source` is a file, a data frame, or a mapping from id to true label."""
    if isinstance(source, Mapping | pd.Series):
        source = pd.DataFrame(list(source.items()), columns=["id", "true_label"], dtype=object)
    sheet = options.open(source, ("id", "true_label"))
    sheet = _answers_in_export(sheet, state) if sheet.export else sheet
    return sheet.take([line for line, cell in enumerate(sheet.text("true_label")) if cell.strip()])


def _labels(
    sheet: Sheet, questions: Sequence[Entry], ledger: Ledger, is_exact: bool
) -> list[tuple[int, str]]:
    """Each line's label, and the name of a class that the run lacks."""
    task = ledger.state.task
    cells = [cell.strip() for cell in sheet.text("true_label")]
    special: dict[int, tuple[int, str]] = {}
    for line, cell in enumerate(cells):
        match = _NEW_CLASS.fullmatch(cell) if "new classes" in task.offers else None
        if (match or folded(cell) == _JUNK) and task.parse(cell) is None:
            special[line] = named_class(ledger, match[1]) if match else (JUNK, "")
    lines = [line for line in range(len(cells)) if line not in special]
    asked = [questions[line] for line in lines]
    numbers = task.read_answers(
        sheet.take(lines), ledger.rows_of(asked), [each["id"] for each in asked], is_exact
    )
    found = special | {
        line: (number if number >= 0 else CANNOT_TELL, "")
        for line, number in zip(lines, numbers, strict=True)
    }
    return [found[line] for line in range(len(cells))]


def blanks_shown(is_answered: np.ndarray, is_blank: np.ndarray) -> np.ndarray:
    """Down one sheet, the blanks that were seen: those above its last answer, and a few below it."""
    is_above = np.arange(len(is_blank)) < np.flatnonzero(is_answered).max(initial=0)
    runs = [len([*run]) for blank, run in itertools.groupby(is_blank[is_above]) if blank]
    below = np.sum(~is_above & ~is_answered)
    return is_blank & (
        is_above | (below <= min(_SKIPPED_AT_THE_END + 2 * max(runs, default=0), is_answered.sum()))
    )


def _passed_over(asked: Sequence[_Question], before: Answers, ledger: Ledger) -> Iterator[Entry]:
    rounds = {each.key: each for each in before.rounds}
    answered = collections.defaultdict(list)
    for each in (each for each in asked if each.place >= 0):
        count = each.fields.get("sheets", 1)
        answered[each.fields["asked_in"], count, each.place % count].append(each.place)
    for (key, count, first), places in answered.items():
        is_open = before.is_open(rounds[key])
        dealt = np.arange(first, len(is_open), count)
        is_answered = np.isin(dealt, places)
        if blanks := dealt[blanks_shown(is_answered, is_open[dealt] & ~is_answered)].tolist():
            yield ledger.passed_over(key, blanks)


def _as_news(entry: Entry, earlier: Sequence[Entry], held: set[str], is_signed: bool) -> Entry | None:
    """`earlier` are the log's answers on that row. A reviewer's second word on a question replaces their
    first.

    None where it says nothing new. A sheet that nobody signed is the work of whoever handed it in before.
    """

    def says(other: Entry) -> bool:
        return (other["answer"], other["true_label"]) == (entry["answer"], entry["true_label"])

    if entry["asked_in"]:
        earlier = [each for each in earlier if each["asked_in"] == entry["asked_in"]]
    elif entry.get("decides"):
        earlier = [
            each
            for each in earlier
            if each.get("decides", entry["decides"]) == entry["decides"] and each["by_hand"]
        ]
    from_here = [each for each in earlier if each.get("sheet", entry["sheet"]) == entry["sheet"]]
    if not is_signed and from_here and (says(from_here[-1]) or Path(entry["sheet"]).is_absolute()):
        entry = entry | {"reviewer": from_here[-1]["reviewer"]}
    from_here = [each for each in from_here if each["reviewer"] == entry["reviewer"]]
    own = [each for each in earlier if each["reviewer"] == entry["reviewer"] and each["key"] in held]
    if entry["settles"]:
        return entry
    if (from_here and says(from_here[-1])) or (own and all(map(says, own))):
        return None
    settles = [key for each in own for key in each["settles"]]
    inherited = {name: own[0][name] for name in ("asked_in", "by_hand")} if own else {}
    return entry | inherited | {"replaces": [each["key"] for each in own], "settles": settles}


def new_entries(sheet: Sheet, source: Any, reviews: Reviews, reviewer: str | None) -> list[Entry]:
    """Those that the log lacks. Only a `source` that is a file can have been through a spreadsheet."""
    entries = {entry["key"]: entry for entry in reviews.entries()}
    before = reviews.read(list(entries.values()))
    ledger = reviews.ledger
    is_exact = not isinstance(source, Path)
    cells, people = (
        [*map(str.strip, sheet.text(name) if sheet.find(name) else [""] * len(sheet))]
        for name in (QUESTION, "reviewer")
    )
    codes = [code.lower() if re.match(r"(r\d+|decide)-", code.lower()) else "" for code in cells]
    uncoded = [line for line, code in enumerate(codes) if not code]
    by_id = iter(_by_id(sheet.take(uncoded), reviews, before, is_exact) if uncoded else ())
    asked = [_by_code(code, sheet, entries, before, ledger) if code else next(by_id) for code in codes]
    labels = _labels(sheet, [each.shown for each in asked], ledger, is_exact)

    def row_key(entry: Entry) -> str:
        return key_of([entry["id"], entry["contents"]])

    typed: dict[tuple[str, ...], tuple[Entry, bool]] = {}
    origin = "Python" if is_exact else str(source.resolve())
    for each, (label, new_class), person in zip(asked, labels, people, strict=True):
        entry = ledger.answer(
            each.shown, label, reviewer_name(person or reviewer), new_class, sheet=origin, **each.fields
        )
        first, _ = typed.setdefault(
            (row_key(entry), entry["reviewer"], entry["asked_in"]), (entry, bool(person or reviewer))
        )
        if (first["answer"], first["true_label"]) != (entry["answer"], entry["true_label"]):
            raise InputError(
                f"{sheet.path} gives two different answers for {entry['id']!r}; nothing was changed"
            )
    rows = ledger.rows_by_key([*entries.values(), *(entry for entry, _ in typed.values())])

    def about(entry: Entry) -> int | str:
        return row if (row := int(rows[entry["key"]][0])) >= 0 else row_key(entry)

    earlier = collections.defaultdict(list)
    for entry in (entry for entry in entries.values() if entry.get("answer", "undone") != "undone"):
        earlier[about(entry)].append(entry)
    held = {each.key for each in before}
    news = (_as_news(entry, earlier[about(entry)], held, is_signed) for entry, is_signed in typed.values())
    return [*filter(None, news), *_passed_over(asked, before, ledger)]
