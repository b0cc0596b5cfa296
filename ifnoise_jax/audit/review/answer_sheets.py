"""Questions as a spreadsheet shows them, and the answers as they come back."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...errors import InputError
from ..data.contents import cell_digests
from ..files.respelling import recovered
from ..files.sheets import Sheet, folded, listed
from ..files.voting import UNNAMED
from ..inputs.options import FileOptions
from ..store.state import State
from ..tasks.records import Columns
from .answers import CANNOT_TELL, DISPUTED, Answers
from .ledger import key_of
from .log import Entry
from .reviews import Reviews

QUESTION = "question"  # no spreadsheet takes its codes for numbers or dates
TASK_ID = "ifnoise_id"
_ROUND_CODE = re.compile(r"r\d+-(\w+)-(\d+)(?:-of(\d+))?")
_DECISION_CODE = re.compile(r"decide-(\w+)-\w+")
_CELLS = 12
_OUR_COLUMNS = ("id", QUESTION, "answers", "reviewer", "given_label", "suggested_label", "true_label")


def shown_cells(state: State, rows: Sequence[int]) -> Columns:
    previews = state.previews
    shown = {name: [column[row] for row in rows] for name, column in list(previews.cells.items())[:_CELLS]}
    for name, pictures in previews.pictures.items():
        shown[name] = [
            str(pictures[row]) if isinstance(pictures[row], Path) else "(in the data)" for row in rows
        ]
    return {
        f"example {name}" if folded(name) in _OUR_COLUMNS else name: cells for name, cells in shown.items()
    }


def _sheet(state: State, rows: Sequence[int], codes: list[str], **last: list[str]) -> Columns:
    return {
        "id": [state.keys[row] for row in rows],
        QUESTION: codes,
        **shown_cells(state, rows),
        "given_label": state.task.sheet_cells(rows, state.given[list(rows)]),
        **last,
        "true_label": [""] * len(rows),
    }


def queue_sheet(state: State, entry: Entry, rows: np.ndarray, suggested: np.ndarray) -> Columns:
    """`entry` is the round's, in the log."""
    codes = [f"r{entry['number']}-{entry['key']}-{place + 1}" for place in range(len(rows))]
    return _sheet(
        state, rows.tolist(), codes, suggested_label=state.task.sheet_cells(rows.tolist(), suggested)
    )


def dealt(queue: Columns, count: int) -> list[Columns]:
    """Each sheet is a fair sample of its own, so they may come back in any order."""
    if not 1 <= count <= len(queue["id"]):
        raise InputError(f"the round has {len(queue['id'])} rows, so it cannot make {count} sheets")
    marked = queue | {QUESTION: [f"{code}-of{count}" for code in queue[QUESTION]]}
    return [{name: cells[number::count] for name, cells in marked.items()} for number in range(count)]


def _decision_code(answers: Answers, row: int) -> str:
    keys = [each.key for each in answers.in_dispute(row)]
    return f"decide-{keys[0]}-{key_of(keys)[:4]}"


def conflict_sheet(answers: Answers) -> Columns:
    state = answers.state
    rows = np.flatnonzero(answers.true_label == DISPUTED).tolist()
    said = [
        "; ".join(
            f"{state.codebook.shown(each.label, row)} "
            f"({', '.join(filter(None, (each.reviewer, each.time))) or 'earlier'})"
            for each in answers.in_dispute(row)
        )
        for row in rows
    ]
    return _sheet(state, rows, [_decision_code(answers, row) for row in rows], answers=said)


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


def _by_id(
    sheet: Sheet, reviews: Reviews, before: Answers, is_exact: bool
) -> list[tuple[Entry, dict[str, Any]]]:
    rows = _rows_by_id(sheet, before.state, is_exact)
    asked_in = {
        row: each.key for each in before.rounds for row in each.drawn.rows[before.is_open(each)].tolist()
    }
    # A list that holds earlier answers again has not asked anyone a second time.
    if any(row in before.by_row and row not in asked_in for row in rows):
        asked_in = {row: key for row, key in asked_in.items() if row not in before.by_row}
    return [
        (reviews.ledger.shown(row), {"asked_in": asked_in.get(row), "by_hand": row not in asked_in})
        for row in rows
    ]


def _by_code(
    code: str, sheet: Sheet, entries: Mapping[str, Entry], before: Answers
) -> tuple[Entry, dict[str, Any]]:
    if (match := _ROUND_CODE.fullmatch(code)) and "round" in entries.get(match[1], ()):
        questions = entries[match[1]]["round"]["questions"]
        if 1 <= int(match[2]) <= len(questions):
            return questions[int(match[2]) - 1], {"asked_in": match[1], "sheets": int(match[3] or 1)}
    if (match := _DECISION_CODE.fullmatch(code)) and "answer" in entries.get(match[1], ()):
        shown = {name: entries[match[1]][name] for name in ("id", "given_label", "contents")}
        row = next((each.row for each in before if each.key == match[1]), None)
        is_current = row is not None and before.in_dispute(row) and _decision_code(before, row) == code
        return shown, {
            "by_hand": True,
            "settles": [each.key for each in before.in_dispute(row or 0) if is_current],
        }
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


def new_answers(sheet: Sheet, is_exact: bool, reviews: Reviews, reviewer: str) -> list[Entry]:
    """Those that the log lacks. `is_exact` says that no spreadsheet has had the cells."""
    entries = {entry["key"]: entry for entry in reviews.entries()}
    before = reviews.read(list(entries.values()))
    ledger = reviews.ledger
    blank = [""] * len(sheet)
    cells, people = (
        map(str.strip, sheet.text(name) if sheet.find(name) else blank) for name in (QUESTION, "reviewer")
    )
    codes = [code.lower() if re.match(r"(r\d+|decide)-", code.lower()) else "" for code in cells]
    uncoded = [line for line, code in enumerate(codes) if not code]
    by_id = iter(_by_id(sheet.take(uncoded), reviews, before, is_exact) if uncoded else ())
    asked = [_by_code(code, sheet, entries, before) if code else next(by_id) for code in codes]
    questions = [shown for shown, _ in asked]
    ids = [shown["id"] for shown in questions]
    typed_labels = ledger.state.task.read_answers(sheet, ledger.rows_of(questions), ids, is_exact)
    given = [label if label >= 0 else CANNOT_TELL for label in typed_labels]
    found = [
        ledger.answer(shown, label, person or reviewer, **more)
        for (shown, more), label, person in zip(asked, given, people, strict=True)
    ]

    def said(entry: Entry, *fields: str) -> str:
        return key_of([entry[name] for name in ("contents", "reviewer", *fields)])

    typed: dict[str, Entry] = {}
    for entry in found:
        if typed.setdefault(said(entry, "id", "asked_in"), entry)["true_label"] != entry["true_label"]:
            raise InputError(
                f"{sheet.path} gives two different answers for {entry['id']!r}; nothing was changed"
            )
    logged = {
        said(entry, "id", "asked_in", "true_label")
        for entry in entries.values()
        if "answer" in entry and entry["asked_in"]
    }
    held = {(each.row, each.reviewer, each.label) for each in before}
    labels = ledger.codebook.indices([entry["true_label"] or "" for entry in typed.values()]).tolist()
    return [
        entry
        for entry, row, label in zip(
            typed.values(), ledger.rows_of(list(typed.values())).tolist(), labels, strict=True
        )
        if said(entry, "id", "asked_in", "true_label") not in logged
        and (
            entry["asked_in"]
            or entry["settles"]
            or (row, entry["reviewer"], label if label >= 0 else CANNOT_TELL) not in held
        )
    ]
