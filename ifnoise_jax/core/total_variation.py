"""Total-variation regularisation (Zhang, Niu and Sugiyama, 2021)."""

import functools
from collections.abc import Callable
from typing import Any

import chex
import jax
import jax.numpy as jnp
from jax import Array

from .devices import batch_sum, draw_shifts, shifted
from .precision import exact


@exact
def total_variation(first: Array, second: Array) -> Array:
    """d_TV(p, q) = ||p - q||_1 / 2 (TV paper).

    Args:
        first: [K], p.
        second: [K], q.

    Returns:
        [], from 0 to 1.

    >>> float(total_variation(jnp.array([1.0, 0.0]), jnp.array([0.25, 0.75])))
    0.75
    """
    chex.assert_rank(first, 1)
    chex.assert_equal_shape([first, second])
    difference = first - second
    # jnp.abs has gradient 1 at 0, which would push two equal predictions in one direction.
    return 0.5 * jnp.sum(jnp.sign(difference) * difference)


def mean_over_pairs(
    key: Array, distances: Callable[..., Array], rows: Any, weights: Array, count: int
) -> Array:
    """R, from `count` pairs for each row within its block, so that no device needs another's rows."""
    total = weight = jnp.zeros(())
    for shift in draw_shifts(key, len(weights), count):
        others, their_weights = jax.tree.map(functools.partial(shifted, shift=shift), (rows, weights))
        total += (weights * their_weights) @ jax.vmap(distances)(rows, others)
        weight += weights @ their_weights
    total, weight = batch_sum((total, weight))
    return total / jnp.maximum(weight, 1e-12)


@exact
def pairwise_total_variation(key: Array, probs: Array, num_pairs: int, weights: Array | None = None) -> Array:
    """The regulariser R: mean d_TV over pairs of rows drawn with replacement (TV paper).

    Args:
        key: a PRNG key.
        probs: [B, K], the batch's predictions.
        num_pairs: how many pairs are drawn.
        weights: [B]. A pair counts by their product, so that padding counts for nothing.

    Returns:
        [], R.
    """
    chex.assert_rank(probs, 2)
    first, second = jax.random.randint(key, (2, num_pairs), 0, len(probs))
    distances = jax.vmap(total_variation)(probs[first], probs[second])
    if weights is None:
        return distances.mean()
    pair_weights = weights[first] * weights[second]
    return pair_weights @ distances / jnp.maximum(pair_weights.sum(), 1e-12)
