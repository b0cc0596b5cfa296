"""Counting, in NumPy or in JAX."""

from typing import Any

import jax


def add_confusions(counts: Any, classes: Any, labels: Any, weights: Any) -> Any:
    """`counts`, plus `weights` at [classes, labels], which broadcast. NumPy counts stay in NumPy."""
    if isinstance(counts, jax.Array):
        return counts.at[classes, labels].add(weights)
    xp = counts.__array_namespace__()
    cells, weights = xp.broadcast_arrays(classes * counts.shape[1] + labels, weights)
    return counts + xp.bincount(cells.ravel(), weights.ravel(), counts.size).reshape(counts.shape)


def segment_sum(values: Any, segments: Any, size: int) -> Any:
    """[size]: the sum of the `values` in each segment. NumPy arrays stay in NumPy."""
    if isinstance(values, jax.Array):
        return jax.ops.segment_sum(values.ravel(), segments.ravel(), size)
    return values.__array_namespace__().bincount(segments.ravel(), values.ravel(), size)
