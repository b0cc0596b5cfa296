"""`ifnoise fine-tune`, on a stored run and in place; and the export of its network."""

import dataclasses
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

from ...errors import InputError
from ...rows.arrays import digest
from ...support.progress import in_minutes
from ..auto.plans import AUTO
from ..files.run_files import CONFIG, METRICS, NETWORK, NETWORK_WEIGHTS, read_json
from ..files.sheets import listed
from ..finetuning.backbone import Backbone
from ..finetuning.budget import Reading, cpu_seconds, reading_for
from ..finetuning.catalogue import backbone_for
from ..finetuning.recipe import FineTuning, Teaching, Tuned
from ..review.answers import Answers
from ..review.engines import engine_of
from ..review.reviews import Reviews
from ..store.folder import RunFolder
from ..store.network import StoredNetwork, save_network
from ..store.state import FineTuned, State, load_state, save_state
from .predict import Predictor
from .request import request_of
from .results import publishing
from .review import finished

_SCRATCH = ".ifnoise-fine-tuning"
_MOST_CPU_SECONDS = 2 * 3600
_OPINION = "the fine-tuned network"
_NO_HELP = "Fine-tuning did not help on rows that it had not seen, so the run keeps its model."
_NO_TEST = (
    "This run did not keep its test rows' contents, so the fine-tuned model is not scored; train again."
)


def _without_network(state: State) -> State:
    metrics = {
        name: each
        for name, each in state.metrics.items()
        if name not in ("fine_tuned", "fine_tuning_minutes")
    }
    notes = [note for note in state.notes if note not in (_NO_HELP, _NO_TEST)]
    beliefs = state.fine_tuned.before if state.fine_tuned else state.beliefs
    return dataclasses.replace(state, beliefs=beliefs, metrics=metrics, notes=notes, fine_tuned=None)


def teacher(seed: int, answers: Answers) -> Callable[[np.ndarray], Teaching]:
    state = answers.state
    engine = engine_of(state.task)
    usable = state.readable[state.task.row_of_example]
    usable_units = state.data.units_of(np.flatnonzero(usable))

    def teach(is_left_out: np.ndarray) -> Teaching:
        beliefs = engine.taught(answers.without(is_left_out))[0]

        def held_out() -> np.ndarray:
            data = state.data.take(usable)
            known = answers.is_reviewed[state.task.row_of_example[usable]]
            logits = np.zeros_like(beliefs.probs)
            logits[usable_units] = engine.held_out_logits(
                seed, state.task, data, beliefs.posterior[usable_units], known, state.tuning
            )
            return logits

        return Teaching(engine.targets(state, beliefs), held_out)

    return teach


def _with_network(state: State, seed: int, backbone: Backbone, tuned: Tuned, reviews: int) -> State:
    task = state.task
    votes = state.data.votes
    opinion = tuned.held_out * state.readable[task.row_of_unit, None]
    engine = engine_of(task)
    beliefs = engine.weighed(
        task, engine.with_opinions(task, state.beliefs, votes, {_OPINION: opinion}, seed)[0], votes
    )
    about: dict[str, Any] = {
        "encoder": backbone.reading.source.name,
        "columns": backbone.reading.columns,
        "reviews": reviews,
        "review_share": round(tuned.teacher.share, 3),
        "last_stage": round(tuned.last_stage, 3),
        "share": round(tuned.blend.share, 3),
    }
    test_logits = None
    if state.test and state.test_previews:
        test_logits = backbone.logits(
            tuned.params, backbone.read(task.of_test(state.test), state.test_previews)
        )
        about["alone"] = task.test_scores(test_logits, None, state.test.labels)
    thresholds = task.thresholds(tuned.held_out, beliefs.posterior)
    return dataclasses.replace(
        state,
        beliefs=beliefs,
        metrics=state.metrics | {"fine_tuned": about},
        notes=state.notes + [_NO_TEST] * bool(state.test and test_logits is None),
        fine_tuned=FineTuned(state.beliefs, list(tuned.blend), thresholds, test_logits),
    )


def _require_time(reading: Reading, state: State, anyway: bool, tell: Callable[[str], object]) -> None:
    what = f"Fine-tuning {reading.source.name} on {listed(reading.columns)}"
    if jax.default_backend() != "cpu":
        tell(f"{what}.")
        return
    seconds = cpu_seconds(reading, state.previews)
    text = f"{what} takes about {in_minutes(seconds)} on this CPU"
    if seconds > _MOST_CPU_SECONDS and not anyway:
        raise InputError(
            f"{text}; use a GPU or a sample of the rows, or run `ifnoise fine-tune` with --anyway"
        )
    tell(f"{text}. If it is stopped, the same command continues it.")


def _scratch_for(path: Path, answers: Answers) -> Path:
    """What an earlier try left serves only the same rows and answers."""
    name = digest(answers.state.beliefs.posterior, answers.state.task.targets_of(answers.true_label))
    for stale in (path / _SCRATCH).glob("*"):
        if stale.name != name:
            shutil.rmtree(stale)
    (path / _SCRATCH / name).mkdir(parents=True, exist_ok=True)
    return path / _SCRATCH / name


def fine_tune(path: Path, anyway: bool, tell: Callable[[str], object]) -> dict[str, Any]:
    """Always from the pretrained weights, with every answer so far."""
    began = time.perf_counter()
    config = read_json(path / CONFIG)
    folder = RunFolder(path, resume=True)
    with folder.claimed([NETWORK, NETWORK_WEIGHTS], ()):
        state = _without_network(load_state(path))
        request = request_of(config)
        if request.method != AUTO:
            raise InputError(
                f"{path} trained {request.method}; fine-tuning goes with the default method, auto"
            )
        reading = reading_for(state.task, Predictor(path, with_network=False).preprocessing, state.previews)
        if reading is None:
            raise InputError(f"no pretrained encoder reads a column of {path}, so there is none to fine-tune")
        _require_time(reading, state, anyway, tell)
        answers = Reviews(path, state).read()
        backbone = backbone_for(reading, state.task)
        teach = teacher(request.seed, answers)
        scratch = _scratch_for(path, answers)
        tuned = FineTuning(request.seed, state, backbone, answers.true_label, teach, scratch).run()
        if tuned:
            state = _with_network(state, request.seed, backbone, tuned, len(answers.reviewed))
        else:
            state.notes.append(_NO_HELP)
        run = finished(path, config, state, began)
        with publishing(folder, Reviews(path, state), run, None, [NETWORK, NETWORK_WEIGHTS]) as (out, audit):
            save_state(out, state)
            if tuned and (kept := state.fine_tuned):
                thresholds = None if kept.thresholds is None else kept.thresholds.tolist()
                save_network(out, StoredNetwork(tuned.params, backbone.reading, tuned.blend, thresholds))
        shutil.rmtree(path / _SCRATCH)
    return audit.metrics


def export_network(run: Path, out: Path) -> dict[str, Any]:
    """What the run says of the network. `out` is new or empty."""
    predictor = Predictor(run)
    if predictor.network is None:
        raise InputError(f"{run} has no fine-tuned network; run `ifnoise fine-tune {run}` first")
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} exists and is no empty folder; choose another")
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent) as scratch:
        (folder := Path(scratch, "model")).mkdir()
        predictor.backbone.export(predictor.network.params, folder)
        out.mkdir(exist_ok=True)
        for file in folder.iterdir():
            file.replace(out / file.name)
    return read_json(run / METRICS)["fine_tuned"] | {"input_form": predictor.backbone.input_form()}
