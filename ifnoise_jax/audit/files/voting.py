"""Labels as users lay them out: a column an annotator, a column a class, or a line a vote."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...errors import InputError
from ...rows.labels import BLANK, Votes, is_one_hot
from .class_names import Classes, find_classes
from .sheets import OwnVotes, Sheet, cell_text, folded, listed

_MARKS = {"1": 1, "1.0": 1, "true": 1, "0": 0, "0.0": 0, "false": 0, "": 0}
UNNAMED = "(no name)"
_SHORT_LIST = re.compile(r"""\s*\[\s*(?:'([^']*)'|"([^"\\]*)"|(-?\d+))?\s*\]\s*""")


class NumberedVotes(NamedTuple):
    votes: Votes
    annotators: list[str]
    classes: Classes


def id_key(text: str) -> str:
    """Equal where two files spell an id alike, but for spaces or a spreadsheet's `.0`."""
    text = text.strip()
    return text[:-2] if text.endswith(".0") and text[:-2].isdecimal() else text


def label_text(cell: Any) -> str:
    """An empty list is a blank, and a list of one is that label: in JSON, in Parquet, or typed in a cell."""
    if isinstance(cell, list | np.ndarray):
        if len(cell) == 1 and not isinstance(cell[0], list | dict):
            return label_text(cell[0])
        return json.dumps([*map(cell_text, cell)], ensure_ascii=False) if len(cell) else ""
    match = _SHORT_LIST.fullmatch(text) if "[" in (text := cell_text(cell)) else None
    return "".join(match.groups("")) if match else text


def labels_of(sheet: Sheet, name: str) -> list[str]:
    return [label_text(cell) for cell in sheet.cells[sheet.require(name)]]


def _one_hot_labels(columns: Mapping[str, Sequence[str]]) -> list[str] | None:
    if len(columns) < 2 or any(
        not {folded(cell) for cell in set(cells)} <= _MARKS.keys() for cells in columns.values()
    ):
        return None
    marks = np.array([[_MARKS[folded(cell)] for cell in cells] for cells in columns.values()]).T
    names = list(columns)
    return [names[index] for index in marks.argmax(1)] if is_one_hot(marks) else None


def votes_of_columns(columns: Mapping[str, Sequence[str]], notes: list[str]) -> OwnVotes:
    if labels := _one_hot_labels(columns):
        notes.append(
            f"Read {listed(list(columns))} as one-hot: each row marks one of them, which is its class."
        )
        columns = {"label": labels}
    found = [
        (row, name, cell) for name, cells in columns.items() for row, cell in enumerate(cells) if cell.strip()
    ]
    return OwnVotes.of(found)


def votes_of_lines(sheet: Sheet, labels: Sequence[str], notes: list[str]) -> OwnVotes:
    """Each vote's `row` is its line's place in `sheet`."""
    return votes_of_columns({sheet.require(name): labels_of(sheet, name) for name in labels}, notes)


def on_rows(
    found: OwnVotes, vote_ids: Sequence[str], ids: Sequence[str], where: str, notes: list[str]
) -> OwnVotes:
    """Votes from another file, joined by id."""
    row_of = {id_key(name): row for row, name in enumerate(ids)}
    if len(row_of) < len(ids):
        twice = next(name for row, name in enumerate(ids) if row_of[id_key(name)] != row)
        raise InputError(
            f"the id {twice!r} names two rows, so the votes in {where} cannot be matched to them"
        )
    rows = [row_of.get(id_key(vote_ids[line]), -1) for line in found.row]
    if unknown := list(
        dict.fromkeys(vote_ids[line] for line, row in zip(found.row, rows, strict=True) if row < 0)
    ):
        if max(rows) < 0:
            raise InputError(f"no id in {where} is an id of the data, starting with {unknown[0]!r}")
        notes.append(
            f"Left out {rows.count(-1):,} votes in {where} on ids that the data lacks: {listed(unknown)}."
        )
    return OwnVotes.of(
        [vote for vote in zip(rows, found.annotator, found.label, strict=True) if vote[0] >= 0]
    )


def require_votes(found: OwnVotes, num_rows: int, where: str) -> None:
    if not found.label:
        raise InputError(
            f"{where} has 0 labels for {num_rows} rows; fill some in, or sort images into subfolders"
        )


def numbered(
    found: OwnVotes,
    num_rows: int,
    where: str,
    as_classes: bool,
    notes: list[str],
    declared: Collection[str] = (),
    known: Sequence[str] = (),
) -> NumberedVotes:
    """Annotators and votes are sorted, so that their order in the file changes nothing."""
    require_votes(found, num_rows, where)
    classes = (
        Classes(tuple(known)).extended(found.label, where)
        if known
        else find_classes(found.label, where, as_classes, declared)
    )
    for spellings in classes.merged:
        notes.append(f"Merged the spellings {listed(spellings)} into one class.")
    names = sorted(set(found.annotator))
    number = {name: index for index, name in enumerate(names)}
    row = np.array(found.row)
    annotator = np.array([number[name] for name in found.annotator])
    label = classes.indices(found.label)
    order = np.lexsort((label, annotator, row))
    votes = Votes(row[order], annotator[order], label[order], num_rows, len(names))
    votes = votes.where(votes.label != BLANK)
    if len(names) > 1 and (again := int(np.sum((np.diff(votes.row) == 0) & (np.diff(votes.annotator) == 0)))):
        notes.append(
            f"{again:,} votes are an annotator's second on a row. A repeat of the same label may count once."
        )
    return NumberedVotes(votes, names, classes)
