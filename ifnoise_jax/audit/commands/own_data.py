"""A run on a user's own data: a model, the noise matrix, the ranked labels and the report."""

import dataclasses
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from ...errors import InputError
from ...rows.arrays import as_key, digest
from ...rows.features import Features, TestSet
from ...rows.labels import Votes
from ...training.lost_classes import lost_class_notes
from ..auto.plans import AUTO
from ..files import run_files
from ..files.sheets import row_numbers
from ..finetuning.budget import cpu_seconds, reading_for
from ..inference.beliefs import Beliefs, Fused
from ..inputs.options import DataOptions, Source
from ..loading.opinions import read_opinions
from ..loading.test_data import read_test
from ..loading.training_data import OwnData, read_own
from ..report.findings import column_lines
from ..report.picture import draw_run
from ..review.log import ReviewLog
from ..review.reviews import Reviews
from ..store.folder import RunFolder
from ..store.state import save_state
from ..tasks.catalogue import task_named
from ..tasks.classes.task import ClassTask
from ..tasks.records import Voting
from .named_data import load_requested, network_outputs, prepare_trial
from .named_images import as_tables
from .predict import write_preprocessing
from .request import ORACLE, Request
from .results import Finished, publishing
from .states import (
    checked_copy,
    checked_name,
    config_of,
    gather_reviews,
    input_files,
    labelled_of,
    paths_start,
    require_reviews,
    require_sound_columns,
    state_of,
)


def _on_all_rows(beliefs: Beliefs, readable: np.ndarray) -> Beliefs:
    """A row without its image is neither doubted nor given another label."""
    posterior, probs = np.zeros((2, len(readable), beliefs.posterior.shape[1]), np.float32)
    trusted = ~readable
    posterior[readable] = beliefs.posterior
    probs[readable] = beliefs.probs
    trusted[readable] = beliefs.trusted
    if beliefs.fused is None or readable.all():
        return beliefs._replace(posterior=posterior, probs=probs, trusted=trusted)
    place = (np.cumsum(readable) - 1).clip(0)
    fused = Fused._make([*(each[place] for each in beliefs.fused[:-1]), beliefs.fused.raters])
    return beliefs._replace(
        posterior=posterior, probs=probs, trusted=trusted, credence=beliefs.credence[place], fused=fused
    )


def _audit(
    request: Request,
    reading: DataOptions,
    data: OwnData,
    test: TestSet | None,
    folder: RunFolder,
    flags: dict[str, Any],
    checked: Any,
    began: float,
    opinions: dict[str, np.ndarray] | None = None,
) -> dict[str, Any]:
    task = data.voting.task
    votes = data.voting.votes
    names = task.class_names
    usable = data.readable[task.row_of_example]
    plan = request.plan
    plan.require_affordable(task, data.features.dense.shape)
    labelled = labelled_of(data)
    config = config_of(request, flags, names, labelled)
    config |= {"predictions_digest": digest(*opinions.values())} if opinions else {}
    if finished := folder.finished_metrics(config):
        return finished
    values = request.values_of_files(names, len(usable))
    if "confidence" in values:
        values["confidence"] = values["confidence"][usable]
    plan = plan.with_values(values)
    require_sound_columns(data, reading)
    gather_reviews(folder, reading)
    folder.begin(config)
    learnt = plan.learn(request.seed, task, labelled.take(usable), folder.saving)
    data.notes.extend(
        [*learnt.notes, *lost_class_notes(learnt.network.lost_classes if learnt.network else (), names)]
    )
    beliefs = _on_all_rows(learnt.beliefs, data.readable[task.row_of_unit])
    metrics = {"choice": learnt.choice, **learnt.metrics}
    state = state_of(request, reading, data, beliefs, metrics, checked, test, opinions)
    state.tuning = learnt.tuning
    tunable = reading_for(task, data.table.preprocessing, state.previews) if data.table else None
    if tunable and request.method == AUTO:
        state.metrics["fine_tuning_minutes"] = round(cpu_seconds(tunable, state.previews) / 60, 1)
    config |= ({"all_settings": learnt.network.settings} if learnt.network else {}) | paths_start(
        data, folder
    )
    config |= input_files(reading)
    model = None if opinions and data.features.dense.size else learnt.model  # it learns from them too
    run = Finished(plan, request.seed, model, lambda: data.table.whole if data.table else None, began)
    with publishing(folder, Reviews(folder.path, state), run, config) as (out, audit):
        write_preprocessing(out, data)
        save_state(out, state)
        if learnt.network:
            shown = dataclasses.replace(learnt.network, transition_matrix=audit.issues.transition_matrix)
            run_files.write_history(out / run_files.HISTORY, shown.history)
            draw_run(out / run_files.PICTURE, state.title, shown, names, None)
            if shown.margins is not None:
                ids = np.array(data.ids)[usable].tolist()
                given = votes.commonest()[usable]
                run_files.write_margins(out / run_files.MARGINS, shown.margins, ids, given, names)
    return audit.metrics


def _outputs(request: Request, *more: str | None) -> list[str]:
    network = network_outputs(request) if request.model else ()
    return [*run_files.OF_AN_AUDIT, *run_files.OF_A_REVIEW, *network, *filter(None, more)]


def run_own(
    source: Source, request: Request, reading: DataOptions, folder: RunFolder, tell: Callable[[str], object]
) -> dict[str, Any]:
    as_key(request.seed)
    if "methods" not in task_named(reading.task).offers and request.method != AUTO:
        raise InputError(
            f"--task {reading.task} is learnt by auto alone, so it takes no --method, --model or --pixels"
        )
    if request.settings.get("confidence") == ORACLE:
        raise InputError("an oracle needs planted noise, so it is for the named data sets alone")
    require_reviews(reading)
    has_annotators = len(reading.label) > 1 or reading.annotator
    outputs = _outputs(request, checked_name(source), run_files.ANNOTATORS if has_annotators else None)
    with folder.claimed(outputs, [*request.files, *reading.files]):
        ReviewLog(folder.path).entries()
        began = time.perf_counter()  # encoding can be most of a run
        data = read_own(source, reading)
        tell(
            "\n  ".join(
                [
                    f"Read {data.voting.task.in_brief()}:",
                    *column_lines(data.columns),
                ]
            )
        )
        test = read_test(source, reading, data)
        opinions = read_opinions(reading, data)
        checked = checked_copy(source, reading, data)
        return _audit(request, reading, data, test, folder, reading.stored(), checked, began, opinions)


def run_named_auto(request: Request, folder: RunFolder, reading: DataOptions | None = None) -> dict[str, Any]:
    """A named set, treated as a user's own: its raw values, or its images through `reading`'s encoder."""
    with folder.claimed(_outputs(request), request.files):
        began = time.perf_counter()
        trial = prepare_trial(request, load_requested(request))
        if reading:
            frame, reading = as_tables(trial, reading)
            data = read_own(frame, reading)
            flags = {"noise": request.noise, "encoder": reading.encoder, "image_size": reading.image_size}
            return _audit(request, reading, data, read_test(frame, reading, data), folder, flags, None, began)
        dataset = trial.dataset
        count = len(trial.noisy.labels)
        task = ClassTask(list(dataset.class_names), count)
        request.plan.require_affordable(task, dataset.train_inputs.shape)
        data = OwnData(
            Features(dataset.train_inputs[:]),
            np.ones(count, bool),
            Voting(task, Votes.from_columns(trial.noisy.labels[:, None]), ["label"]),
            row_numbers(count),
            {"images": "raw pixel values"},
            [],
            np.zeros(count, bool),
            trial.noisy.true_labels if dataset.clean else None,
        )
        test = TestSet(
            Features(dataset.test_inputs[:]), dataset.test_labels, np.arange(len(dataset.test_labels)) + 1
        )
        return _audit(request, DataOptions(), data, test, folder, {"noise": request.noise}, None, began)
