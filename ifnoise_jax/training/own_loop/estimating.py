"""The pass over all rows with which some stages begin. It runs on the host."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ...errors import InputError
from ...methods.protocol import Method, MethodState
from ...methods.shared.stepping import first_method_state
from ...rows.arrays import as_key
from ...rows.labels import Labels, Votes, check_labels
from ..sharding import placed_like, to_host
from .stages import Stages
from .state import CorrectionState


@dataclasses.dataclass
class _Pass:
    """A `Snapshot` of outputs that the user computed."""

    method: Method
    state: MethodState
    labels: Labels
    training_rows: np.ndarray
    validation_rows: np.ndarray
    outputs: Any

    def logits(self, rows: np.ndarray | None = None) -> np.ndarray:
        return self.outputs[0][slice(None) if rows is None else rows]

    def features(
        self, rows: np.ndarray | None = None, transform: Callable[[Array], Array] | None = None
    ) -> np.ndarray:
        if self.outputs[1] is None:
            raise InputError(
                "this method estimates T(x) from features, so give estimate features=, or use "
                "transition='anchors'"
            )
        values = np.asarray(self.outputs[1], np.float32)[slice(None) if rows is None else rows]
        return np.asarray(transform(jnp.asarray(values))) if transform else values


def _on_host(values: Any) -> Any:
    return to_host(values) if isinstance(values, jax.Array) else values


def estimate(
    stages: Stages,
    key: Array | int,
    state: CorrectionState,
    logits: Any,
    labels: Any,
    *,
    features: Any = None,
    held_out: Any = None,
) -> CorrectionState:
    if np.ndim(state.step):
        raise InputError("estimate runs on the host, so give it one device's copy of the state")
    index = int(np.searchsorted(stages.firsts[:-1], int(state.step), "right")) - 1
    index = min(index, int(state.stage) + 1)
    if index == 0 or stages.recipe[index].start is None:
        return state
    logits = np.asarray(_on_host(logits), np.float32)
    problem = stages.steppers[index].problem
    if stages.knows_rows and len(logits) != problem.num_rows:
        raise InputError(f"estimate needs the logits of all {problem.num_rows} rows, not of {len(logits)}")
    given = Votes.from_columns(check_labels(_on_host(labels), len(logits), stages.num_classes)[0])
    held_out = np.arange(len(logits))[[] if held_out is None else np.asarray(held_out)]
    training = np.setdiff1d(given.row, held_out)
    before = to_host(state)
    outputs = (logits, _on_host(features))
    method = stages.recipe[index - 1].method
    last = _Pass(method, before.methods[index - 1][0], given.distributions(), training, held_out, outputs)
    with jax.set_mesh(None):
        first = first_method_state(as_key(key), stages.recipe[index], problem, last)
        after = stages.entered(before, index, first)
    return placed_like(after, state)
