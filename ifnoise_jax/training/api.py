"""`train`: arrays in; a model and the noise matrix out."""

import dataclasses
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax import Array
from scipy.special import softmax

from ..core.meshes import on_its_own_devices
from ..errors import InputError
from ..methods.protocol import Method, Stage
from ..methods.shared.guard_state import NoiseReading
from ..models.stored import Model
from ..rows.arrays import as_key, digest
from ..rows.sources import Examples, as_source
from ..support.paths import as_path
from .batch_stream import BatchStream
from .checkpoints.saving import Checkpoints
from .evaluation import NetworkSnapshot, class_level_matrix
from .loop import Loop, Monitor, Watching
from .lost_classes import lost_class_notes, lost_classes
from .noise_report import noise_of, unsettled_notes, with_side_evidence
from .setup import Choice, choose, resolve_setup
from .sharding import to_host
from .targets import Targets, checked_targets


@dataclasses.dataclass(frozen=True)
class Result:
    """What `train` found.

    Attributes:
        model: the network at the epoch that was best on the held-out given labels.
        last_model: the network at the last epoch.
        transition_matrix: T[i, j] = P(given = j | true = i).
        transition_source: "method", "mean by predicted class" (of T(x)), "refitted",
            "true labels", "annotators",
            "after training", "noise floor" (at an epoch too early for the loss to use it), or
            "not shown": a rough estimate, from a run that could not tell.
        history: a dictionary of figures an epoch.
        chosen_epoch: counts from 1, over all stages.
        settings: every setting, given or default.
        margins: with `margins=True`, each label's mean margin over training [N]. The lowest are the likeliest
            to be wrong. NaN for a row that was held out or has no label.
        mean_predictions: for a method that keeps them, each row's running mean of its predictions [N, K].
        lost_classes: those that `model` predicts for under a twentieth as many training rows as are labelled
            so. `train` warns if there are any.
        noise: for a guarded method, what the run could tell of its labels.
        annotator_matrix: with `annotators`, a function from one's number to their T.
    """

    model: Model
    last_model: Model = dataclasses.field(repr=False)
    transition_matrix: np.ndarray
    transition_source: str
    history: list[dict[str, Any]] = dataclasses.field(repr=False)
    chosen_epoch: int
    settings: dict[str, Any]
    device_count: int
    resumed_from_step: int | None
    margins: np.ndarray | None = dataclasses.field(default=None, repr=False)
    mean_predictions: np.ndarray | None = dataclasses.field(default=None, repr=False)
    lost_classes: tuple[int, ...] = ()
    noise: NoiseReading | None = None
    annotator_matrix: Callable[[int], Array] | None = dataclasses.field(default=None, repr=False)


@on_its_own_devices
def train(
    key: Array | int,
    inputs: Any,
    labels: Any = None,
    method: str | Method | Sequence[Stage] = "tv-if",
    model: Any = None,
    *,
    num_classes: int | None = None,
    true_labels: Any = None,
    annotators: Any = None,
    validation: tuple[Any, Any] | None = None,
    class_weights: Any = None,
    checkpoint_dir: str | Path | None = None,
    monitor: Monitor | None = None,
    callback: Callable[[dict[str, Any]], object] | None = None,
    devices: Sequence[Any] | None = None,
    progress: bool = False,
    **settings: Any,
) -> Result:
    """Trains a classifier through label noise.

    Args:
        key: a PRNG key or a seed. The same key gives the same result.
        inputs: [N, ...]; images are [N, height, width, channels]. A memory map is streamed. A module of
            your own may take integers, or a dict or tuple of arrays. A Grain `MapDataset` of examples is
            streamed, as is an iterator of batches, which needs `num_classes`, `epochs` and `epoch_steps`.
        labels: class indices [N]; votes [N, votes], with -1 for none; or soft labels [N, K]. None if each
            element of `inputs` is a pair (input, label), or a dict with a "label".
        method: a name from `ifnoise methods`, or a `Method` or stages of your own.
        model: a name, or a linen or NNX module that returns logits; its weights are kept.
            By default `cnn` for images of at
            least 16 x 16, and otherwise `mlp`.
        num_classes: K; by default one more than the largest label.
        true_labels: [N], with -1 where none is known. They train the network, and teach how the other labels
            are to be read.
        annotators: who gave each vote, from 0: shaped as the labels, or [votes]. Each one's matrix is learnt.
        validation: (inputs, labels), to choose the epoch in place of the held-out rows.
        class_weights: [K], a dict by class, or "balanced": what each true class counts for.
        checkpoint_dir: local or remote. It saves each epoch there, and continues from a checkpoint that it
            finds.
        monitor: snapshot -> figures to add to the history, every `monitor_every` epochs and at any
            that may be kept. It changes nothing else.
        callback: gets each epoch's figures as a dict, for a logger.
        devices: those to spread the batch over; by default all.
        progress: show a bar on a terminal, or a line a minute in a log.
        **settings: any that `ifnoise methods` lists. `optimizer` may be an optax optimiser,
            `augment` a function (key, one example) -> example, and `transition` a known T.

    Returns:
        The model, the noise matrix and the history.
    """
    choice = choose(method, model, settings)
    stream = None
    is_own = not isinstance(model, str | None)
    if labels is None and not hasattr(inputs, "__getitem__"):
        if any(each is not None for each in (true_labels, annotators)):
            raise InputError("an iterator cannot name its rows' true labels or annotators; give arrays")
        choice, stream = _streamed(inputs, choice, num_classes, is_own)
        inputs = stream.sample
        labels = stream.columns

    inputs, targets = checked_data(inputs, labels, num_classes, is_own, annotators)
    if true_labels is not None:
        targets = targets.with_truth(true_labels, may_add_classes=num_classes is None)
    if class_weights is not None:
        targets = targets.with_class_weights(class_weights)
    if validation is not None:
        targets = targets.with_validation(*_checked_validation(validation, inputs.shape, is_own))
    watching = Watching(monitor, callback, progress)
    result = train_chosen(as_key(key), inputs, targets, choice, checkpoint_dir, watching, devices, stream)
    for note in training_notes(result):
        warnings.warn(note, stacklevel=3)  # past the decorator
    return result


def _streamed(
    batches: Any, choice: Choice, num_classes: int | None, is_own: bool
) -> tuple[Choice, BatchStream]:
    if num_classes is None or not choice.given.get("epoch_steps") or "epochs" not in choice.given:
        raise InputError("an iterator has no length, so give num_classes, epochs and epoch_steps")
    if jax.process_count() > 1 or choice.given.get("validation_share"):
        raise InputError(
            "an iterator cannot be shared among hosts, or have rows held out; give a Grain MapDataset"
        )
    stream = BatchStream(batches, num_classes, choice.given["epoch_steps"], is_own)
    return choice.with_values({"batch_size": stream.batch_size, "validation_share": 0.0}), stream


def _checked_validation(validation: Any, shape: tuple[int, ...], is_own: bool) -> tuple[Any, Any]:
    if not isinstance(validation, tuple | list) or len(validation) != 2:
        raise InputError("validation must be a pair (inputs, labels); validation_share holds rows out")
    inputs = as_source(validation[0], is_own, len(shape) == 1)
    if inputs.shape[1:] != shape[1:]:
        raise InputError(
            f"the validation rows have shape {inputs.shape[1:]}, and the training rows {shape[1:]}"
        )
    return inputs, validation[1]


def checked_data(
    inputs: Any, labels: Any, num_classes: int | None, keep_integers: bool, annotators: Any = None
) -> tuple[Any, Targets]:
    if labels is None:
        if hasattr(inputs, "shape") or isinstance(inputs, Mapping):
            raise InputError("give the labels; only a data set or an iterator holds its own")
        inputs = Examples(inputs, holds_labels=True)
        labels = inputs.labels()
    inputs = as_source(inputs, keep_integers, isinstance(inputs, tuple) and len(inputs) != len(labels))
    return inputs, checked_targets(labels, len(inputs), num_classes, annotators)


def train_chosen(
    key: Array,
    inputs: Any,
    targets: Targets,
    choice: Choice,
    checkpoint_dir: Any = None,
    watching: Watching | None = None,
    devices: Sequence[Any] | None = None,
    stream: BatchStream | None = None,
) -> Result:
    """`train`, once its arguments are checked."""
    num_classes = targets.num_classes
    setup = resolve_setup(choice, inputs.shape, num_classes, targets)
    checkpoints = None
    if checkpoint_dir is not None:
        # Format 1 knew integer inputs as floats.
        known = (
            inputs.astype(np.float32) if type(inputs) is np.ndarray and inputs.dtype == np.int32 else inputs
        )
        identity = {"key": jax.random.key_data(key).tolist(), "data_digest": digest(known, *targets.identity)}
        checkpoints = Checkpoints(
            as_path(checkpoint_dir), {**identity, "num_classes": num_classes, **setup.settings}
        )
    loop = Loop(key, setup, inputs, targets, devices, checkpoints, watching, stream)
    outcome = loop.run()
    report = setup.recipe[-1].report
    refitted = report(outcome.chosen) if report else None
    matrix, source = (
        class_level_matrix(outcome.chosen, num_classes) if refitted is None else (refitted, "refitted")
    )
    noise, matrix, source = noise_of(outcome.chosen.state, matrix, source)
    noise, matrix, source = with_side_evidence(outcome.chosen.reader, noise, matrix, source)

    def as_model(snapshot: NetworkSnapshot) -> Model:
        shape = tuple(inputs.shape[1:])
        return Model(setup.module, to_host(snapshot.variables), shape, num_classes, setup.architecture)

    return Result(
        as_model(outcome.chosen),
        as_model(outcome.last),
        np.array(matrix),
        source,
        outcome.record.history,
        outcome.record.best_epoch,
        setup.settings,
        loop.layout.device_count,
        outcome.resumed_from_step,
        outcome.margins,
        _mean_predictions(setup.recipe[-1], outcome.last),
        lost_classes(outcome.chosen, num_classes),
        noise,
        counts.matrix if (counts := outcome.chosen.reader and outcome.chosen.reader.annotators) else None,
    )


def _mean_predictions(stage: Stage, snapshot: NetworkSnapshot) -> np.ndarray | None:
    if stage.recall is None:
        return None
    means = np.array(stage.recall(snapshot.state))
    if len(unseen := np.flatnonzero(~means.any(1))):
        means[unseen] = softmax(snapshot.logits(unseen), axis=1)
    return means / means.sum(1, keepdims=True)


def training_notes(result: Result, class_names: Sequence[str] | None = None) -> list[str]:
    return [*lost_class_notes(result.lost_classes, class_names), *unsettled_notes(result.noise)]


def training_metrics(result: Result) -> dict[str, Any]:
    return {
        "chosen_epoch": result.chosen_epoch,
        "epochs": len(result.history),
        "transition_source": result.transition_source,
        "transition_estimated_after_training": result.transition_source == "after training",
        **({"noise": result.noise._asdict()} if result.noise else {}),
        "device_count": result.device_count,
        "resumed_from_step": result.resumed_from_step,
    }
