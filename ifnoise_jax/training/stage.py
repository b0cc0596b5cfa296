"""What a stage starts with: its keys, its first state on the devices, and its compiled step."""

from collections.abc import Callable
from typing import NamedTuple

import jax
from jax import Array

from ..methods.protocol import Stage
from ..methods.shared.stepping import first_method_state
from ..rows.arrays import PyTree
from ..rows.labels import Labels, SideEvidence
from ..runtime.compiling import compiler_options
from .evaluation import NetworkSnapshot
from .feed import select
from .sharding import Layout, to_host
from .step import Batch, NetworkState, StepFunctions, TrainState, batch_labels


class StageKeys(NamedTuple):
    network: Array
    method: Array
    order: Array
    steps: Array

    @classmethod
    def derive(cls, key: Array, stage_index: int) -> "StageKeys":
        return cls(*jax.random.split(jax.random.fold_in(key, stage_index + 1), 4))


def first_train_state(
    keys: StageKeys,
    stage: Stage,
    learner: StepFunctions,
    initialize: Callable[[Array], PyTree],
    previous: NetworkSnapshot | None,
    ended: TrainState | None,
    same_optimizer: bool,
) -> TrainState:
    """A stage's first state, on the host. The stage before chose `previous`, and finished in `ended`."""
    method_state = first_method_state(keys.method, stage, learner.problem, previous)
    kept = []
    if previous and ended and not stage.restart:
        kept = to_host(
            [NetworkState(previous.variables, ended.optimizer), *ended.peers][: learner.passes.networks]
        )
    variables = [network.variables for network in kept] + [
        initialize(jax.random.fold_in(keys.network, index) if index else keys.network)
        for index in range(len(kept), learner.passes.networks)
    ]
    state = jax.jit(learner.initial_state)(variables[0], method_state, variables[1:])
    first, *peers = [*kept, *state.networks[len(kept) :]] if same_optimizer else state.networks
    carried = ended or state
    return to_host(
        state._replace(
            optimizer=first.optimizer, peers=tuple(peers), margins=carried.margins, reader=carried.reader
        )
    )


def state_shardings(layout: Layout, state: TrainState, split: bool) -> TrainState:
    def of_variables(variables: PyTree) -> PyTree:
        return {**layout.shardings(variables, False), "params": layout.shardings(variables["params"], split)}

    first, *peers = (
        NetworkState(of_variables(each.variables), layout.shardings(each.optimizer, split))
        for each in state.networks
    )
    return layout.shardings(state, False)._replace(
        **first._asdict(), peers=tuple(peers), averages=tuple(map(of_variables, state.averages))
    )


def compile_step(
    learner: StepFunctions, layout: Layout, resident: bool, state: TrainState
) -> Callable[..., TrainState]:
    """The jitted step. It finds its own batch from the step count, so the host sends it nothing new.

    With no `order`, what is `known` is of the batch's own rows.
    """

    def step(
        state: TrainState,
        key_data: Array,
        order: Array | None,
        known: tuple[Labels, SideEvidence],
        block: PyTree,
    ) -> TrainState:
        labels, side = known
        rows = jax.numpy.zeros(len(labels.classes), int)
        real = None
        if order is not None:
            line = order[state.step % len(order)]
            labels, rows = batch_labels(labels, line)
            real = line >= 0
            side = side.take(rows)
        batch = Batch(select(layout, block, rows, resident and order is not None), labels, rows, real, side)
        return learner.step(jax.random.wrap_key_data(key_data), state, batch)

    options = compiler_options(state.variables["params"])
    where = jax.tree.map(lambda leaf: leaf.sharding, state)
    return jax.jit(step, donate_argnums=0, out_shardings=where, compiler_options=options)
