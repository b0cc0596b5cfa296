"""A batch that devices share. Each works on its own rows, and they exchange sums or a few numbers a row.

Under `jit` the compiler adds the sums itself. Under `pmap` and `shard_map` these functions do, along the axes
that `split_along` names. Elsewhere they do nothing.
"""

import contextlib
import contextvars
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.sharding import NamedSharding, PartitionSpec

_BLOCK = 8
_LEAST_BLOCK = 4


class NamedAxes(NamedTuple):
    rows: str | None = None
    classes: str | None = None


_AXES: contextvars.ContextVar[NamedAxes | None] = contextvars.ContextVar("axes", default=None)


def named_axes() -> NamedAxes:
    return _AXES.get() or NamedAxes()


@contextlib.contextmanager
def split_along(axes: NamedAxes) -> Iterator[None]:
    """While a function is traced: its arrays are one device's share along these axes."""
    token = _AXES.set(axes)
    try:
        yield
    finally:
        _AXES.reset(token)


def axis_size(name: str | None) -> int:
    return jax.lax.axis_size(name) if name else 1


def batch_size(own_rows: int) -> int:
    return own_rows * axis_size(named_axes().rows)


def batch_sum(tree: Any) -> Any:
    """From each device's sums to the whole batch's."""
    name = named_axes().rows
    return jax.lax.psum(tree, name) if name else tree


def device_mean(tree: Any) -> Any:
    name = named_axes().rows
    return jax.lax.pmean(tree, name) if name else tree


def row_gradient(gradient: Array) -> Array:
    """The batch loss's true gradient by a device's own rows.

    Unless JAX tracks which values vary, it counts the loss once for each device that holds it.
    """
    name = named_axes().rows
    if name is None:
        return gradient
    one = 1.0 + 0 * jax.lax.axis_index(name)
    return gradient / jax.grad(batch_sum)(one)


def joined(array: Any, name: str | None, axis: int = 0) -> Any:
    """An all-gather, written as a sum so that `shard_map` knows that every device holds the same."""
    if name is None or jnp.ndim(array) == 0:
        return array
    array = jnp.asarray(array)
    shape = list(array.shape)
    shape[axis] *= axis_size(name)
    first = array.shape[axis] * jax.lax.axis_index(name)
    placed = jax.lax.dynamic_update_slice_in_dim(jnp.zeros(shape, array.dtype), array, first, axis)
    return jax.lax.psum(placed, name).astype(array.dtype)


def own_part(array: Array, name: str | None, axis: int = 0) -> Array:
    if name is None:
        return array
    size = array.shape[axis] // axis_size(name)
    return jax.lax.dynamic_slice_in_dim(array, size * jax.lax.axis_index(name), size, axis)


def all_rows(tree: Any) -> Any:
    """The whole batch's, on every device. For a few numbers a row, and never for logits or features."""

    def whole(array: Array) -> Array:
        if name := named_axes().rows:
            return joined(array, name)
        mesh = jax.typeof(array).sharding.mesh
        if mesh.empty or mesh.size == 1 or not mesh.are_all_axes_auto:
            return array
        return jax.lax.with_sharding_constraint(array, NamedSharding(mesh, PartitionSpec()))

    return jax.tree.map(whole, tree)


def own_rows(array: Array) -> Array:
    return own_part(array, named_axes().rows)


def block_size(rows: int) -> int:
    """Rows of a whole batch are paired within blocks of this many, however many devices share it."""
    size = math.gcd(rows, _BLOCK)
    return size if size >= _LEAST_BLOCK else rows


def holds_whole_blocks(own: int, name: str | None) -> bool:
    return own % block_size(own * axis_size(name)) == 0


def draw_shifts(key: Array, own: int, count: int) -> Array:
    """For `shifted`."""
    return jax.random.randint(key, (count,), 1, max(block_size(batch_size(own)), 2))


def shifted(array: Array, shift: Array) -> Array:
    """For each row, the one that is `shift` places before it in its block."""
    blocks = array.reshape(-1, block_size(batch_size(len(array))), *array.shape[1:])
    return jnp.roll(blocks, shift, 1).reshape(array.shape)


def of_partners(array: Array, partners: Array) -> Array:
    """`array[partners]`, where each row's partner is in its own block."""
    size = block_size(batch_size(len(array)))
    blocks = jax.vmap(lambda block, places: block[places])(
        array.reshape(-1, size, *array.shape[1:]), partners.reshape(-1, size) % size
    )
    return blocks.reshape(array.shape)


def row_shares(weights: Array) -> Array:
    """Each row's share of the whole batch's weight, or 0 where there is none."""
    total = batch_sum(weights.sum())
    return weights / jnp.where(total > 1e-18, total, jnp.inf)
