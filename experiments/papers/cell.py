"""Running one cell, through the same code as `ifnoise train`."""

import functools
import hashlib
import shutil
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from ifnoise_jax import Dataset, load_dataset
from ifnoise_jax.audit.commands.named_data import Trial, prepare_trial, train_trial
from ifnoise_jax.audit.commands.request import Request
from ifnoise_jax.datasets.streams import subset
from ifnoise_jax.methods.protocol import Method, MethodState
from ifnoise_jax.runtime.process import tune_process
from ifnoise_jax.training.evaluation import NetworkSnapshot, state_of_rows

from ..machine import hardware
from ..store import WORK, Record
from . import made_data
from .config import Cell, method_entry

DEVELOPMENT_ROWS = 5000
TRUE_MATRIX = "true"  # as a cell's `transition`: the noise's own class-level T, which no real run has
_ROWS_TO_WATCH = 2000
_METRICS = (
    "test_accuracy",
    "test_accuracy_last",
    "transition_error",
    "flipped_share",
    "average_precision",
    "chosen_epoch",
    "seconds",
)
_CURVES = ("test_accuracy", "train_accuracy", "estimation_error")


class Mode(NamedTuple):
    data_dir: Path | None = None
    development: bool = False  # score on the last training rows, and never read the test set's labels
    smoke_rows: int | None = None
    made: tuple[str, ...] = ()  # data sets to stand in for by small made files


def _development_slice(dataset: Dataset, rows: int | None = None) -> Dataset:
    inputs, labels = dataset.train_inputs, dataset.train_labels
    edge = len(labels) - min(DEVELOPMENT_ROWS, len(labels) // 4)
    train, score = slice(min(edge, rows or edge)), slice(edge, None)
    return dataset._replace(
        train_inputs=subset(inputs, train),
        train_labels=labels[train],
        test_inputs=subset(inputs, score),
        test_labels=labels[score],
    )


def _first_rows(dataset: Dataset, rows: int) -> Dataset:
    train, test = slice(rows), slice(max(rows // 16, 2))
    return dataset._replace(
        train_inputs=subset(dataset.train_inputs, train),
        train_labels=dataset.train_labels[train],
        test_inputs=subset(dataset.test_inputs, test),
        test_labels=dataset.test_labels[test],
    )


@functools.cache
def _made_folder(name: str, rows: int) -> tempfile.TemporaryDirectory[str]:
    folder = tempfile.TemporaryDirectory()
    made_data.WRITERS[name](Path(folder.name), rows)
    return folder


def _data_dir(name: str, mode: Mode) -> Path | None:
    is_made = mode.smoke_rows and name in mode.made
    return Path(_made_folder(name, mode.smoke_rows).name) if is_made else mode.data_dir


@functools.lru_cache(maxsize=1)
def _dataset(name: str, mode: Mode) -> Dataset:
    return load_dataset(name, _data_dir(name, mode))


def _trial(cell: Cell, mode: Mode) -> Trial:
    folder, whole = _data_dir(cell.data, mode), _dataset(cell.data, mode)
    method_entry(cell.method)  # a worker process has not yet met one of the user's own
    request = Request(cell.data, cell.noise, cell.method, cell.model, cell.seed, folder, cell.settings)
    part = _development_slice(whole, cell.rows) if mode.development else whole
    part = _first_rows(whole, mode.smoke_rows) if mode.smoke_rows else part
    trial = prepare_trial(request, whole if cell.noise.startswith("human") else part)  # a file of all rows
    noisy = trial.noisy._replace(
        labels=trial.noisy.labels[: len(part.train_labels)], true_labels=part.train_labels
    )
    told = {"transition": noisy.matrix} if cell.settings.get("transition") == TRUE_MATRIX else {}
    return trial._replace(dataset=part, noisy=noisy, plan=trial.plan.with_values(told))


@functools.partial(jax.jit, static_argnums=0)
def _columns(method: Method, state: MethodState, logits: Any, labels: Any) -> Any:
    assert method.column
    return jax.vmap(method.column, (MethodState(None, None, 0), 0, 0))(state, logits, labels)


def _watch_training_rows(trial: Trial, snapshot: NetworkSnapshot) -> dict[str, float]:
    """The curves of the IF paper's figure 4, by the true labels of some training rows."""
    rows = snapshot.training_rows[:_ROWS_TO_WATCH]
    logits, truth = snapshot.logits(rows), trial.noisy.true_labels[rows]
    figures = {"train_accuracy": float(np.mean(logits.argmax(1) == truth))}
    if snapshot.method.column:
        columns = _columns(
            snapshot.method, state_of_rows(snapshot.state, rows), logits, trial.noisy.labels[rows]
        )
        figures["estimation_error"] = 1 - float(np.asarray(columns)[np.arange(len(rows)), truth].mean())
    return figures


def run_cell(cell: Cell, mode: Mode, long: bool = False) -> Record:
    """The cell's figures, or why it failed. A `long` cell keeps a checkpoint, and continues from it."""
    tune_process()
    checkpoints = WORK / "checkpoints" / hashlib.sha256(f"{cell.key}{mode}".encode()).hexdigest()[:16]
    try:
        trial = _trial(cell, mode)
        watched = (
            cell.method.startswith(("if-", "ptm-", "ptd-")) and trial.dataset.clean and not mode.smoke_rows
        )
        monitor = functools.partial(_watch_training_rows, trial) if watched else None
        result, metrics = train_trial(trial, monitor, checkpoint_dir=checkpoints if long else None)
    except Exception as error:  # whatever the cause, the other cells go on
        return {"failed": f"{type(error).__name__}: {str(error)[:300]}"}
    finally:
        jax.clear_caches()
    shutil.rmtree(checkpoints, ignore_errors=True)
    curves = {
        name: [round(entry[name], 4) if name in entry else None for entry in result.history]
        for name in _CURVES
        if name in result.history[-1]
    }
    return {
        **{name: round(metrics[name], 4) for name in _METRICS if name in metrics},
        **({"resumed": True} if result.resumed_from_step else {}),
        **({"rows": mode.smoke_rows, "made": cell.data in mode.made} if mode.smoke_rows else {}),
        "hardware": hardware(),
        "curves": curves,
    }
