"""`ifnoise check`: newly labelled rows, judged by a finished run."""

import functools
import os
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError
from ...rows.labels import Votes
from ..files import run_files
from ..files.formats.catalogue import is_conll
from ..files.formats.npz import is_arrays
from ..files.sheets import counted, listed
from ..inference.batches import told_apart
from ..inference.beliefs import Beliefs
from ..inputs.drift import without_fitted_text
from ..inputs.options import DataOptions, Source
from ..inputs.table_features import Settled
from ..loading.opinions import read_opinions
from ..loading.training_data import OwnData, read_own
from ..review.engines import engine_of
from ..review.reviews import Reviews
from ..store.folder import RunFolder
from ..store.state import State, load_posterior, load_state
from ..tasks.catalogue import task_name_for, task_named
from ..tasks.records import Voting
from .predict import Predictor
from .request import Request
from .states import (
    checked_copy,
    checked_name,
    publish_without_a_model,
    require_reviews,
    state_of,
)

_AS_IN_THE_RUN = (
    "label",
    "id",
    "annotator",
    "as_classes",
    "no_vote",
    "task",
    "tag_separator",
    "decimal",
    "dates",
    "rename",
    "words",
    "pair",
)


def _differences(old: State, data: OwnData, seed: int) -> Iterator[str]:
    if new := list(data.voting.task.class_names[len(old.class_names) :]):
        yield (
            f"The run has no class {listed(new)}, so it cannot judge those labels or suggest them; "
            "train again."
        )
    if len(data.voting.annotators) > 1 and (
        new := [name for name in data.voting.annotators if name not in old.annotators]
    ):
        yield f"New annotators, who are taken to be as good as the run's usual one: {listed(new)}."
    old_rows = old.task.row_features(old.data.features)
    new_rows = data.voting.task.row_features(data.features)
    if data.table and data.table.widths:
        old_rows, new_rows = without_fitted_text(data.table, old_rows, new_rows, old.previews.cells)
    if area := told_apart(old_rows[old.readable], new_rows[data.readable], seed):
        yield (
            f"This batch is unlike the run's rows: a model can tell a new row from an old one {area:.0%} "
            "of the time. The verdicts may be less reliable, so review some, or train again."
        )


def _renumbered(voting: Voting, old: State) -> Votes:
    """The batch's votes, with the annotators numbered as in the run, and new ones after those."""
    names = list(dict.fromkeys([*old.annotators, *voting.annotators]))
    places = np.array([names.index(name) for name in voting.annotators])
    if max(len(old.annotators), len(voting.annotators)) == 1:  # one column of labels, whatever its name
        places[:] = 0
    return voting.votes._replace(annotator=places[voting.votes.annotator], num_annotators=len(names))


def _beliefs(predictor: Predictor, old: State, old_posterior: np.ndarray, data: OwnData) -> Beliefs:
    task = data.voting.task
    row = task.row_of_unit
    is_kept = ~data.readable[row] | (data.verified[row] & (task.commonest(data.voting.votes) >= 0))
    table = data.table
    previews = table and functools.partial(task.previews, table.rows, table.preprocessing)
    probs = task.probabilities(predictor.logits(task, data.features, previews), old.task)
    beliefs = engine_of(task).of_batch(
        task, probs, _renumbered(data.voting, old), is_kept, old, old_posterior
    )
    return beliefs._replace(
        has_signal=bool(data.features.dense.size or np.bincount(data.voting.votes.row).max() > 1)
    )


def run_check(
    run: Path,
    source: Source,
    request: Request,
    flags: Mapping[str, Any],
    folder: RunFolder,
    tell: Callable[[str], object],
) -> dict[str, Any]:
    """Columns are named as in the run, unless `flags` say otherwise."""
    began = time.perf_counter()
    config = run_files.read_json(run / run_files.CONFIG)
    predictor = Predictor(run)
    if folder.path.resolve() == run.resolve():
        raise InputError("--out must be a new folder, and not the run that does the checking")
    if is_arrays(source) != (predictor.preprocessing is None):
        raise InputError(f"give the batch as {run} had its data: both as npz files, or neither")
    inherited = {name: config[name] for name in _AS_IN_THE_RUN if config.get(name)}
    by_word = predictor.task.reads_conll
    if isinstance(source, Path) and is_conll(source, by_word) != is_conll(
        Path(config["data"]), by_word
    ):  # CoNLL's columns have no names
        inherited = {"task": predictor.task.name}
    if separator := predictor.task.spelling.get("separator"):
        inherited["tag_separator"] = separator
    if config.get("votes") and not flags.get("votes"):
        inherited.pop("annotator", None)
    reading = DataOptions.among(
        inherited | {name: value for name, value in flags.items() if value is not None}
    )
    if task_named(task_name_for(source, reading.task)) is not type(predictor.task):
        raise InputError(f"{run} learnt {predictor.task.name}, so it cannot check another task")
    require_reviews(reading)
    outputs = [*run_files.OF_AN_AUDIT, *run_files.OF_A_REVIEW, *filter(None, [checked_name(source)])]
    with folder.claimed(outputs, [*request.files, *reading.files]):
        old = load_state(run)
        reviewed = run_files.read_json(run / run_files.METRICS)["reviewed"]
        if old.opinions and not (old.data.features.dense.size or reading.has_predictions):
            raise InputError(
                f"{run} judged its labels by --predictions alone, so give them for the batch too"
            )
        data = read_own(
            source,
            reading,
            Settled(predictor.preprocessing, old.task.types, spelling=old.task.spelling),
        )
        tell(f"Read {len(data.ids):,} rows.")
        if (posterior := load_posterior(run, old)) is None:
            posterior = engine_of(old.task).taught(Reviews(run, old).read())[0].posterior
        beliefs = _beliefs(predictor, old, posterior, data)
        basis = counted(reviewed, "review")
        beliefs = beliefs._replace(has_signal=beliefs.has_signal and bool(old.beliefs.has_signal or reviewed))
        opinions = read_opinions(reading, data)
        data.notes[:0] = [
            f"Judged by the run {run.resolve().name!r} and its {basis}, with no refit. What that run "
            "measured says nothing of this batch.",
            *_differences(old, data, request.seed),
        ]
        metrics = {"choice": f"that of {run.resolve().name}"}
        state = state_of(
            request, reading, data, beliefs, metrics, checked_copy(source, reading, data), opinions=opinions
        )
        return publish_without_a_model(
            request,
            reading,
            state,
            folder,
            began,
            data,
            checked_by=os.path.relpath(run.resolve(), folder.path.resolve()),
        )
