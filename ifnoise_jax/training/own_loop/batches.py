"""A user's batch, checked and flattened into the rows that a method sees."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ...core.simplex import normalize
from ...errors import InputError
from ...models.outputs import Outputs
from ...rows.labels import Labels, SideEvidence


class Given(NamedTuple):
    """A batch as the user gave it."""

    logits: Any
    labels: Any = None
    features: Any = None
    rows: Any = None
    mask: Any = None
    weights: Any = None
    true_labels: Any = None
    annotators: Any = None


class LogitBatch(NamedTuple):
    outputs: Outputs  # [B, K] and [B, D]
    labels: Labels  # [B, A]
    rows: Array  # [B]
    weights: Array  # [B]; 0 where masked
    is_named: Any = None  # [B], where the user gave `rows`
    side: SideEvidence = SideEvidence()

    @property
    def weighted_labels(self) -> Labels:
        return self.labels.scaled(self.weights)

    @property
    def counts(self) -> Array:
        """[B]: what each row counts for in the mean."""
        truth = self.side.truth
        return self.weights * (
            self.labels.weight if truth is None else jnp.where(truth >= 0, 1, self.labels.weight)
        )

    @property
    def named_rows(self) -> Array | None:
        return None if self.is_named is None else self.rows


def per_label(values: Any, shape: tuple[int, ...], name: str, dtype: Any = jnp.float32) -> Array:
    """A mask or weights in the labels' shape. One value for a row holds for all of its tokens or tags."""
    values = jnp.asarray(1 if values is None else values, dtype)
    if values.ndim < len(shape) and values.shape == shape[: values.ndim]:
        values = values.reshape(*values.shape, *[1] * (len(shape) - values.ndim))
    try:
        return jnp.broadcast_to(values, shape)
    except ValueError:
        raise InputError(f"{name} must have the labels' shape {shape}, not {values.shape}") from None


def is_soft(given: Given) -> bool:
    labels = given.labels
    if isinstance(labels, Labels | None) or jnp.shape(labels) != jnp.shape(given.logits):
        return False
    return jnp.issubdtype(jnp.result_type(labels), jnp.floating)


def _as_labels(given: Given) -> Labels:
    *shape, size = jnp.shape(given.logits)
    if isinstance(given.labels, Labels):
        return given.labels
    if given.labels is None:
        raise InputError("give the labels; only head='pairs' goes without")
    labels = jnp.asarray(given.labels)
    if is_soft(given):
        is_bad = ~((labels >= 0) & (labels <= 1.001))  # a class out of range makes the loss NaN
        return Labels(
            jnp.where(is_bad, size, jnp.arange(size)), jnp.where(is_bad, 1, labels).astype(jnp.float32)
        )
    has_votes = given.annotators is not None and labels.ndim == len(shape) + 1
    if list(labels.shape[: -1 if has_votes else None]) != shape or not jnp.issubdtype(
        labels.dtype, jnp.integer
    ):
        raise InputError(
            f"labels must be class indices of shape {tuple(shape)}, not {labels.dtype} of shape "
            f"{labels.shape}; "
            "soft labels are floats shaped as the logits, and several votes need annotators="
        )
    votes = labels if has_votes else labels[..., None]
    return Labels(jnp.maximum(votes, 0).astype(int), normalize(1.0 * (votes >= 0), 0).astype(jnp.float32))


def _side_evidence(given: Given, labels: Labels) -> SideEvidence:
    """Flat, as the rows are."""
    shape = jnp.shape(given.logits)[:-1]
    truth = annotators = None
    if given.true_labels is not None:
        if jnp.shape(given.true_labels) != shape or jnp.result_type(given.true_labels).kind not in "iu":
            raise InputError(
                f"true_labels must be class indices of shape {shape}, with -1 where none is known"
            )
        truth = jnp.ravel(given.true_labels).astype(int)
    if given.annotators is not None:
        if is_soft(given):
            raise InputError("annotators give whole class indices, and these labels are soft")
        annotators = per_vote(given.annotators, labels.classes.shape).reshape(math.prod(shape), -1)
    is_one_label = is_soft(given) or isinstance(given.labels, Labels)
    return SideEvidence(truth, annotators, jnp.ones(math.prod(shape), bool) if is_one_label else None)


def per_vote(annotators: Any, shape: tuple[int, ...]) -> Array:
    """In the shape of the votes [B, ..., A]. A row's annotators hold for all of its tokens or tags."""
    annotators = jnp.asarray(annotators, int)
    if annotators.ndim == 1 and shape[-1] == 1:
        annotators = annotators[:, None]
    if annotators.ndim == 2:
        annotators = jnp.expand_dims(annotators, range(1, len(shape) - 1))
    try:
        return jnp.broadcast_to(annotators, shape)
    except ValueError:
        raise InputError(f"annotators must have the labels' shape {shape}, not {annotators.shape}") from None


def flat_batch(given: Given, num_classes: int) -> LogitBatch:
    shape = jnp.shape(given.logits)[:-1]
    if jnp.shape(given.logits)[-1:] != (num_classes,) or not shape:
        raise InputError(f"logits must have shape (rows, ..., {num_classes}), not {jnp.shape(given.logits)}")
    size = math.prod(shape)
    if not size:
        raise InputError(f"the batch is empty: its logits have shape {jnp.shape(given.logits)}")
    labels = _as_labels(given)
    side = _side_evidence(given, labels)
    labels = jax.tree.map(lambda each: jnp.reshape(each, (size, -1)), labels)
    weights = (per_label(given.mask, shape, "mask") * per_label(given.weights, shape, "weights")).ravel()
    features = jnp.zeros(shape) if given.features is None else given.features
    outputs = (jnp.reshape(each, (size, -1)).astype(jnp.float32) for each in (given.logits, features))
    # A masked row's outputs may be anything, even NaN.
    is_labelled = (labels.weight > 0) | (False if side.truth is None else side.truth >= 0)
    counts = (is_labelled & (weights > 0))[:, None]
    kept = Outputs._make(jnp.where(counts | jnp.isfinite(each), each, 0) for each in outputs)
    if given.rows is None:
        return LogitBatch(kept, labels, jnp.zeros(size, int), weights, None, side)
    rows = (
        jnp.ravel(given.rows)
        if jnp.size(given.rows) == size
        else per_label(given.rows, shape, "rows", int).ravel()
    )
    return LogitBatch(kept, labels, rows, weights, jnp.ones(size, bool), side)
