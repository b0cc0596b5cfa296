"""A saved state, in today's structure. Release 0.3 had no noise floor, and 0.2 no guard at all."""

import contextlib
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ...core import CompactMatrix
from ...core.simplex import normalize_rows
from ...errors import InputError
from ...methods.protocol import MethodState
from ...methods.shared.guard_state import GuardState
from ..checkpoints.older_guards import before_the_floor, tally_of, with_the_floor
from .stages import Stages
from .state import FORMAT_VERSION, CorrectionState

_NOT_OURS = "that is not a state of this correction; make it with the arguments that the saved run had"


def _is_flat(saved: Any) -> bool:
    return isinstance(saved, list | tuple) and not hasattr(saved, "_fields")


def _at(saved: Any, *path: Any) -> Any:
    """Savers turn named tuples into dicts, and tuples into lists or dicts."""
    for name in path:
        if isinstance(saved, Mapping):
            saved = saved[name if name in saved else str(name)]
        else:
            saved = saved[name] if isinstance(name, int) else getattr(saved, name)
    return saved


def _as(saved: Any, blank: Any) -> Any:
    if np.shape(saved) != blank.shape:
        raise ValueError
    return np.asarray(saved, blank.dtype)


def _by_name(saved: Any, blank: Any) -> Any:
    def read(path: Any, leaf: Any) -> Any:
        names = (jax.tree_util.keystr((key,), simple=True) for key in path)
        return _as(_at(saved, *(int(name) if name.isdigit() else name for name in names)), leaf)

    return jax.tree.map_with_path(read, blank)


def _by_place(leaves: Any, blank: Any) -> Any:
    return jax.tree.map(_as, jax.tree.unflatten(jax.tree.structure(blank), leaves), blank)


def _guarded(old: list[Any], blank: MethodState, confusion: Any, steps: int) -> MethodState:
    """The recent counts seed the guard's. What was learned or estimated is known by its shape."""

    def found(wanted: Any, otherwise: Any = None) -> Any:
        fallback = wanted if otherwise is None else jnp.broadcast_to(otherwise, wanted.shape)
        return next((_as(leaf, wanted) for leaf in old if np.shape(leaf) == wanted.shape), fallback)

    guard = blank.shared._replace(age=blank.shared.age + steps * blank.shared.pace)
    if not isinstance(confusion, CompactMatrix):
        matrix = normalize_rows(confusion)
        guard = guard._replace(
            tally=tally_of(matrix, guard.tally),
            bases=jax.tree.map(lambda bases: found(bases, matrix), guard.bases),
        )
    return MethodState(jax.tree.map(found, blank.learned), guard, jax.tree.map(found, blank.rows))


def _from_release_0_2(saved: Any, blank: CorrectionState, stages: Stages) -> CorrectionState:
    is_flat = _is_flat(saved)
    *scalars, confusion = (
        _at(saved, place if is_flat else name) for place, name in enumerate(CorrectionState._fields[:5])
    )
    is_large = isinstance(blank.confusion, CompactMatrix) and np.size(confusion) == 0
    confusion = blank.confusion if is_large else _as(confusion, blank.confusion)
    state = CorrectionState._make(
        (*map(_as, scalars, blank), confusion, blank.methods, blank.reader, blank.kind)
    )
    if not is_flat and len(_at(saved, "methods")) != len(blank.methods):
        raise ValueError
    if not any(isinstance(method.shared, GuardState) for method, _ in blank.methods):
        methods = (
            _by_place(saved[5:], blank.methods) if is_flat else _by_name(_at(saved, "methods"), blank.methods)
        )
        return state._replace(methods=methods)
    index = int(state.stage)
    method, optimizer = blank.methods[index]
    if isinstance(method.shared, GuardState):
        old = saved[5:] if is_flat else jax.tree.leaves(_at(saved, "methods", index, 0))
        method = _guarded(old, method, confusion, int(state.step - stages.firsts[index]))
    if jax.tree.leaves(method.learned):  # only a last stage learns
        count = len(jax.tree.leaves(optimizer))
        optimizer = (
            _by_place(saved[-count:], optimizer)
            if is_flat
            else _by_name(_at(saved, "methods", index, 1), optimizer)
        )
    return state._replace(methods=(*blank.methods[:index], (method, optimizer), *blank.methods[index + 1 :]))


def _read(saved: Any, blank: CorrectionState) -> CorrectionState:
    state = _by_place(saved, blank) if _is_flat(saved) else _by_name(saved, blank)
    if len(jax.tree.leaves(saved)) != len(jax.tree.leaves(state)):
        raise ValueError
    return state


def _kind_of(saved: Any) -> Any:
    if not _is_flat(saved):
        return saved.get("kind") if isinstance(saved, Mapping) else getattr(saved, "kind", None)
    last = np.asarray(saved[-1] if saved else ())
    return last if last.shape == (2,) and last.dtype.kind == "i" else None


def _from_release_0_3(saved: Any, blank: CorrectionState, stages: Stages) -> CorrectionState:
    old = _read(
        saved, before_the_floor(blank._replace(reader=None, kind=None), stages.steppers[0].problem.compact)
    )
    return old._replace(
        methods=with_the_floor(old.methods, blank.methods), reader=blank.reader, kind=blank.kind
    )


def restored(saved: Any, blank: CorrectionState, stages: Stages) -> CorrectionState:
    mismatches = (AttributeError, LookupError, TypeError, ValueError)
    if (kind := _kind_of(saved)) is not None:
        if kind[0] > FORMAT_VERSION:
            raise InputError("that state is from a newer ifnoise_jax; upgrade to open it")
        with contextlib.suppress(*mismatches):
            if kind[1] == stages.kind[1]:
                return _read(saved, blank)
        raise InputError(_NOT_OURS)
    with contextlib.suppress(*mismatches):
        return _from_release_0_3(saved, blank, stages)
    paths = (
        jax.tree_util.keystr(path, simple=True, separator=".") for path, _ in jax.tree.leaves_with_path(saved)
    )
    with contextlib.suppress(*mismatches):
        if not any(".tally" in path for path in paths):
            return _from_release_0_2(saved, blank, stages)
    raise InputError(_NOT_OURS)
