"""Whose votes a table holds, on which examples, and which cells are no vote at all."""

from collections.abc import Collection, Sequence

import numpy as np

from ...errors import InputError
from ..files.sheets import OwnVotes, Sheet, folded
from ..files.tools.catalogue import exported_votes, question_asked
from ..files.voting import UNNAMED, id_key, votes_of_lines


def examples_of(sheet: Sheet, id_column: str | None, annotator: str | None) -> np.ndarray:
    """Each line's example, in order of first appearance. A line without an id stands alone."""
    shared = sheet.export and sheet.export.example_column
    names = [id_column] if id_column else [name for name in (shared, sheet.id_column) if name]
    if not (names and (shared or annotator)):
        return np.arange(len(sheet))
    keys = zip(*([*map(id_key, sheet.text(name))] for name in names), strict=True)
    numbers: dict[object, int] = {}
    return np.array(
        [numbers.setdefault(key if any(key) else line, len(numbers)) for line, key in enumerate(keys)]
    )


def first_lines(sheet: Sheet, row_of_line: np.ndarray) -> Sheet:
    first = np.unique(row_of_line, return_index=True)[1]
    return sheet if len(first) == len(sheet) else sheet.take(first)


def _require_labels(sheet: Sheet, labels: Sequence[str]) -> None:
    if not labels:
        names = ", ".join(list(sheet.cells)[:30])
        advice = "; for chosen and rejected answers, add --task pairs" * bool(
            sheet.find("chosen") and sheet.find("rejected")
        )
        raise InputError(f"say which column holds the labels with --label; {sheet.path} has {names}{advice}")


def _signed(found: OwnVotes, sheet: Sheet, annotator: str | None) -> OwnVotes:
    if annotator is None:
        return found
    voters = sheet.text(annotator)
    return found._replace(annotator=[voters[line].strip() or UNNAMED for line in found.row])


def votes_in(
    sheet: Sheet, labels: Sequence[str], annotator: str | None, notes: list[str]
) -> tuple[OwnVotes, Collection[int]]:
    """The votes by line, and the lines that a labelling tool has marked as verified."""
    verified: Collection[int] = ()
    if (question := question_asked(sheet, labels)) is not None:
        found, verified = exported_votes(sheet, question, notes)
    else:
        _require_labels(sheet, labels)
        found = votes_of_lines(sheet, labels, notes)
    return _signed(found, sheet, annotator), verified


def cells_in(
    sheet: Sheet, labels: Sequence[str], annotator: str | None, notes: list[str], spans: bool = False
) -> tuple[OwnVotes, Sequence[int]]:
    """As `votes_in`, but with each label as its cell holds it. An empty one may be an answer."""
    verified: Collection[int] = ()
    if (question := question_asked(sheet, labels, spans)) is not None:
        found, verified = exported_votes(sheet, question, notes, as_text=False)
    else:
        _require_labels(sheet, labels)
        names = map(sheet.require, labels)
        found = OwnVotes.of(
            [(line, name, cell) for name in names for line, cell in enumerate(sheet.cells[name])]
        )
    return _signed(found, sheet, annotator), sorted(verified)


def means_cannot_tell(answer: str) -> bool:
    return folded(answer) in ("?", "cannot tell", "can't tell", "unsure")
