"""`train`: arrays in; a model and the noise matrix out."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from jax import Array

from ..labels import Votes, check_labels
from ..methods.protocol import Method, Stage
from ..models.stored import Model
from ..runtime.arrays import as_key, check_inputs, digest
from .checkpoint import Checkpoints
from .evaluation import NetworkSnapshot, class_level_matrix
from .loop import Loop, Monitor
from .setup import Choice, choose, resolve_setup
from .sharding import to_host


@dataclasses.dataclass(frozen=True)
class Result:
    """What `train` found.

    Attributes:
        model: the network at the epoch that was best on the held-out given labels.
        last_model: the network at the last epoch.
        transition_matrix: T[i, j] = P(given = j | true = i).
        transition_source: "method", "mean by predicted class" (of T(x)), "refitted" or "after training".
        history: a dictionary of figures an epoch.
        chosen_epoch: counts from 1, over all stages.
        settings: every setting, given or default.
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


def train(
    key: Array | int,
    inputs: Any,
    labels: Any,
    method: str | Method | Sequence[Stage] = "tv-if",
    model: str | nn.Module | None = None,
    *,
    num_classes: int | None = None,
    checkpoint_dir: str | Path | None = None,
    monitor: Monitor | None = None,
    devices: Sequence[Any] | None = None,
    progress: bool = False,
    **settings: Any,
) -> Result:
    """Trains a classifier through label noise.

    Args:
        key: a PRNG key or a seed. The same key gives the same result.
        inputs: [N, ...]; images are [N, height, width, channels]. A memory map is streamed.
        labels: class indices [N], or [N, annotators] with -1 where an annotator gave none.
        method: a name from `ifnoise methods`, or a `Method` or stages of your own.
        model: a name, or a Flax module that returns logits. By default `cnn` for images of at
            least 16 x 16, and otherwise `mlp`.
        num_classes: K; by default one more than the largest label.
        checkpoint_dir: saves each epoch there, and continues from a checkpoint that it finds.
        monitor: snapshot -> figures to add to an epoch's history. It changes nothing else.
        devices: those to spread the batch over; by default all.
        progress: show a bar on a terminal.
        **settings: any that `ifnoise methods` lists. `optimizer` may be an optax optimiser,
            and `transition` a known T.

    Returns:
        The model, the noise matrix and the history.
    """
    key, inputs = as_key(key), check_inputs(inputs)
    columns, num_classes = check_labels(labels, len(inputs), num_classes)
    choice = choose(method, model, settings)
    return train_chosen(
        key,
        inputs,
        Votes.from_columns(columns),
        num_classes,
        choice,
        checkpoint_dir,
        monitor,
        devices,
        progress,
    )


def train_chosen(
    key: Array,
    inputs: Any,
    votes: Votes,
    num_classes: int,
    choice: Choice,
    checkpoint_dir: str | Path | None = None,
    monitor: Monitor | None = None,
    devices: Sequence[Any] | None = None,
    progress: bool = False,
) -> Result:
    """`train`, once its arguments are checked."""
    setup = resolve_setup(choice, inputs.shape, num_classes)
    checkpoints = None
    if checkpoint_dir is not None:
        identity = {
            "key": jax.random.key_data(key).tolist(),
            "data_digest": digest(inputs, *votes.identity()),
        }
        checkpoints = Checkpoints(
            Path(checkpoint_dir), {**identity, "num_classes": num_classes, **setup.settings}
        )
    loop = Loop(
        key,
        setup.recipe,
        setup.module,
        setup.initializer(inputs),
        setup.optimizer,
        inputs,
        votes.distributions(),
        num_classes,
        setup.options,
        devices,
        checkpoints,
        monitor,
    )
    outcome = loop.run(progress)
    report = setup.recipe[-1].report
    refitted = report(outcome.chosen) if report else None
    matrix, source = (
        class_level_matrix(outcome.chosen, num_classes) if refitted is None else (refitted, "refitted")
    )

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
    )


def training_metrics(result: Result) -> dict[str, Any]:
    return {
        "chosen_epoch": result.chosen_epoch,
        "epochs": len(result.history),
        "transition_source": result.transition_source,
        "transition_estimated_after_training": result.transition_source == "after training",
        "device_count": result.device_count,
        "resumed_from_step": result.resumed_from_step,
    }
