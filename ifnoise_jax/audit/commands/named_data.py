"""A run on a named data set: corrupt its labels, train through them, and score against the truth."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from ...core import average_total_variation
from ...datasets import is_named, load_dataset
from ...datasets.dataset import Dataset
from ...datasets.human_labels import check_label_set
from ...datasets.planted import NoisyLabels, noisy_labels_of, parse_noise
from ...errors import InputError
from ...rows.arrays import as_key, check_inputs, digest
from ...rows.labels import Votes
from ...training.api import Result, train_chosen, training_metrics, training_notes
from ...training.evaluation import NetworkSnapshot, logit_batches
from ...training.feed import Feed
from ...training.loop import Monitor, Watching
from ...training.setup import Choice, resolve_setup
from ...training.targets import Targets
from ..auto.plans import MethodPlan, Plan
from ..files.run_files import (
    HISTORY,
    ISSUES,
    MARGINS,
    MATRIX,
    OF_A_NETWORK,
    PICTURE,
    write_history,
    write_margins,
    write_matrix,
)
from ..files.sheets import row_numbers
from ..files.side_files import read_label_file
from ..inference.scores import average_precision
from ..report.picture import draw_run
from ..store.folder import RunFolder, wait_for_other_hosts
from ..store.verdict_shards import shard_name, shards_in, write_ranked, write_shard
from .request import ORACLE, Request


class Trial(NamedTuple):
    """A request with its data. Only `noisy.labels` and the training inputs ever reach the trainer."""

    request: Request
    dataset: Dataset
    noisy: NoisyLabels
    plan: Plan
    key: jax.Array

    @property
    def choice(self) -> Choice:
        assert isinstance(self.plan, MethodPlan)
        return self.plan.choice


def load_requested(request: Request) -> Dataset:
    """Checks the noise first, so that a typing error does not wait for a download."""
    kind, argument = parse_noise(request.noise)
    if kind == "human":
        check_label_set(request.data, argument.lower())
    return load_dataset(request.data, request.data_dir)


def prepare_trial(request: Request, dataset: Dataset) -> Trial:
    noise_key, train_key = jax.random.split(as_key(request.seed))
    noisy = noisy_labels_of(noise_key, dataset, request.noise, request.data_dir, read_label_file)
    settings = request.values_of_files(dataset.class_names, len(noisy.labels))
    if request.settings.get("confidence") == ORACLE:
        if not dataset.clean:
            raise InputError(f"an oracle needs the true labels, which {dataset.name} lacks")
        rows = noisy.matrix[noisy.true_labels] if noisy.rows is None else noisy.rows
        settings["confidence"] = rows[np.arange(len(rows)), noisy.true_labels]
    return Trial(request, dataset, noisy, request.plan.with_values(settings), train_key)


def accuracy_monitor(inputs: Any, labels: np.ndarray) -> Callable[[NetworkSnapshot], dict[str, float]]:
    """Scores each epoch on the test set, for the curves. Nothing is chosen by it."""
    feeds: list[Feed] = []

    def monitor(snapshot: NetworkSnapshot) -> dict[str, float]:
        if not len(labels):
            return {}
        if not feeds:
            feeds.append(Feed(inputs, snapshot.evaluator.layout))
        predicted = snapshot.evaluator(snapshot.variables, feeds[0]).argmax(1)
        return {"test_accuracy": float(np.mean(predicted == labels))}

    return monitor


def train_trial(
    trial: Trial, monitor: Monitor | None = None, checkpoint_dir: Any = None, progress: bool = False
) -> tuple[Result, dict[str, Any]]:
    """The result, and what goes into `metrics.json`."""
    request = trial.request
    dataset = trial.dataset
    noisy = trial.noisy
    score = accuracy_monitor(dataset.test_inputs, dataset.test_labels)
    began = time.perf_counter()
    result = train_chosen(
        trial.key,
        check_inputs(dataset.train_inputs),
        Targets.of_votes(Votes.from_columns(noisy.labels[:, None]), dataset.num_classes),
        trial.choice,
        checkpoint_dir,
        Watching(
            lambda snapshot: {**score(snapshot), **(monitor(snapshot) if monitor else {})}, None, progress
        ),
    )
    metrics = {
        "test_accuracy": result.history[result.chosen_epoch - 1].get("test_accuracy"),
        "test_accuracy_last": result.history[-1].get("test_accuracy"),
        **training_metrics(result),
        **(truth_metrics(result.transition_matrix, noisy) if dataset.clean else {}),
        **({"oracle_confidence": True} if request.settings.get("confidence") == ORACLE else {}),
        **(_ranking_metrics(result.margins, noisy) if dataset.clean and result.margins is not None else {}),
        "findings": training_notes(result, dataset.class_names),
        "seconds": round(time.perf_counter() - began, 1),
    }
    return result, metrics


def truth_metrics(matrix: np.ndarray, noisy: NoisyLabels) -> dict[str, float]:
    error = float(average_total_variation(jax.numpy.asarray(matrix), jax.numpy.asarray(noisy.matrix)))
    return {"transition_error": error, "flipped_share": noisy.flipped_share}


def _ranking_metrics(margins: np.ndarray, noisy: NoisyLabels) -> dict[str, float]:
    ranked = np.isfinite(margins)
    wrong = (noisy.labels != noisy.true_labels)[ranked]
    return {"average_precision": average_precision(wrong, -margins[ranked])} if wrong.any() else {}


def network_outputs(request: Request) -> tuple[str, ...]:
    assert isinstance(request.plan, MethodPlan)
    return (*OF_A_NETWORK, MARGINS) if request.plan.choice.given.get("margins") else OF_A_NETWORK


def run_named(
    request: Request, folder: RunFolder, load: Callable[[Request], Dataset] = load_requested
) -> dict[str, Any]:
    with folder.claimed([*network_outputs(request), ISSUES], request.files):
        return _run(request, folder, load(request))


def _write_verdicts(folder: RunFolder, trial: Trial, result: Result) -> list[Any]:
    """Beside the checkpoints, which every host sees."""
    inputs = check_inputs(trial.dataset.train_inputs)
    about: dict[str, Any] = {"class_names": trial.dataset.class_names}
    if is_own := not is_named(trial.request.data):
        about["images"] = str(Path(trial.request.data).absolute())
    shards = [folder.saving / shard_name(host) for host in range(jax.process_count())]
    write_shard(
        shards[jax.process_index()],
        result.transition_matrix,
        logit_batches(result.model, inputs, trial.noisy.labels, result.settings["batch_size"]),
        about,
        lambda rows: inputs.keys[rows] if is_own else (rows + 1).astype(str),
    )
    wait_for_other_hosts("every host has written its verdicts")
    return shards


def _run(request: Request, folder: RunFolder, dataset: Dataset) -> dict[str, Any]:
    trial = prepare_trial(request, dataset)
    setup = resolve_setup(trial.choice, dataset.train_inputs.shape, dataset.num_classes)
    config = {
        "data": request.data,
        "noise": request.noise,
        "seed": request.seed,
        **setup.settings,
        "class_names": dataset.class_names,
        "data_digest": digest(dataset.train_inputs, trial.noisy.labels),
    }
    if finished := folder.finished_metrics(config):
        return finished
    folder.begin(config)
    result, metrics = train_trial(trial, checkpoint_dir=folder.saving / "model", progress=True)
    shards = _write_verdicts(folder, trial, result)
    if folder.is_writer:
        with folder.results(config, metrics) as out:
            for shard in shards:
                (out / shard.name).write_bytes(shard.read_bytes())
            write_ranked(out / ISSUES, shards_in(out))
            result.model.save(out)
            write_matrix(out / MATRIX, result.transition_matrix, dataset.class_names)
            write_history(out / HISTORY, result.history)
            if result.margins is not None:
                numbers = row_numbers(len(result.margins))
                write_margins(out / MARGINS, result.margins, numbers, trial.noisy.labels, dataset.class_names)
            title = f"{request.method} on {request.data}, noise {request.noise}"
            truth = trial.noisy.matrix if dataset.clean else None
            draw_run(out / PICTURE, title, result, dataset.class_names, truth)
    return metrics
