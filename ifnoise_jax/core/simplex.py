"""Arithmetic on probability vectors that stays finite at their edges."""

import jax
import jax.numpy as jnp
from jax import Array

from .precision import exact

Scalar = Array | float
Label = Array | int

TINY = 1e-30


def safe_log(values: Array) -> Array:
    """The logarithm, floored at log 1e-30, with a zero gradient below the floor."""
    return jnp.log(jnp.where(values > TINY, values, TINY))


def log_weighted_sum(weights: Array, log_probs: Array) -> Array:
    """log sum_i weights_i p_i, computed in log space so that it keeps its gradient at any logit gap."""
    return jax.nn.logsumexp(safe_log(weights) + log_probs)


def normalize(values: Array, fallback: Scalar, axis: int = -1) -> Array:
    """Scales `values` to sum to 1 along `axis`; a slice of zeros takes `fallback` instead."""
    total = values.sum(axis, keepdims=True)
    xp = values.__array_namespace__()
    # The gradient of a quotient squares the divisor, which must not underflow.
    usable = total > 1e-18
    return xp.where(usable, values / xp.where(usable, total, 1), fallback)


def normalize_rows(matrix: Array) -> Array:
    """Makes a non-negative square matrix row-stochastic; an empty row becomes the identity's."""
    return normalize(matrix, jnp.eye(matrix.shape[-1]))


@exact
def sample_class(key: Array, probs: Array) -> Array:
    """Draws a class from each vector along the last axis, with one random number a vector."""
    cumulative = jnp.cumsum(probs, -1)
    threshold = jax.random.uniform(key, (*probs.shape[:-1], 1)) * cumulative[..., -1:]
    return jnp.minimum((cumulative <= threshold).sum(-1), probs.shape[-1] - 1)
