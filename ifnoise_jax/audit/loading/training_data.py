"""A user's own data, read for training: features, votes, ids, and a line on how each column was read."""

import dataclasses
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...errors import InputError
from ...rows.arrays import check_inputs
from ...rows.features import Features
from ..files.formats.npz import is_arrays, read_arrays
from ..files.sheets import folded, listed, row_numbers
from ..files.voting import votes_of_columns
from ..inputs.grouping import NO_GROUPS, numbered_groups
from ..inputs.options import DataOptions, Source
from ..inputs.table_features import FeatureSource, Settled, Table
from ..tasks.catalogue import task_named
from ..tasks.classes.reading import class_votes
from ..tasks.classes.task import ClassTask
from ..tasks.records import VoteSource, Voting
from .examples import LabelledRows, read_examples
from .verified import verified_rows, with_verified_votes


class OwnData(NamedTuple):
    features: Features
    readable: np.ndarray  # false in a row whose image cannot be read
    voting: Voting
    ids: list[str]
    columns: dict[str, str]  # how each was read
    notes: list[str]
    verified: np.ndarray
    truth: Any = None  # as the task has read it
    groups: np.ndarray | None = None
    table: Table | None = None
    id_column: str | None = None
    features_name: str | None = None  # of an npz file's array


def _truth(examples: LabelledRows) -> Any:
    reading = examples.reading
    rows = examples.rows
    task = examples.voting.task
    if not (reading.truth and rows.find(reading.truth)):
        return None
    plain = dataclasses.replace(rows, export=None)
    source = VoteSource.to_score(plain, rows, [reading.truth], reading, np.arange(len(rows)), task.types)
    return task.read_truth(source._replace(is_of_the_data=True))


def _from_table(examples: LabelledRows, settled: Settled, finds_groups: bool) -> OwnData:
    voting = examples.voting
    source = FeatureSource(
        examples.rows,
        examples.reading,
        examples.roles,
        examples.ids,
        examples.id_column,
        settled,
        finds_groups,
        examples.notes,
    )
    encoded = voting.task.encode(source, voting.votes)
    read_as = examples.roles | {encoder.column: encoder.note for encoder in encoded.preprocessing.encoders}
    return OwnData(
        features=encoded.features,
        readable=encoded.readable & ~np.isin(np.arange(len(examples.ids)), voting.unjudged),
        voting=voting,
        ids=examples.ids,
        columns={
            name: read_as.get(name, "left out: the run did not use it") for name in examples.whole.cells
        },
        notes=list(dict.fromkeys(examples.notes)),
        verified=examples.verified,
        truth=_truth(examples),
        groups=encoded.groups,
        table=Table(
            examples.whole,
            examples.row_of_line,
            encoded.rows,
            encoded.preprocessing,
            encoded.described_by,
            encoded.widths,
        ),
        id_column=examples.id_column,
    )


def _from_arrays(path: Path, reading: DataOptions, settled: Settled) -> OwnData:
    if reading.annotator or reading.votes is not None:
        raise InputError(
            "--annotator and --votes are for tables; in an npz file, give each annotator a column"
        )
    if "arrays" not in task_named(reading.task).offers:
        raise InputError(
            f"--task {reading.task} reads tables, and no npz file; pass a data frame to audit_labels"
        )
    whole = read_arrays(path)
    arrays = whole.part(test=False)
    roles = reading.roles()
    if not reading.label:
        raise InputError(
            f"say which array holds the labels with --label; {path} has {', '.join(whole.named)}"
        )
    for name in roles:
        whole.require(name)
    features_name = arrays.features_name(roles, len(np.atleast_1d(arrays.require(reading.label[0]))))
    inputs = check_inputs(arrays.named[features_name])

    def column(name: str) -> list[str]:
        return arrays.text_columns(name, len(inputs))[0]

    notes: list[str] = []
    labels = {
        name if len(columns) == 1 else f"{name} {number + 1}": cells
        for name in reading.label
        for columns in [arrays.text_columns(name, len(inputs), notes)]
        for number, cells in enumerate(columns)
    }
    where = f"{listed(reading.label)} in {path}"
    numbered = class_votes(
        votes_of_columns(labels, notes), len(inputs), where, reading, notes, (), settled.classes
    )
    read_as = dict.fromkeys(whole.part(test=True).named, "for the test set")
    read_as |= {**roles, features_name: f"features of shape {inputs.shape[1:]}"}
    ids = column(reading.id) if reading.id else row_numbers(len(inputs))
    verified = verified_rows(
        column(reading.verified) if reading.verified else [""] * len(inputs), reading.verified
    )
    return OwnData(
        Features(inputs),
        np.ones(len(inputs), bool),
        with_verified_votes(ClassTask.of_votes(numbered), verified, ids, reading.verified_by),
        ids,
        {name: read_as.get(name, "left out") for name in whole.named},
        notes,
        verified,
        numbered.classes.indices(column(reading.truth)) if reading.truth else None,
        numbered_groups(column(reading.group), f"--group {reading.group}") if reading.group else None,
        id_column=reading.id,
        features_name=features_name,
    )


def read_own(source: Source, reading: DataOptions, settled: Settled | None = None) -> OwnData:
    finds_groups = reading.group is None and settled is None
    settled = settled or Settled()
    if folded(reading.group or "") == NO_GROUPS:
        reading = dataclasses.replace(reading, group=None)
    if isinstance(source, Path) and is_arrays(source):
        return _from_arrays(source, reading, settled)
    examples = read_examples(source, reading, settled)
    return _from_table(examples, settled, finds_groups)
