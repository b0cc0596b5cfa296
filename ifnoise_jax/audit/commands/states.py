"""From data that has been read to what a run folder keeps of it."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...errors import InputError
from ...rows.arrays import digest
from ...rows.features import TestSet
from ..auto.outcome import Tuning
from ..data.duplicates import find_oddities
from ..data.labelled import Labelled
from ..files.formats.catalogue import format_of, suffix_of
from ..files.run_files import CONFIG, METRICS, REVIEWS, read_json
from ..files.several_files import BATCH_COLUMN
from ..inference.beliefs import Beliefs
from ..inputs.options import DataOptions, Source
from ..inputs.row_groups import RowGroups, row_groups
from ..loading.gold import Gold, read_gold, signs_of_picking
from ..loading.training_data import OwnData
from ..review.engines import engine_of
from ..review.log import ReviewLog, key_of
from ..review.reviews import Reviews, entries_to_carry
from ..store.folder import RunFolder
from ..store.ownership import digest_of, is_a_runs_config
from ..store.state import State, save_state
from .request import Request
from .results import Finished, publishing


def checked_name(source: Source) -> str | None:
    if not isinstance(source, Path):
        return "data_checked.csv"
    if source.suffix.lower() == ".npz" or not format_of(source).annotate:
        return None
    suffix = suffix_of(source)
    return f"{source.resolve().name if source.is_dir() else source.name.removesuffix(suffix)}_checked{suffix}"


def checked_copy(source: Source, reading: DataOptions, data: OwnData) -> dict[str, Any] | None:
    if data.table is None or (name := checked_name(source)) is None:
        return None
    whole = data.table.whole
    is_frame = not isinstance(source, Path)
    return {
        "name": name,
        "row_of_line": data.table.row_of_line,
        "in_use": [
            found for role in reading.roles() if role not in reading.ignore and (found := whole.find(role))
        ],
        "is_frame": is_frame,
        "text_columns": [
            name
            for name, cells in whole.cells.items()
            if isinstance(source, pd.DataFrame) and any(isinstance(cell, str) for cell in cells)
        ],
        "source": None if is_frame else str(whole.path.absolute()),
        "digest": None if is_frame else digest_of(whole.path),
    }


def labelled_of(data: OwnData) -> Labelled:
    task = data.voting.task
    row = task.row_of_example
    groups = None if data.groups is None else data.groups[row]
    return Labelled(data.features, data.voting.votes, task.num_classes, data.verified[row], groups)


def _row_groups(data: OwnData, by: str) -> RowGroups:
    if data.table is None:
        raise InputError("--by names a column of a table, and this data is arrays")
    rows = data.table.rows
    return row_groups(
        {name: rows.text(name) for name in (rows.require(by), *data.table.described_by)}, by, data.ids
    )


def require_sound_columns(data: OwnData, reading: DataOptions) -> None:
    """Before the fit, which is slow."""
    read_gold(data, reading)
    if reading.by:
        _row_groups(data, reading.by)


def _with_gold(state: State, gold: Gold, seed: int) -> State:
    true = state.codebook.indices(gold.labels)
    features = state.task.row_features(state.data.features)
    if signs := list(signs_of_picking(gold, state.given, true, state.row_doubts, features, seed)):
        state.notes.append(
            f"The {len(gold.rows):,} gold rows are plainly no random sample: {signs[0]}. "
            "They teach the model, and measure nothing."
        )
        gold = gold._replace(are_random=False, are_picked=bool((state.given[gold.rows] != true).all()))
    state.gold = gold
    return state


def state_of(
    request: Request,
    reading: DataOptions,
    data: OwnData,
    beliefs: Beliefs,
    metrics: dict[str, Any],
    checked: Any = None,
    test: TestSet | None = None,
    opinions: dict[str, np.ndarray] | None = None,
) -> State:
    task = data.voting.task
    votes = data.voting.votes
    engine = engine_of(task)
    if opinions:
        beliefs, fared = engine.with_opinions(task, beliefs, votes, opinions, request.seed)
        leaked = sum(each["weight"] for each in fared.values() if each["seems_trained_on_labels"])
        metrics = metrics | {"opinions": fared, "rests_on_a_leak": leaked > 0.5}
    given = task.commonest(votes)
    beliefs = beliefs._replace(trusted=beliefs.trusted | (data.verified[task.row_of_unit] & (given >= 0)))
    beliefs = engine.weighed(task, beliefs, votes)
    previews, contents = task.contents(data.table, data.features, data.ids, votes)
    oddities = find_oddities(
        task.copy_features(data.features),
        data.readable,
        task.codebook.of_rows(given),
        test and (test.features.dense, test.numbers),
    )
    oddities = oddities._replace(is_exact=oddities.is_exact & contents.has_equal())
    state = State(
        title=Path(request.data).resolve().name,
        task=task,
        annotators=data.voting.annotators,
        previews=previews,
        contents=contents,
        data=labelled_of(data),
        readable=data.readable,
        beliefs=beliefs,
        tuning=Tuning(np.zeros(0, int), np.zeros(0, int)),
        oddities=oddities,
        truth=data.truth,
        test=test and test._replace(previews=None),
        test_previews=test and test.previews,
        notes=[*data.notes, *engine.annotator_findings(task, beliefs, votes, data.voting.annotators)],
        metrics=metrics | {"columns": data.columns},
        checked=checked,
        opinions=opinions or {},
        by=_row_groups(data, reading.by) if reading.by else None,
        batches=data.table.rows.text(BATCH_COLUMN)
        if data.table and BATCH_COLUMN in data.table.rows.cells
        else None,
    )
    return _with_gold(state, gold, request.seed) if (gold := read_gold(data, reading)) else state


def config_of(
    request: Request, flags: dict[str, Any], names: Sequence[str], data: Labelled
) -> dict[str, Any]:
    return {
        "data": request.data,
        "seed": request.seed,
        "method": request.method,
        "model": request.model,
        "settings": dict(request.settings),
        **flags,
        "class_names": names,
        "data_digest": digest(data.features.dense, *data.votes.identity(), data.verified),
    }


def with_ancestors(run: Path) -> list[Path]:
    """A run's log holds all that it was given by --reviews, but not that of the run that checked it."""
    config = read_json(run / CONFIG) if is_a_runs_config(run / CONFIG) else {}
    if not config.get("has_no_model"):
        return [run]
    by_name = read_json(run / METRICS).get("choice", "").removeprefix("that of ")
    places = [run / config.get("checked_by", "."), run.parent / by_name]
    return [
        *[each for each in places if each.resolve() != run.resolve() and (each / REVIEWS).exists()][:1],
        run,
    ]


def gather_reviews(folder: RunFolder, reading: DataOptions) -> None:
    """Answers of an older format are matched to their own run's rows, which this run is about to replace."""
    runs = [folder.path, *(each for run in reading.reviews for each in with_ancestors(run))]
    entries = [entry for run in runs for entry in entries_to_carry(run)]
    if mapping := reading.renaming():
        entries.append({"key": key_of(mapping), "rename": mapping})
    ReviewLog(folder.path).add_new({entry["key"]: entry for entry in entries}.values())


def require_reviews(reading: DataOptions) -> None:
    for run in reading.reviews:
        if not ReviewLog(run).entries():
            raise InputError(f"{run} holds no {REVIEWS}; --reviews takes earlier runs' folders")


def input_files(reading: DataOptions) -> dict[str, list[str]]:
    """So that no later command writes over one."""
    return {"input_files": [str(path.absolute()) for path in reading.files]}


def paths_start(data: OwnData | None, folder: RunFolder) -> dict[str, str]:
    if not (data and data.table and folder.address is folder.path):
        return {}
    return {"paths_start": os.path.relpath(data.table.whole.folder.resolve(), folder.path.resolve())}


def publish_without_a_model(
    request: Request,
    reading: DataOptions,
    state: State,
    folder: RunFolder,
    began: float,
    data: OwnData | None = None,
    **flags: Any,
) -> dict[str, Any]:
    config = config_of(request, reading.stored() | flags, state.class_names, state.data) | {
        "has_no_model": True
    }
    gather_reviews(folder, reading)
    run = Finished(None, request.seed, None, lambda: data.table.whole if data and data.table else None, began)
    with publishing(
        folder, Reviews(folder.path, state), run, config | paths_start(data, folder) | input_files(reading)
    ) as (
        out,
        audit,
    ):
        save_state(out, state)
    return audit.metrics
