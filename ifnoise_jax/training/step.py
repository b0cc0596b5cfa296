"""The one training step, a pure function that runs under `jit` with sharding and under `pmap`."""

from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax import Array

from ..core.keys import example_keys
from ..errors import InputError
from ..labels import Labels
from ..methods.protocol import Method, MethodState, Problem, Progress
from ..models.linen import apply_network
from ..runtime.arrays import PyTree
from .augment import crop_and_flip


class TrainState(NamedTuple):
    variables: PyTree  # the module's collections: params, batch statistics and so on
    optimizer: PyTree
    method: MethodState
    method_optimizer: PyTree
    step: Array  # within the stage
    loss_sum: Array  # since the epoch began; kept here so that no step waits for the host


class Batch(NamedTuple):
    inputs: Array
    labels: Labels
    rows: Array  # each example's row number, by which the step finds its part of the method's state


def batch_labels(labels: Labels, order: Array) -> tuple[Labels, Array]:
    """The labels and row numbers of one line of an epoch's order, with its padding masked."""
    is_real = order >= 0
    rows = jnp.where(is_real, order, ~order)
    chosen = labels.take(rows)
    return chosen._replace(shares=chosen.shares * is_real[..., None]), rows


class Learner(NamedTuple):
    """All that a stage's step is made from."""

    module: nn.Module
    method: Method
    optimizer: optax.GradientTransformation
    problem: Problem
    rate: Callable[[Array], Array]
    augment: bool = False

    @property
    def steps_per_epoch(self) -> int:
        return self.problem.steps // self.problem.epochs

    def _method_optimizer(self) -> optax.GradientTransformation:
        return self.method.optimizer(self.problem) if self.method.optimizer else optax.set_to_zero()

    def _progress(self, step: Array) -> Progress:
        return Progress(step, step // self.steps_per_epoch, self.problem.epochs)

    def initial_state(self, variables: PyTree, method: MethodState) -> TrainState:
        return TrainState(
            variables,
            self.optimizer.init(variables["params"]),
            method,
            self._method_optimizer().init(method.learned),
            jnp.zeros((), jnp.int32),
            jnp.zeros((), jnp.float32),
        )

    def step(
        self,
        key: Array,
        state: TrainState,
        batch: Batch,
        gather: Callable[[PyTree], PyTree],
        axis_name: str | None = None,
    ) -> TrainState:
        """One update. `gather` turns a device's share of an array into the global batch's."""
        augment_key, dropout_key, method_key = jax.random.split(jax.random.fold_in(key, state.step), 3)
        inputs, module = batch.inputs, self.module
        if self.augment:
            inputs = jax.vmap(crop_and_flip)(example_keys(augment_key, len(inputs), axis_name), inputs)
        if axis_name and hasattr(module, "axis_name"):
            module = module.clone(axis_name=axis_name)
        elif axis_name:
            dropout_key = jax.random.fold_in(dropout_key, jax.lax.axis_index(axis_name))
        labels, rows = gather((batch.labels, batch.rows))
        method_state = state.method._replace(rows=jax.tree.map(lambda table: table[rows], state.method.rows))

        def objective(params: PyTree, learned: PyTree) -> tuple[Array, tuple[PyTree, MethodState]]:
            outputs, changed = apply_network(
                module, {**state.variables, "params": params}, inputs, dropout_key
            )
            if outputs.logits.shape[1] != self.problem.num_classes:
                raise InputError(
                    f"the model gives {outputs.logits.shape[1]} logits for {self.problem.num_classes} classes"
                )
            loss, after = self.method.loss(
                method_key,
                method_state._replace(learned=learned),
                gather(outputs),
                labels,
                self._progress(state.step),
            )
            return loss, (changed, after)

        params, learned = state.variables["params"], state.method.learned
        (loss, (changed, after)), gradients = jax.value_and_grad(objective, (0, 1), has_aux=True)(
            params, learned
        )
        if axis_name:
            gradients, changed = jax.lax.pmean((gradients, changed), axis_name)

        updates, optimizer = self.optimizer.update(gradients[0], state.optimizer, params)
        params = optax.apply_updates(params, optax.tree.scale(self.rate(state.step), updates))
        updates, method_optimizer = self._method_optimizer().update(
            gradients[1], state.method_optimizer, learned
        )

        targets = jnp.where(labels.weight > 0, rows, self.problem.num_rows)  # past the end: dropped
        tables = jax.tree.map(
            lambda table, new: table.at[targets].set(new, mode="drop"), state.method.rows, after.rows
        )
        return TrainState(
            {**state.variables, **changed, "params": params},
            optimizer,
            MethodState(optax.apply_updates(learned, updates), after.shared, tables),
            method_optimizer,
            state.step + 1,
            state.loss_sum + loss,
        )

    def end_epoch(self, state: TrainState, labels: Labels) -> TrainState:
        method = state.method
        if self.method.end_epoch:
            method = self.method.end_epoch(method, labels, self._progress(state.step - 1))
        return state._replace(method=method, loss_sum=jnp.zeros_like(state.loss_sum))
