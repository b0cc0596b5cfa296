"""Reading a checkpoint of format 1, in which `tvd`, `tv-if` and the `if-*` methods had no guard.

The network, its optimiser and the place in the run are kept. The method's T seeds the guard's counts.
"""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ...core import dirichlet_mean
from ...methods import METHODS
from ...methods.protocol import MethodState
from ...methods.shared.guard_state import GuardState
from ...support.settings import declared_settings
from ..step import TrainState
from .older_guards import tally_of

_FUSION = {"transition": "ptd", "correlation": 0.0, "gain": None}
_DEFAULTS: dict[str, dict[str, Any]] = {
    "tv-if": {
        "gamma": 2.0,
        "prior": 300.0,
        "memory": 0.2,
        "evening": 0.05,
        "forward_share": None,
        "correlation": 0.0,
        "refit": True,
    },
    "tvd": {"gamma": 0.1, "prior": 30.0, "memory": 0.1, "evening": None},
    "if-f": _FUSION,
    "if-r": _FUSION,
    "if-f-v": {**_FUSION, "revision_rate": 0.1},
}

Leaves = list[np.ndarray]


def is_before_the_guard(settings: Mapping[str, Any]) -> bool:
    return settings.get("method") in _DEFAULTS and "published" not in settings


def todays_settings(stored: Mapping[str, Any], current: Mapping[str, Any]) -> dict[str, Any]:
    """A run's stored settings, in which each that was left at its default then follows today's."""
    if not is_before_the_guard(stored) or stored["method"] != current.get("method"):
        return dict(stored)
    today = declared_settings(METHODS[stored["method"]].build)
    moved = {
        name: today[name].default
        for name, old in _DEFAULTS[stored["method"]].items()
        if stored.get(name) == old and current.get(name) != old
    }
    # The papers' own methods were the published ones, and may continue as either.
    return {**stored, **moved, "published": stored["method"] != "tv-if" and current.get("published")}


def _method_state(old: Leaves, blank: MethodState, step: int) -> MethodState:
    """`old` holds what was learned, then Dirichlet counts or bases and their weights, or nothing."""
    learned, old = (old[0], old[1:]) if jax.tree.leaves(blank.learned) else ((), old)
    guard = blank.shared._replace(age=blank.shared.age + step * blank.shared.pace)
    if not old:  # a warm-up under cross-entropy
        return blank._replace(shared=guard)
    has_bases = old[0].ndim == 3
    bases = old[0] if has_bases else dirichlet_mean(jnp.asarray(old[0]))[None]
    weights = old[1] if has_bases and len(old) > 1 and old[1].shape[1:] == (len(bases),) else None
    matrix = jnp.average(bases, 0, None if weights is None else weights.mean(0))
    guard = guard._replace(
        tally=tally_of(matrix, guard.tally), bases=bases if jax.tree.leaves(guard.bases) else ()
    )
    return MethodState(learned, guard, weights if jax.tree.leaves(blank.rows) else ())


def guarded_leaves(leaves: Mapping[str, Leaves], shape: TrainState, blank: MethodState) -> dict[str, Leaves]:
    """The leaves of the state and of the best epoch, with the method's part as it is today."""
    if not isinstance(blank.shared, GuardState):
        return dict(leaves)

    def count(*trees: Any) -> int:
        return len(jax.tree.leaves(trees))

    state = leaves["state"]
    first = count(shape.variables, shape.optimizer)
    last = len(state) - count(shape[TrainState._fields.index("step") :])
    # An optimiser of nothing, as without the tilt, holds only its count of steps.
    old = state[first:last]
    step = int(state[last])
    kept = last - count(shape.method_optimizer)
    method = jax.tree.leaves(_method_state(old, blank, step))
    best = leaves["best"]
    variables = count(shape.variables)
    return {
        "state": [*state[:first], *method, *state[kept:]],
        "best": best and [*best[:variables], *jax.tree.leaves(_method_state(best[variables:], blank, step))],
    }
