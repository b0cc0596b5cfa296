"""The one training step, a pure function that runs under `jit` with sharding and under `pmap`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from ..core.keys import example_keys
from ..errors import InputError
from ..labels import Labels
from ..methods.protocol import Method, MethodState, Problem
from ..methods.stepping import Stepped, Stepper, with_slopes
from ..models.linen import apply_network
from ..runtime.arrays import PyTree


class TrainState(NamedTuple):
    variables: PyTree  # the module's collections: params, batch statistics and so on
    optimizer: PyTree
    method: MethodState
    method_optimizer: PyTree
    step: Array  # within the stage
    loss_sum: Array  # since the epoch began; kept here so that no step waits for the host


class Batch(NamedTuple):
    inputs: PyTree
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

    module: Any
    method: Method
    optimizer: optax.GradientTransformation
    problem: Problem
    rate: Callable[[Array], Array]
    augment: Callable[[Array, PyTree], PyTree] | None = None  # of one example

    @property
    def stepper(self) -> Stepper:
        return Stepper(self.method, self.problem)

    @property
    def steps_per_epoch(self) -> int:
        return self.stepper.steps_per_epoch

    def initial_state(self, variables: PyTree, method: MethodState) -> TrainState:
        return TrainState(
            variables,
            self.optimizer.init(variables["params"]),
            method,
            self.stepper.first_optimizer(method),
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
            inputs = jax.vmap(self.augment)(example_keys(augment_key, len(batch.rows), axis_name), inputs)
        if axis_name and hasattr(module, "axis_name"):
            module = module.clone(axis_name=axis_name)
        elif axis_name:
            dropout_key = jax.random.fold_in(dropout_key, jax.lax.axis_index(axis_name))
        labels, rows = gather((batch.labels, batch.rows))

        def objective(params: PyTree) -> tuple[Array, tuple[PyTree, Stepped]]:
            outputs, changed = apply_network(
                module, {**state.variables, "params": params}, inputs, dropout_key
            )
            if outputs.logits.shape[1] != self.problem.num_classes:
                raise InputError(
                    f"the model gives {outputs.logits.shape[1]} logits for {self.problem.num_classes} classes"
                )
            outputs = gather(outputs)
            after = self.stepper.step(
                method_key, state.method, state.method_optimizer, outputs, labels, rows, state.step
            )
            return with_slopes(after.loss, after.slopes, outputs), (changed, after)

        params = state.variables["params"]
        gradients, (changed, after) = jax.grad(objective, has_aux=True)(params)
        if axis_name:
            gradients = jax.lax.pmean(gradients, axis_name)
            changed = jax.tree.map(
                lambda leaf: (
                    jax.lax.pmean(leaf, axis_name) if jnp.issubdtype(leaf.dtype, jnp.floating) else leaf
                ),
                changed,
            )
        updates, optimizer = self.optimizer.update(gradients, state.optimizer, params)
        params = optax.apply_updates(params, optax.tree.scale(self.rate(state.step), updates))
        variables = {**state.variables, **changed, "params": params}
        return TrainState(
            variables, optimizer, after.state, after.optimizer, state.step + 1, state.loss_sum + after.loss
        )

    def end_epoch(self, state: TrainState, labels: Labels) -> TrainState:
        method = self.stepper.end_epoch(state.method, labels, state.step - 1)
        return state._replace(method=method, loss_sum=jnp.zeros_like(state.loss_sum))
