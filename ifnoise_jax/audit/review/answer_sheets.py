"""Questions as a spreadsheet shows them."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...errors import InputError
from ..files.sheets import folded
from ..store.state import State
from ..tasks.records import Columns
from .answers import DISPUTED, Answers
from .log import Entry, key_of

QUESTION = "question"  # no spreadsheet takes its codes for numbers or dates
TASK_ID = "ifnoise_id"
ROUND_CODE = re.compile(r"r\d+-(\w+)-(\d+)(?:-of(\d+))?")
DECISION_CODE = re.compile(r"decide-(\w+)-\w+")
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


def decision_code(answers: Answers, row: int) -> str:
    keys = [each.key for each in answers.in_dispute(row)]
    return f"decide-{keys[0]}-{key_of(keys)[:4]}"


def conflict_sheet(answers: Answers) -> Columns:
    state = answers.state
    rows = np.flatnonzero(answers.true_label == DISPUTED).tolist()
    said = [
        "; ".join(
            f"{answers.in_words(each)} ({', '.join(filter(None, (each.reviewer, each.time))) or 'earlier'})"
            for each in answers.in_dispute(row)
        )
        for row in rows
    ]
    return _sheet(state, rows, [decision_code(answers, row) for row in rows], answers=said)
