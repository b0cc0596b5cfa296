"""Votes that name any number of tags: joined in a cell, as a list, or as a column for each tag."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from ....errors import InputError
from ....rows.labels import BLANK
from ...data.labelled import require_affordable
from ...files.class_names import Classes, find_types
from ...files.sheets import OwnVotes, Sheet, cell_text, counted, folded, listed
from ...files.tag_cells import (
    listed_tags,
    separator_in,
    split_further,
    tags_in,
    without_brackets,
)
from ...files.voting import require_votes
from ...inputs.labels import cells_in
from ...inputs.options import DataOptions
from ..records import VoteSource

MAX_TAGS = 500
JOINED, LISTS, COLUMNS, MULTI_HOT = "joined", "lists", "columns", "multi-hot"
_MARKS = dict.fromkeys(("1", "1.0", "true", "yes", "y", "x", "✓"), 1) | dict.fromkeys(
    ("0", "0.0", "false", "no", "n"), 0
)


def _marks(
    sheet: Sheet, labels: Sequence[str], no_vote: Collection[str], notes: list[str]
) -> list[dict[str, int]] | None:
    """Each line's yes or no to each tag that it answers. None unless the columns hold only marks."""
    if not labels or not all(map(sheet.find, labels)):
        return None
    columns = {sheet.require(name): [*map(folded, sheet.text(name))] for name in labels}
    used = {cell for cells in columns.values() for cell in cells}
    used -= {*map(folded, no_vote)}
    if len(labels) > 1 and used - {*_MARKS, ""} in ({"-1"}, {"-1.0"}):
        raise InputError(
            f"{listed(labels)} hold -1 beside 0 or 1; if it stands for no answer, add --no-vote -1"
        )
    if not used <= {*_MARKS, ""}:
        return None
    marks = _MARKS if any(_MARKS.get(cell) == 0 for cell in used) else _MARKS | {"": 0}
    notes.append(
        f"Read {listed(list(columns))} as a column for each tag."
        + (" A blank cell means no." if "" in marks else " A blank cell is no answer.") * ("" in used)
    )
    lines = zip(*columns.values(), strict=True)
    return [
        {name: marks[cell] for name, cell in zip(columns, line, strict=True) if cell in marks}
        for line in lines
    ]


def _multi_hot(cells: Sequence[Any]) -> list[dict[str, int]] | None:
    """None unless every list has one length, and holds just 0 and 1, with some repeated."""
    lists = [[*map(cell_text, listed_tags(cell) or ())] for cell in cells]
    is_repeated = any(len(set(own)) < len(own) for own in lists)
    if (
        len({*map(len, lists)} - {0}) != 1
        or not is_repeated
        or not {folded(each) for own in lists for each in own} <= {"0", "1", "true", "false"}
    ):
        return None
    return [{str(place): _MARKS[folded(each)] for place, each in enumerate(own)} for own in lists]


def tag_answers(
    sheet: Sheet,
    labels: Sequence[str],
    annotator: str | None,
    reading: DataOptions,
    notes: list[str],
    known: Sequence[str] = (),
) -> tuple[OwnVotes, Sequence[int], dict[str, Any]]:
    """By line, with the verified lines and how the tags are spelt.

    A label is a list of tags, or where only some were asked about, a mapping from each to its yes or no.
    """
    if (marks := _marks(sheet, labels, reading.no_vote, notes)) is not None:
        found, _ = cells_in(sheet, labels[:1], annotator, [])
        pairs = zip(found.row, found.annotator if annotator else ["label"] * len(marks), marks, strict=True)
        return OwnVotes.of([vote for vote in pairs if vote[2]]), (), {"form": COLUMNS}
    found, verified = cells_in(sheet, labels, annotator, notes)
    if sheet.export and sheet.export.asks_singly:
        return found, verified, {"form": LISTS}
    found = found._replace(label=without_brackets(found.label))
    if (by_position := _multi_hot(found.label)) is not None:
        notes.append(
            f"Read {listed(labels)} as a 0 or a 1 for each tag. The tags are named by their places, from 0."
        )
        votes = zip(found.row, found.annotator, by_position, strict=True)
        return OwnVotes.of([vote for vote in votes if vote[2]]), verified, {"form": MULTI_HOT}
    are_lists = bool(sheet.export) or any(listed_tags(cell) is not None for cell in found.label)
    separator = reading.tag_separator or separator_in(found.label, known)
    no_vote = set(map(folded, reading.no_vote))
    blanks = {
        place
        for place, cell in enumerate(found.label)
        if cell is None or (isinstance(cell, str) and not cell.strip())
    }
    if blanks and not are_lists:
        notes.append(
            f"Read {counted(len(blanks), 'blank cell')} of {listed(labels)} as an answer with no tags. Mark "
            "a row that nobody labelled with some word, and name that with --no-vote."
        )
    tags = [tags_in(cell, separator) for cell in found.label]
    if odd := next(
        (
            cell
            for cell in found.label
            if any(isinstance(each, list | dict) for each in listed_tags(cell) or ())
        ),
        None,
    ):
        raise InputError(
            f"{sheet.path} has the label {str(odd)[:60]}, which is no list of tags; for spans, use --task "
            "tokens"
        )
    if not (are_lists or reading.tag_separator):
        names = {folded(name) for own in (*tags, known) for name in own}
        tags = [
            [each for name in own for each in ([name] if name in known else split_further(name, names))]
            for own in tags
        ]
    kept = [
        (line, name, own)
        for place, (line, name, own) in enumerate(zip(found.row, found.annotator, tags, strict=True))
        if not (are_lists and place in blanks) and not (len(own) == 1 and folded(own[0]) in no_vote)
    ]
    return (
        OwnVotes.of(kept),
        verified,
        {"form": LISTS} if are_lists else {"form": JOINED, "separator": separator},
    )


def tag_labels(found: OwnVotes, source: VoteSource) -> tuple[Sequence[str], OwnVotes]:
    """The tags, and each annotator's answer on each row as an array of 1, 0 and -1 for no answer."""
    require_votes(found, len(source.rows), source.where)
    typed = [name for label in found.label for name in label]
    names, merged = find_types(typed, source.where, source.known, MAX_TAGS, "tags")
    source.notes.extend(f"Merged the spellings {listed(each)} into one tag." for each in merged)
    require_affordable(max(len(source.rows), len(found.row)), 1, 2 * len(names))
    typed = sorted(set(typed))
    number = dict(zip(typed, Classes(names).indices(typed).tolist(), strict=True))

    answers: dict[tuple[int, str], np.ndarray] = {}
    for row, annotator, label in zip(*found, strict=True):
        own = answers.setdefault((row, annotator), np.full(len(names), BLANK, np.int32))
        tags = [number[name] for name in label]
        if isinstance(label, dict):
            own[tags] = list(label.values())
        else:  # one annotator's lines on a row add up, so a table may have a line for each tag
            own[:] = own.clip(0)
            own[tags] = 1
    return names, OwnVotes.of([(row, annotator, own) for (row, annotator), own in answers.items()])
