"""A table's rows as features, with the groups that they fall into."""

import contextlib
import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...errors import InputError
from ...rows.features import Features
from ...rows.labels import Votes
from ..encoders.interface import UNUSED, Column, Encoder
from ..encoders.kinds import KINDS
from ..encoders.preprocessing import (
    Preprocessing,
    fit_for_showing,
    fit_preprocessing,
    nothing_to_learn,
)
from ..files.sheets import Sheet
from .grouping import grouping_column, numbered_groups, stretches_of_time
from .mistaken_flags import giveaways
from .options import DataOptions


class Table(NamedTuple):
    whole: Sheet  # as in the file
    row_of_line: np.ndarray  # several lines are one row where each is a vote
    rows: Sheet
    preprocessing: Preprocessing
    described_by: list[str]  # the columns that say what an example is, used or not
    widths: Sequence[int] = ()  # of each used column, among the dense features


class Settled(NamedTuple):
    """What does not come from the data, as it does for training."""

    preprocessing: Preprocessing | None = None
    classes: Sequence[str] = ()  # they keep their numbers, and any new ones follow
    is_only_shown: bool = False  # the rows need no features
    spelling: Mapping[str, Any] = {}  # of the labels


def _holds_pictures(sheet: Sheet, name: str, reading: DataOptions) -> bool:
    """A column of image paths may be the id too: the pictures are the features, and never their names."""
    column = Column(sheet.take(range(min(len(sheet), 200))), name, reading.encoders._replace(pixels=True), [])
    with contextlib.suppress(InputError):
        return any(kind.picture and kind.fit(column) for kind in KINDS.values())
    return False


def _with_found_groups(
    rows: Sheet,
    fitted: Preprocessing,
    insisted: Collection[str],
    ignored: Sequence[str],
    given: np.ndarray,
    notes: list[str],
) -> tuple[Preprocessing, np.ndarray | None]:
    """A number that each group has its own of may be a measurement, so it stays a feature."""
    kinds = {each.column: each.kind for each in fitted.encoders if each.column not in insisted}
    names = [name for name, kind in kinds.items() if kind in ("categories", "numbers", UNUSED)]
    found = grouping_column(rows, [*names, *ignored], given)
    if found is None or [each.column for each in fitted.used] == [found[0]]:
        return fitted, None
    name, groups = found
    notes.append(
        f"Each of the {groups.max() + 1:,} values of {name!r} has one label, so its rows are judged "
        "together, as a group. --group none judges them one by one."
    )
    group = Encoder(name, UNUSED, "left out: a group, whose rows are judged together")
    encoders = tuple(
        group if (each.column, each.kind) == (name, "categories") else each for each in fitted.encoders
    )
    return dataclasses.replace(fitted, encoders=encoders), groups


class FeatureSource(NamedTuple):
    rows: Sheet
    reading: DataOptions
    roles: dict[str, str]  # of the columns that are no features
    ids: list[str]
    id_column: str | None
    settled: Settled
    finds_groups: bool
    notes: list[str]


class EncodedRows(NamedTuple):
    features: Features
    readable: np.ndarray  # [N]
    rows: Sheet  # with the names that the encoders know
    preprocessing: Preprocessing
    groups: np.ndarray | None  # [N]
    described_by: list[str]
    widths: Sequence[int] = ()


def encode_table(source: FeatureSource, given: np.ndarray, votes: Votes) -> EncodedRows:
    """`given` [N] numbers each row's label."""
    rows = source.rows
    reading = source.reading
    settled = source.settled
    notes = source.notes
    left_out = set(source.roles)
    if source.id_column in left_out and _holds_pictures(rows, source.id_column, reading):
        left_out.remove(source.id_column)
    kinds = {rows.require(name): kind for name, kind in reading.kinds().items()}
    if settled.is_only_shown:
        preprocessing = fit_for_showing(rows, left_out, reading.encoders)
    elif settled.preprocessing:
        preprocessing = settled.preprocessing
        rows = preprocessing.as_trained(rows)
    else:
        preprocessing = fit_preprocessing(rows, left_out, reading.encoders, notes, kinds)
    if not (preprocessing.used or reading.has_predictions) and np.bincount(votes.row).max() < 2:
        raise nothing_to_learn(rows, preprocessing)

    ignored = [rows.require(name) for name in reading.ignore]
    groups = numbered_groups(rows.text(reading.group), f"--group {reading.group}") if reading.group else None
    group_column = reading.group and rows.require(reading.group)
    if source.finds_groups:
        preprocessing, groups = _with_found_groups(rows, preprocessing, kinds, ignored, given, notes)
    applied = (Preprocessing(()) if settled.is_only_shown else preprocessing).apply(rows, reading.conventions)
    if (
        source.finds_groups
        and groups is None
        and (found := stretches_of_time(rows, preprocessing, applied, given))
    ):
        name, groups = found
        notes.append(
            f"Neighbours in {name!r} are near-copies with one label, so the rows are judged in "
            f"{groups.max() + 1:,} stretches of time. --group none judges them one by one."
        )
    notes += applied.notes
    if not (settled.classes or settled.is_only_shown):
        notes += giveaways(rows, [encoder.column for encoder in preprocessing.used], given)
    described_by = [name for name in rows.cells if name not in left_out or name in (*ignored, group_column)]
    return EncodedRows(
        applied.features, applied.readable, rows, preprocessing, groups, described_by, applied.widths
    )
