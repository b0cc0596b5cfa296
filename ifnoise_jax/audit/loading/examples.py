"""A table's examples, and the votes on them, before any column is encoded."""

import dataclasses
from typing import NamedTuple

import numpy as np

from ...errors import InputError
from ..files.added_columns import from_an_earlier_run, from_an_export
from ..files.several_files import BATCH_COLUMN
from ..files.sheets import OwnVotes, Sheet, listed, row_numbers
from ..files.tools.catalogue import question_asked
from ..files.voting import on_rows
from ..inputs.labels import examples_of
from ..inputs.mistaken_flags import repeated_ids, varying_columns
from ..inputs.options import DataOptions, Source
from ..inputs.table_features import Settled
from ..tasks.catalogue import task_named
from ..tasks.records import VoteSource, Voting
from .verified import verified_rows, with_verified_votes


class LabelledRows(NamedTuple):
    reading: DataOptions  # with what the file itself settles
    whole: Sheet  # as in the file
    row_of_line: np.ndarray  # several lines are one row where each is a vote
    rows: Sheet
    roles: dict[str, str]  # of the columns that are no features
    ids: list[str]
    id_column: str | None
    voting: Voting
    verified: np.ndarray
    notes: list[str]


def _roles(sheet: Sheet, reading: DataOptions) -> dict[str, str]:
    """By the header's own spelling. A column that another file holds may be absent."""
    elsewhere = {reading.truth if reading.test is not None else None}
    if reading.votes is not None or sheet.export:
        elsewhere |= {*reading.label, reading.annotator}
    roles = {
        sheet.require(name): role
        for name, role in reading.roles().items()
        if name not in elsewhere or sheet.find(name)
    }
    if reading.votes is not None:
        roles |= {
            name: "left out: the votes are the labels" for name, role in roles.items() if role == "label"
        }
    earlier = dict.fromkeys(from_an_earlier_run(sheet.cells).values(), "left out: from an earlier run")
    earlier |= dict.fromkeys(from_an_export(sheet, reading.label), "left out: from an earlier export")
    earlier |= dict.fromkeys(sheet.index_columns, "left out: the index that pandas saved")
    if BATCH_COLUMN in sheet.cells:
        earlier[BATCH_COLUMN] = "each row's file"
    if sheet.export:
        spans = task_named(reading.task).asks_for_spans
        question = question_asked(sheet, reading.label, spans) if reading.votes is None else None
        earlier |= dict.fromkeys(sheet.export.bookkeeping, f"left out: {sheet.export.tool}'s bookkeeping")
        questions = {**sheet.export.questions, **sheet.export.span_questions}
        earlier |= {name: "label" for name, asked in questions.items() if asked == question}
    return earlier | roles


def _votes_file(reading: DataOptions, notes: list[str]) -> Sheet:
    if reading.id is None:
        raise InputError("--votes needs --id, the column by which its lines name the data's rows")
    wanted = [name for name in (*reading.label, reading.annotator, reading.id) if name]
    options = dataclasses.replace(reading, header_line=None, sheet=None, part=None)
    sheet = options.open(reading.votes, wanted)
    notes += sheet.notes
    return sheet


def _voting(
    whole: Sheet,
    rows: Sheet,
    row_of_line: np.ndarray,
    reading: DataOptions,
    settled: Settled,
    notes: list[str],
) -> tuple[Voting, np.ndarray]:
    """The votes on `rows`, and the rows that --verified or a labelling tool marks."""
    sheet = whole if reading.votes is None else _votes_file(reading, notes)
    labels = reading.label
    # Where each line is a vote, the marked lines say which of a row's votes was verified.
    is_marked = np.zeros(len(whole), bool)
    if reading.verified:
        is_marked = verified_rows(whole.text(reading.verified), reading.verified)
    verified = np.bincount(row_of_line, is_marked, len(rows)) > 0
    is_overruled = verified[row_of_line] & ~is_marked

    def on_examples(found: OwnVotes, notes: list[str] = notes) -> OwnVotes:
        if sheet is whole or reading.id is None:
            found = (
                OwnVotes.of([vote for vote in zip(*found, strict=True) if not is_overruled[vote[0]]])
                if is_overruled.any()
                else found
            )
            return found._replace(row=row_of_line[found.row].tolist())
        return on_rows(found, sheet.text(reading.id), rows.text(reading.id), str(sheet.path), notes)

    where = f"{listed(labels)} in {sheet.path}" if labels and not sheet.label_column else str(sheet.path)
    source = VoteSource(
        sheet,
        rows,
        labels,
        reading.annotator,
        reading,
        on_examples,
        where,
        settled.classes,
        notes,
        settled.spelling,
    )
    voting = task_named(reading.task).read_votes(source)
    lines = voting.verified_lines
    trusted = on_examples(OwnVotes.of([(line, "", "") for line in lines]), []).row if lines else []
    return voting, verified | np.isin(np.arange(len(rows)), trusted)


def read_examples(source: Source, reading: DataOptions, settled: Settled) -> LabelledRows:
    """The classes, tags or types that are `settled` keep their numbers."""
    elsewhere = () if reading.votes is None else (*reading.label, reading.annotator)
    task = task_named(reading.task)
    if reading.rename and "new classes" not in task.offers:
        raise InputError(f"--rename is for classes, and not for --task {task.name}")
    whole = task.open(reading, source, [name for name in reading.roles() if name not in elsewhere])
    if whole.label_column and reading.votes is None:
        if reading.roles() and not settled.classes:
            raise InputError(
                "a folder's labels are its subfolders' names; for columns, use a table of image paths"
            )
        reading = dataclasses.replace(reading, label=[whole.label_column], id=None, annotator=None)
    elif whole.label_column:
        del whole.cells[whole.label_column]
    if not reading.label and reading.votes is None:
        reading = dataclasses.replace(reading, label=task.usual_label(whole, reading.roles()))
    row_of_line = examples_of(whole, reading.id, reading.annotator if reading.votes is None else None)
    if whole.id_column and whole.id_column not in map(whole.find, reading.roles()):
        reading = dataclasses.replace(reading, id=reading.id or whole.id_column)
    roles = _roles(whole, reading)
    notes = list(whole.notes)
    id_column = reading.id and whole.require(reading.id)
    rows = whole
    others = [name for name in whole.cells if name not in roles]
    if row_of_line.max() + 1 < len(whole):
        first = np.unique(row_of_line, return_index=True)[1]
        rows = whole.take(first)
        varying = varying_columns(whole, first[row_of_line], others)
        roles |= dict.fromkeys(varying, "left out: differs between the votes of one id")
    ids = [name.strip() for name in rows.text(id_column)] if id_column else row_numbers(len(rows))
    voting, verified = _voting(whole, rows, row_of_line, reading, settled, notes)
    if rows is whole and not (reading.group or reading.by or whole.export or BATCH_COLUMN in whole.cells):
        notes += repeated_ids(whole, ids, others)
    if reading.verified:
        voting = with_verified_votes(voting, verified, ids, reading.verified_by)
    return LabelledRows(reading, whole, row_of_line, rows, roles, ids, id_column, voting, verified, notes)
