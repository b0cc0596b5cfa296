"""Random keys that do not depend on how a batch is spread over devices."""

import jax
import jax.numpy as jnp
from jax import Array


def example_keys(key: Array, count: int, axis_name: str | None = None) -> Array:
    """A key for each of a device's `count` examples, from its place in the global batch."""
    offset = jax.lax.axis_index(axis_name) * count if axis_name else 0
    return jax.vmap(jax.random.fold_in, (None, 0))(key, offset + jnp.arange(count))
