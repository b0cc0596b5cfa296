"""One stage of a method, a step at a time. `train` and `make_correction` both run on this."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from ...core.devices import all_rows, device_mean, row_gradient
from ...core.precision import exact
from ...models.outputs import Outputs
from ...rows.arrays import PyTree
from ...rows.labels import Labels
from ..protocol import Method, MethodState, Problem, Progress, Snapshot, Stage, Views


def _optimizer(method: Method, problem: Problem) -> optax.GradientTransformation:
    return method.optimizer(problem) if method.optimizer else optax.set_to_zero()


class Context(NamedTuple):
    """The fields of `Views` besides the networks' outputs."""

    guesses: Array | None
    partners: Array
    own_share: Array
    real: Array
    weights: Array | float = 1.0


class Stepped(NamedTuple):
    loss: Array
    state: MethodState
    optimizer: PyTree


class Stepper(NamedTuple):
    method: Method
    problem: Problem
    soft: bool = False  # as in `Progress`

    @property
    def steps_per_epoch(self) -> int:
        return self.problem.steps // self.problem.epochs

    def progress(self, step: Array) -> Progress:
        return Progress(step, step // self.steps_per_epoch, self.problem.epochs, soft=self.soft)

    def first_optimizer(self, state: MethodState) -> PyTree:
        return _optimizer(self.method, self.problem).init(state.learned)

    def step(
        self,
        key: Array,
        state: MethodState,
        optimizer: PyTree,
        outputs: Outputs,
        labels: Labels,
        rows: Array,
        step: Array,
        context: Context | None = None,
        aside: Array | None = None,
    ) -> Stepped:
        """On the rows that `core.devices` knows of.

        The loss can be differentiated, and the next state is a constant.
        """
        own = state._replace(rows=jax.tree.map(lambda table: table[rows], state.rows))

        learn_rows = self.method.learn_rows
        progress = self.progress(step)._replace(aside=aside)

        @exact
        def objective(outputs: Outputs, learned: PyTree, free: PyTree) -> tuple[Array, MethodState]:
            current = MethodState(learned, own.shared, free if learn_rows else own.rows)
            return self.method.loss(
                key, current, Views._make((*outputs, *context)) if context else outputs, labels, progress
            )

        gradient = jax.value_and_grad(objective, (1, 2), has_aux=True)
        (loss, after), gradients = gradient(outputs, state.learned, own.rows if learn_rows else ())
        after, (own_gradient, by_rows) = jax.lax.stop_gradient((after, gradients))
        own_gradient = device_mean(own_gradient)
        if learn_rows:
            after = after._replace(rows=learn_rows(after.rows, jax.tree.map(row_gradient, by_rows), progress))
        updates, optimizer = _optimizer(self.method, self.problem).update(
            own_gradient, optimizer, state.learned
        )
        real = context.real if context else labels.weight > 0
        targets = jnp.where(real, rows, self.problem.num_rows)  # past the end: dropped
        targets, touched = (
            all_rows((targets, after.rows)) if jax.tree.leaves(after.rows) else (targets, after.rows)
        )
        tables = jax.tree.map(lambda table, new: table.at[targets].set(new, mode="drop"), state.rows, touched)
        return Stepped(
            loss,
            MethodState(optax.apply_updates(state.learned, updates), after.shared, tables),
            optimizer,
        )

    def step_alone(
        self,
        key: Array,
        state: MethodState,
        optimizer: PyTree,
        outputs: Outputs,
        labels: Labels,
        rows: Array,
        step: Array,
        real: Array | None = None,
        weights: Array | float = 1.0,
        aside: Array | None = None,
    ) -> Stepped:
        """`step` from one network's outputs on one view, which stand in for all that the method asks for."""
        if (passes := self.method.passes) is None:
            return self.step(key, state, optimizer, outputs, labels, rows, step, None, aside)
        shape = (passes.networks, len(passes.views))
        held = jax.lax.stop_gradient(outputs.logits)
        guesses = jnp.tile(held, (passes.networks, len(passes.guesses), 1, 1)) if passes.guesses else None
        own = jnp.tile(jnp.arange(len(rows)), (len(passes.views), 1))
        context = Context(guesses, own, jnp.float32(1), labels.weight > 0 if real is None else real, weights)
        tiled = Outputs._make(jnp.tile(each, (*shape, 1, 1)) for each in outputs)
        return self.step(key, state, optimizer, tiled, labels, rows, step, context)

    def end_epoch(self, state: MethodState, labels: Labels, last_step: Array) -> MethodState:
        return (
            exact(self.method.end_epoch)(state, labels, self.progress(last_step))
            if self.method.end_epoch
            else state
        )


def first_method_state(key: Array, stage: Stage, problem: Problem, previous: Snapshot | None) -> MethodState:
    """The method's state at the start of a stage, with what it takes from the stage before."""
    init_key, start_key = jax.random.split(key)
    state = blank = stage.method.init(init_key, problem)
    if previous is not None and stage.start:
        state = stage.start(start_key, blank, previous)
    elif previous is not None and stage.carry:
        state = stage.carry(blank, previous.state)
    if len({jax.tree.structure(state), jax.tree.structure(blank)}) > 1:
        raise TypeError(f"stage {stage.name!r}: start must return a state with the structure that init gives")
    return state
