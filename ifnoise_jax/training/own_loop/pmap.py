"""The library's training step under `jax.pmap`, for people who write their own loop."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array

from ...errors import InputError
from ...methods.protocol import Method, Stage
from ...models.stored import Model
from ...rows.arrays import PyTree, as_key
from ..api import checked_data
from ..evaluation import Evaluator, NetworkSnapshot, observed
from ..feed import Feed
from ..loop import StageKeys, first_train_state
from ..plan import epoch_order, plan_stages, split_rows
from ..setup import choose, resolve_setup
from ..sharding import Layout
from ..step import Batch, StepFunctions, TrainState, batch_labels

_AXIS = "devices"


def _first_copy(tree: PyTree) -> PyTree:
    return jax.tree.map(
        lambda leaf: (
            np.array(leaf.addressable_data(0)).reshape(leaf.shape[1:])
            if isinstance(leaf, jax.Array) and not leaf.is_fully_addressable
            else np.array(leaf)[0]
        ),
        tree,
    )


class PmapStage:
    """One stage of a recipe.

    Attributes:
        step: the pmapped (state, batch) -> state, with a leading device axis. It donates the state.

    """

    def __init__(self, trainer: "PmapTrainer", index: int, learner: StepFunctions, rows: np.ndarray) -> None:
        self._trainer = trainer
        self._index = index
        self._learner = learner
        self._rows = rows
        self._stage = trainer._setup.recipe[index]
        self._keys = StageKeys.derive(trainer._key, index)
        self.name = self._stage.name
        self.epochs = learner.problem.epochs
        labels = jax.tree.map(jax.numpy.asarray, learner.problem.labels)
        spread = functools.partial(jax.pmap, axis_name=_AXIS, devices=trainer._all_devices, donate_argnums=0)
        self.step = spread(lambda state, batch: learner.step(self._keys.steps, state, batch, _AXIS))
        self._end_epoch = spread(lambda state: learner.end_epoch(state, labels))

    def _copied(self, tree: PyTree) -> PyTree:
        copies = jax.tree.map(lambda leaf: np.stack([leaf] * len(self._trainer._devices)), tree)
        return jax.pmap(lambda own: own, devices=self._trainer._all_devices)(copies)

    def end_epoch(self, state: TrainState) -> TrainState:
        """Closes an epoch, and lets the method read the held-out rows."""
        state = self._end_epoch(state)
        if self._learner.method.observe is None:
            return state
        variables, method, reader = _first_copy((state.model_variables, state.method, state.reader))
        snapshot = self._trainer._snapshot(variables, self._learner.method, method, reader)
        after = observed(snapshot, snapshot.held_out(), self._learner.steps_per_epoch)
        return state._replace(method=self._copied(after))

    def begin(self, state: TrainState | None = None) -> TrainState:
        """The stage's first state, on every device, from the `state` in which the stage before ended."""
        trainer = self._trainer
        previous = None
        ended = None
        before = trainer.stages[self._index - 1]._learner
        if (state is None) != (self._index == 0):
            raise InputError("the first stage begins from None, and each later one from the state before it")
        if state is not None:
            ended = _first_copy(state)
            previous = trainer._snapshot(ended.model_variables, before.method, ended.method, ended.reader)
        same_optimizer = before.optimizer is self._learner.optimizer
        first = first_train_state(
            self._keys, self._stage, self._learner, trainer._initialize, previous, ended, same_optimizer
        )
        return self._copied(first)

    def batches(self, epoch: int) -> Iterator[Batch]:
        """An epoch's batches in `train`'s order, shaped [local devices, rows a device, ...]."""
        trainer = self._trainer
        problem = self._learner.problem
        for line in epoch_order(self._keys.order, epoch, self._rows, trainer._setup.options):
            own = line.reshape(len(trainer._all_devices), -1)[
                [device in trainer._devices for device in trainer._all_devices]
            ]
            labels, rows = batch_labels(problem.labels, own.ravel())
            batch = Batch(
                trainer._inputs[np.asarray(rows)], labels, rows, own.ravel() >= 0, trainer._side.take(rows)
            )
            yield jax.tree.map(
                lambda leaf: np.reshape(leaf, (len(trainer._devices), -1, *leaf.shape[1:])), batch
            )


class PmapTrainer:
    """Takes `train`'s arguments, and hands over the `stages` instead of running them.

    Choosing an epoch and saving are then the caller's. docs/scaling.md shows the loop.

    Args:
        key: a PRNG key or a seed.
        inputs: [N, ...].
        labels: [N] or [N, annotators].
        method: a name, a `Method` or stages.
        model: a name or a Flax module.
        num_classes: K; by default one more than the largest label.
        true_labels: as for `train`.
        annotators: as for `train`.
        devices: by default all, on every host.
        **settings: as for `train`.

    Attributes:
        stages: each has `name`, `epochs`, `begin(state)`, `batches(epoch)`, `step(state, batch)` and
            `end_epoch(state)`.
    """

    def __init__(
        self,
        key: Array | int,
        inputs: Any,
        labels: Any,
        method: str | Method | Sequence[Stage] = "tv-if",
        model: Any = None,
        *,
        num_classes: int | None = None,
        true_labels: Any = None,
        annotators: Any = None,
        devices: Sequence[Any] | None = None,
        **settings: Any,
    ) -> None:
        self._key = as_key(key)
        self._all_devices = sorted(devices or jax.devices(), key=lambda device: device.process_index)
        self._devices = [
            device for device in self._all_devices if device.process_index == jax.process_index()
        ]
        self._inputs, targets = checked_data(
            inputs, labels, num_classes, not isinstance(model, str | None), annotators
        )
        targets = targets if true_labels is None else targets.with_truth(true_labels, num_classes is None)
        self._num_classes = targets.num_classes
        self._side = targets.side
        choice = choose(method, model, settings)
        self._setup = setup = resolve_setup(choice, self._inputs.shape, self._num_classes, targets)
        self._initialize = setup.initializer(self._inputs)
        options = setup.options
        if options.batch_size % len(self._all_devices):
            raise InputError(
                f"batch_size {options.batch_size} must be a multiple of the {len(self._all_devices)} devices"
            )
        self._training_rows, held_out = split_rows(
            jax.random.fold_in(self._key, 0), targets, options.validation_share
        )
        layout = Layout(options.batch_size, self._devices[:1])
        evaluator = Evaluator(setup.module, layout, options.batch_size)
        feed = Feed(self._inputs, layout)
        self._snapshot = functools.partial(
            NetworkSnapshot, evaluator, feed, targets.labels, self._training_rows, held_out, targets=targets
        )
        plans = plan_stages(setup.recipe, options, targets, self._training_rows)
        self.stages = [
            PmapStage(self, index, learner, plans[index].rows)
            for index, learner in enumerate(setup.learners(plans, targets))
        ]

    def model(self, state: TrainState) -> Model:
        """The network in `state`."""
        setup = self._setup
        shape = tuple(self._inputs.shape[1:])
        return Model(
            setup.module, _first_copy(state.model_variables), shape, self._num_classes, setup.architecture
        )
