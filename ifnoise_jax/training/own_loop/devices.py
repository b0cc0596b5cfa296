"""A batch that `pmap` or `shard_map` has split, put together as far as a method needs it."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from ...core.devices import NamedAxes, joined, own_part
from .batches import Given


def joined_along(axes: NamedAxes, given: Given) -> Given:
    """Whatever is shaped as the logits is split along the classes too."""
    shape = jnp.shape(given.logits)
    if (
        given.annotators is not None
        and given.labels.ndim > 1
        and given.annotators.shape == given.labels.shape[-1:]
    ):
        given = given._replace(annotators=jnp.tile(given.annotators, (shape[0], 1)))

    def whole(each: Any) -> Any:
        is_split = isinstance(each, jax.Array) and each.shape[: len(shape)] == shape
        return joined(each, axes.classes, len(shape) - 1) if is_split else each

    whole_rows = Given._make(map(whole, given))._replace(features=given.features)
    return jax.tree.map(lambda each: joined(each, axes.rows), whole_rows)


def own_share(axes: NamedAxes, result: Array, logits: Any) -> Array:
    """This device's part of a result for each row, or for each logit."""
    result = own_part(result, axes.rows)
    return own_part(result, axes.classes, -1) if result.ndim == jnp.ndim(logits) else result
