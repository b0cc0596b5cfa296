"""A user's batch, checked and flattened into the rows that a method sees."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ...errors import InputError
from ...models.outputs import Outputs
from ...rows.labels import Labels


class Given(NamedTuple):
    """A batch as the user gave it."""

    logits: Any
    labels: Any = None
    features: Any = None
    rows: Any = None
    mask: Any = None
    weights: Any = None


class LogitBatch(NamedTuple):
    outputs: Outputs  # [B, K] and [B, D]
    labels: Labels  # [B, A]
    rows: Array  # [B]
    weights: Array  # [B]; 0 where masked
    is_named: Any = None  # [B], where the user gave `rows`

    @property
    def weighted_labels(self) -> Labels:
        return self.labels._replace(shares=self.labels.shares * self.weights[:, None])


def per_label(values: Any, shape: tuple[int, ...], name: str, dtype: Any = jnp.float32) -> Array:
    """A mask or weights in the labels' shape. One value for a row holds for all of its tokens or tags."""
    values = jnp.asarray(1 if values is None else values, dtype)
    if values.ndim < len(shape) and values.shape == shape[: values.ndim]:
        values = values.reshape(*values.shape, *[1] * (len(shape) - values.ndim))
    try:
        return jnp.broadcast_to(values, shape)
    except ValueError:
        raise InputError(f"{name} must have the labels' shape {shape}, not {values.shape}") from None


def _as_labels(labels: Any, shape: tuple[int, ...]) -> Labels:
    if isinstance(labels, Labels):
        return labels
    if labels is None:
        raise InputError("give the labels; only head='pairs' goes without")
    labels = jnp.asarray(labels)
    if labels.shape != shape or not jnp.issubdtype(labels.dtype, jnp.integer):
        raise InputError(
            f"labels must be class indices of shape {shape}, not {labels.dtype} of shape {labels.shape}"
        )
    return Labels(jnp.maximum(labels, 0)[..., None].astype(int), (labels >= 0)[..., None].astype(jnp.float32))


def flat_batch(given: Given, num_classes: int) -> LogitBatch:
    shape = jnp.shape(given.logits)[:-1]
    if jnp.shape(given.logits)[-1:] != (num_classes,) or not shape:
        raise InputError(f"logits must have shape (rows, ..., {num_classes}), not {jnp.shape(given.logits)}")
    size = math.prod(shape)
    if not size:
        raise InputError(f"the batch is empty: its logits have shape {jnp.shape(given.logits)}")
    labels = jax.tree.map(lambda each: jnp.reshape(each, (size, -1)), _as_labels(given.labels, shape))
    weights = (per_label(given.mask, shape, "mask") * per_label(given.weights, shape, "weights")).ravel()
    features = jnp.zeros(shape) if given.features is None else given.features
    outputs = (jnp.reshape(each, (size, -1)).astype(jnp.float32) for each in (given.logits, features))
    # A masked row's outputs may be anything, even NaN.
    counts = (labels.weight * weights > 0)[:, None]
    kept = Outputs._make(jnp.where(counts | jnp.isfinite(each), each, 0) for each in outputs)
    if given.rows is None:
        return LogitBatch(kept, labels, jnp.zeros(size, int), weights)
    rows = (
        jnp.ravel(given.rows)
        if jnp.size(given.rows) == size
        else per_label(given.rows, shape, "rows", int).ravel()
    )
    return LogitBatch(kept, labels, rows, weights, jnp.ones(size, bool))
