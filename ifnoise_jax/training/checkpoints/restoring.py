"""A checkpoint of any format, as today's state."""

import functools
from collections.abc import Mapping
from typing import Any

import jax

from ...methods.protocol import MethodState, Stage
from ...rows.arrays import PyTree
from ..record import Record
from ..step import TrainState
from .format_1 import Leaves, guarded_leaves, is_before_the_guard
from .older_guards import before_the_floor, with_the_floor


def restored(
    leaves: Mapping[str, Leaves],
    about: Mapping[str, Any],
    stage: Stage,
    shape: TrainState,
    blank: MethodState,
) -> tuple[Record, TrainState, tuple[PyTree, MethodState] | None]:
    """The record, the state, and the best epoch's variables and method state.

    `about` is the checkpoint's record, and `shape` and `blank` are of its `stage` today.
    """
    record = Record(**about["loop"])
    has_no_floor = about["format_version"] < 3
    if is_before_the_guard(about["identity"]):
        leaves = guarded_leaves(leaves, shape, blank)
        record.rescore(stage)
        has_no_floor = False
    if has_no_floor:
        shape = shape._replace(method=before_the_floor(shape.method))
    upgraded = functools.partial(with_the_floor, blank=blank) if has_no_floor else lambda same: same

    best = None
    if leaves["best"] and record.best_score is not None:
        variables, method = jax.tree.unflatten(
            jax.tree.structure((shape.variables, shape.method)), leaves["best"]
        )
        best = variables, upgraded(method)
    state = jax.tree.unflatten(jax.tree.structure(shape), leaves["state"])
    return record, state._replace(method=upgraded(state.method)), best
