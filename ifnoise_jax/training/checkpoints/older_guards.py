"""The guard's state as releases before 0.4 stored it, which had no floor, or no guard at all."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from ...core import CompactMatrix, Tally
from ...core.compact import as_dense, compacted
from ...methods.shared.guard_state import GuardState
from ...rows.arrays import PyTree

_SEEDED_ROWS = 20_000.0  # enough to outweigh the prior, and soon forgotten
_SURE_BINS = 5


def _is_guard(node: Any) -> bool:
    return isinstance(node, GuardState)


def _with_curve(old: Tally, blank: Tally) -> Tally:
    """The sure rows and the others each fill their bins evenly, so the floor is the sure rows' noise."""
    sure = jnp.stack([old.sure.sum(1).sum(), old.sure.diagonal().sum()])
    others = jax.nn.relu(jnp.stack([old.predicted.sum(), old.agreed.sum()]) - sure)
    bins = blank.curve.shape[-1]
    curve = jnp.where(
        jnp.arange(bins) < _SURE_BINS, sure[:, None] / _SURE_BINS, others[:, None] / (bins - _SURE_BINS)
    )
    is_compacted = isinstance(blank.sure, CompactMatrix) and not isinstance(old.sure, CompactMatrix)
    zeros = 0 * old.margins  # the next batch ranks its rows afresh
    return old._replace(
        sure=compacted(as_dense(old.sure)) if is_compacted else old.sure,
        margins=zeros,
        squares=zeros,
        ranked=zeros,
        curve=curve,
    )


def tally_of(matrix: Array, blank: Tally) -> Tally:
    """Counts that give this T, for a state that was stored before there was a guard."""
    counts = max(_SEEDED_ROWS / len(matrix), 200) * matrix
    zeros = jnp.zeros(len(matrix))
    return _with_curve(Tally(counts.sum(1), jnp.diag(counts), zeros, counts.sum(0), counts, zeros), blank)


def before_the_floor(tree: PyTree, compact: bool = False) -> PyTree:
    """The structure and the shapes that release 0.3 gave this tree."""

    def older(guard: Any) -> Any:
        if not _is_guard(guard):
            return guard
        tally = Tally(*guard.tally[:6])
        if isinstance(tally.sure, CompactMatrix) and not compact:
            tally = tally._replace(sure=jax.ShapeDtypeStruct(2 * tally.predicted.shape, jnp.float32))  # type: ignore[arg-type]
        return guard._replace(tally=tally, gauge=None)

    return jax.tree.map(older, tree, is_leaf=_is_guard)


def with_the_floor(old: PyTree, blank: GuardState | PyTree) -> PyTree:
    """From a tree of `before_the_floor`'s structure. `blank` is a first state of today's."""

    def todays(guard: Any, first: Any) -> Any:
        if not _is_guard(guard):
            return guard
        for_tags = jax.vmap if guard.age.ndim else lambda function: function
        tally = for_tags(_with_curve)(jax.tree.map(jnp.asarray, guard.tally), first.tally)
        return guard._replace(tally=tally, gauge=first.gauge)

    return jax.tree.map(todays, old, blank, is_leaf=_is_guard)
