"""From data that has been read to what a run folder keeps of it."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...label_models.dependence import copying_groups
from ...rows.arrays import digest
from ...rows.features import TestSet
from ..auto.opinions import with_opinions
from ..auto.outcome import Tuning
from ..data.duplicates import find_oddities
from ..data.labelled import Labelled
from ..files.formats.catalogue import format_of, suffix_of
from ..inference.beliefs import Beliefs
from ..inference.support import with_support
from ..inputs.options import DataOptions, Source
from ..loading.training_data import OwnData
from ..report.findings import copying_findings
from ..review.log import ReviewLog
from ..review.reviews import Reviews, todays_entries
from ..store.folder import RunFolder
from ..store.ownership import digest_of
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
        "source": None if is_frame else str(whole.path.absolute()),
        "digest": None if is_frame else digest_of(whole.path),
    }


def labelled_of(data: OwnData) -> Labelled:
    task = data.voting.task
    row = task.row_of_example
    groups = None if data.groups is None else data.groups[row]
    return Labelled(data.features, data.voting.votes, task.num_classes, data.verified[row], groups)


def state_of(
    request: Request,
    data: OwnData,
    beliefs: Beliefs,
    metrics: dict[str, Any],
    checked: Any = None,
    test: TestSet | None = None,
    opinions: dict[str, np.ndarray] | None = None,
) -> State:
    task = data.voting.task
    votes = data.voting.votes
    if opinions:
        beliefs, fared = with_opinions(task, beliefs, votes, opinions, request.seed)
        leaked = sum(each["weight"] for each in fared.values() if each["seems_trained_on_labels"])
        metrics = metrics | {"opinions": fared, "rests_on_a_leak": leaked > 0.5}
    given = task.commonest(votes)
    beliefs = beliefs._replace(trusted=beliefs.trusted | (data.verified[task.row_of_unit] & (given >= 0)))
    beliefs = with_support(task, beliefs, votes)
    previews, contents = task.contents(data.table, data.features, data.ids, votes)
    oddities = find_oddities(
        task.copy_features(data.features),
        data.readable,
        task.codebook.of_rows(given),
        test and (test.features.dense, test.numbers),
    )
    oddities = oddities._replace(is_exact=oddities.is_exact & contents.has_equal())
    return State(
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
        notes=[*data.notes, *copying_findings(copying_groups(votes), data.voting.annotators)],
        metrics=metrics | {"columns": data.columns},
        checked=checked,
        opinions=opinions or {},
    )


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


def gather_reviews(folder: RunFolder, earlier: Any) -> None:
    """Answers of an older format are matched to their own run's rows, which this run is about to replace."""
    logs = [ReviewLog(Path(each)) for each in (folder.path, earlier) if each]
    logs[0].add_new([entry for log in logs for entry in todays_entries(log)])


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
) -> dict[str, Any]:
    config = config_of(request, reading.stored(), state.class_names, state.data) | {"has_no_model": True}
    gather_reviews(folder, reading.reviews)
    run = Finished(None, request.seed, None, lambda: data.table.whole if data and data.table else None, began)
    with publishing(folder, Reviews(folder.path, state), run, config | paths_start(data, folder)) as (
        out,
        audit,
    ):
        save_state(out, state)
    return audit.metrics
