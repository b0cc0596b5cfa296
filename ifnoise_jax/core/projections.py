"""Features of any width, as a fixed number of columns."""

import jax.numpy as jnp
from jax import Array

FOLDED_WIDTH = 256


def folded(features: Array) -> Array:
    """[B, D] -> [B, 256]: the sum of every 256th column, so a state's size need not follow the network's."""
    padded = jnp.pad(features, ((0, 0), (0, -features.shape[1] % FOLDED_WIDTH)))
    return padded.reshape(len(padded), -1, FOLDED_WIDTH).sum(1)
