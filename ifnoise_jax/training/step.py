"""The one training step, a pure function that runs under `jit` with sharding and under `pmap`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from ..core.devices import NamedAxes, joined, split_along
from ..core.keys import example_keys
from ..core.precision import exact
from ..errors import InputError
from ..methods.protocol import Method, MethodState, Passes, Problem, splits_rows
from ..methods.shared.label_reader import LabelReader, ReadLabels
from ..methods.shared.stepping import Stepped, Stepper
from ..models.linen import apply_network
from ..rows.arrays import PyTree
from ..rows.labels import Labels, SideEvidence
from .margins import no_margins, with_batch
from .views import Viewer


class NetworkState(NamedTuple):
    variables: PyTree
    optimizer: PyTree


class TrainState(NamedTuple):
    variables: PyTree  # the module's collections: params, batch statistics and so on
    optimizer: PyTree
    method: MethodState
    method_optimizer: PyTree
    step: Array  # within the stage
    loss_sum: Array  # since the epoch began; kept here so that no step waits for the host
    # Checkpoints hold the leaves by position, so a field that a run does not use has none.
    peers: tuple[NetworkState, ...] = ()  # the networks after the first
    averages: tuple[PyTree, ...] = ()  # of each network's variables
    margins: Any = None
    reader: Any = None  # a `ReaderState`

    @property
    def networks(self) -> tuple[NetworkState, ...]:
        return NetworkState(self.variables, self.optimizer), *self.peers

    @property
    def model_variables(self) -> PyTree:
        return self.averages[0] if self.averages else self.variables


class Batch(NamedTuple):
    inputs: PyTree
    labels: Labels
    rows: Array  # each example's row number, by which the step finds its part of the method's state
    real: Array | None = None  # false for padding; by default, for the rows without a label
    side: SideEvidence = SideEvidence()


def batch_labels(labels: Labels, order: Array) -> tuple[Labels, Array]:
    """The labels and row numbers of one line of an epoch's order, with its padding masked."""
    is_real = order >= 0
    rows = jnp.where(is_real, order, ~order)
    chosen = labels.take(rows)
    return chosen._replace(shares=chosen.shares * is_real[..., None]), rows


class StepFunctions(NamedTuple):
    """All that a stage's step is made from."""

    module: Any
    method: Method
    optimizer: optax.GradientTransformation
    problem: Problem
    rate: Callable[[Array], Array]
    augment: Callable[[Array, PyTree], PyTree] | None = None  # of one example
    keeps_margins: bool = False
    reader: LabelReader | None = None
    class_weights: Any = None

    @property
    def stepper(self) -> Stepper:
        return Stepper(self.method, self.problem, self.reader is not None)

    @property
    def steps_per_epoch(self) -> int:
        return self.stepper.steps_per_epoch

    @property
    def passes(self) -> Passes:
        return self.method.passes or Passes()

    def initial_state(
        self, variables: PyTree, method: MethodState, peers: Sequence[PyTree] = ()
    ) -> TrainState:
        """`peers` are the other networks' variables; without them only the state's shapes are right."""
        networks = (variables, *(peers or [variables] * (self.passes.networks - 1)))
        first, *others = (NetworkState(each, self.optimizer.init(each["params"])) for each in networks)
        return TrainState(
            *first,
            method,
            self.stepper.first_optimizer(method),
            jnp.zeros((), jnp.int32),
            jnp.zeros((), jnp.float32),
            tuple(others),
            networks if self.passes.averaging else (),
            no_margins(self.problem.num_rows) if self.keeps_margins else None,
            self.reader.init() if self.reader else None,
        )

    def step(self, key: Array, state: TrainState, batch: Batch, axis_name: str | None = None) -> TrainState:
        """One update, from one device's share of the batch if there is an `axis_name`."""
        is_split = splits_rows(self.method, len(batch.rows), axis_name)
        with split_along(NamedAxes(axis_name if is_split else None)):
            return self._step(key, state, batch, None if is_split else axis_name, axis_name)

    def _step(
        self, key: Array, state: TrainState, batch: Batch, gathered: str | None, axis_name: str | None
    ) -> TrainState:
        def gather(tree: PyTree) -> PyTree:
            """For a method that needs the whole batch."""
            return jax.tree.map(lambda leaf: joined(leaf, gathered), tree)

        augment_key, dropout_key, method_key = jax.random.split(jax.random.fold_in(key, state.step), 3)
        inputs = batch.inputs
        module = self.module
        networks = state.networks
        context = None
        if axis_name and hasattr(module, "axis_name"):
            module = module.clone(axis_name=axis_name)
        elif axis_name:
            dropout_key = jax.random.fold_in(dropout_key, jax.lax.axis_index(axis_name))
        dropout_keys = [
            dropout_key,
            *(jax.random.fold_in(dropout_key, 2 + n) for n in range(len(state.peers))),
        ]
        labels, rows, side = gather((batch.labels, batch.rows, batch.side))
        real = labels.weight > 0 if batch.real is None else gather(batch.real)
        viewer = Viewer(self.passes, self.augment, gather, axis_name)
        if self.method.passes:
            guessers = [
                functools.partial(_logits, module, each, self.class_weights)
                for each in state.averages or [network.variables for network in networks]
            ]
            inputs, context = viewer.prepare(augment_key, inputs, real, guessers)
        elif self.augment:
            inputs = jax.vmap(self.augment)(example_keys(augment_key, len(batch.rows), axis_name), inputs)

        def objective(params: list[PyTree]) -> tuple[Array, tuple[PyTree, Stepped, Array, Any]]:
            each, changed = zip(
                *(
                    apply_network(module, {**network.variables, "params": own}, inputs, key)
                    for network, own, key in zip(networks, params, dropout_keys, strict=True)
                ),
                strict=True,
            )
            if (width := each[0].logits.shape[1]) != self.problem.num_classes:
                raise InputError(f"the model gives {width} logits for {self.problem.num_classes} classes")
            each = tuple(own._replace(logits=unweighted(own.logits, self.class_weights)) for own in each)
            outputs = viewer.by_view(each, len(self.passes.views)) if context else gather(each[0])
            read = ReadLabels(labels)
            reader = None
            if self.reader:
                seen = jax.tree.map(lambda leaf: leaf[0, 0], outputs) if context else outputs
                reader = exact(self.reader.learn)(state.reader, seen, labels, side, 1.0 * real, rows)
                read = exact(self.reader.read)(reader, seen, labels, side).scaled(real)
                read = read.merged() if context else read
            after = self.stepper.step(
                method_key,
                state.method,
                state.method_optimizer,
                outputs,
                read.labels,
                rows,
                state.step,
                context,
            )
            after = after._replace(loss=read.total(after.loss, outputs.logits))
            return after.loss, (changed, after, outputs.logits, reader)

        gradients, (changed, after, logits, reader) = jax.grad(objective, has_aux=True)(
            [network.variables["params"] for network in networks]
        )
        if axis_name:
            gradients, changed = jax.tree.map(
                lambda leaf: jax.lax.pmean(leaf, axis_name) if _is_float(leaf) else leaf, (gradients, changed)
            )
        updated = [
            self._updated(state.step, *each) for each in zip(networks, gradients, changed, strict=True)
        ]
        margins = state.margins
        if margins is not None:
            if context:  # a guess is unmixed
                logits = (logits if context.guesses is None else context.guesses)[0, 0]
            margins = with_batch(margins, logits, labels, rows)
        return TrainState(
            *updated[0],
            after.state,
            after.optimizer,
            state.step + 1,
            state.loss_sum + after.loss,
            tuple(updated[1:]),
            tuple(
                self._averaged(old, new.variables) for old, new in zip(state.averages, updated, strict=False)
            ),
            margins,
            reader,
        )

    def _updated(
        self, step: Array, network: NetworkState, gradients: PyTree, changed: PyTree
    ) -> NetworkState:
        params = network.variables["params"]
        updates, optimizer = self.optimizer.update(gradients, network.optimizer, params)
        params = optax.apply_updates(params, optax.tree.scale(self.rate(step), updates))
        return NetworkState({**network.variables, **changed, "params": params}, optimizer)

    def _averaged(self, average: PyTree, variables: PyTree) -> PyTree:
        decay = self.passes.averaging
        return jax.tree.map(
            lambda old, new: new + decay * (old - new) if _is_float(new) else new, average, variables
        )

    def end_epoch(self, state: TrainState, labels: Labels) -> TrainState:
        method = self.stepper.end_epoch(state.method, labels, state.step - 1)
        return state._replace(method=method, loss_sum=jnp.zeros_like(state.loss_sum))


def unweighted(logits: Any, class_weights: Any) -> Any:
    """Logit adjustment (Menon et al., 2021). A method that fits these leaves the network with the optimum of
    the class-weighted loss, and its own counts of the labels as they are.
    """
    return logits if class_weights is None else logits - np.log(class_weights / class_weights.mean())


def _is_float(leaf: Array) -> bool:
    return jnp.issubdtype(leaf.dtype, jnp.floating)


def _logits(module: Any, variables: PyTree, class_weights: Any, inputs: PyTree) -> Array:
    return unweighted(apply_network(module, variables, inputs)[0].logits, class_weights)
