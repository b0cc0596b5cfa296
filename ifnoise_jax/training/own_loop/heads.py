"""What the logits mean. Each head turns its batch into rows of class logits, for the same stages."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from ...core.compact import Matrix
from ...core.devices import axis_size, batch_sum, named_axes
from ...core.simplex import normalize
from ...errors import InputError
from ...models.outputs import Outputs
from ...rows.labels import Labels
from .batches import Given, LogitBatch, flat_batch, per_label, per_vote
from .stages import Stages
from .state import CorrectionState, Verdicts


class ClassHead:
    """One class a row, under a softmax."""

    def __init__(self, stages: Stages) -> None:
        self.stages = stages

    def init(self, key: Array) -> CorrectionState:
        return self.stages.init(key)

    def rows_of(self, shape: tuple[int, ...]) -> int:
        """How many the method sees, for logits of this shape."""
        return math.prod(shape[:-1])

    def _batch(self, given: Given) -> LogitBatch:
        return flat_batch(given, self.stages.num_classes // axis_size(named_axes().classes))

    def loss(self, key: Array, state: CorrectionState, given: Given) -> tuple[Array, CorrectionState]:
        return self.stages.loss(key, state, self._batch(given))

    def losses(self, key: Array, state: CorrectionState, given: Given) -> tuple[Array, CorrectionState]:
        values, state = self.stages.losses(key, state, self._batch(given))
        return values.reshape(given.logits.shape[:-1]), state

    def judge(self, state: CorrectionState, given: Given) -> Verdicts:
        verdicts = self.stages.judge(state, self._batch(given))
        return Verdicts._make(each.reshape(*given.logits.shape[:-1], *each.shape[1:]) for each in verdicts)

    def matrix(self, state: CorrectionState, annotator: Any) -> Matrix:
        return self.stages.matrix(state, annotator)


def _as_shares_of_two(labels: Any, shape: tuple[int, ...]) -> Labels:
    labels = jnp.asarray(labels, jnp.float32)
    if labels.shape != shape:
        raise InputError(f"labels must have the logits' shape {shape}, not {labels.shape}")
    is_bad = ~(labels <= 1)
    second = jnp.clip(jnp.nan_to_num(labels), 0, 1)
    classes = jnp.stack([jnp.zeros(shape, int), 1 + is_bad], -1)  # a class out of range makes the loss NaN
    return Labels(classes, jnp.stack([1 - second, second + is_bad], -1) * ~(labels < 0)[..., None])


def _two_classes(log_odds: Array, given: Given) -> Given:
    """From the log odds of class 1, and labels from 0 to 1. All that it gives has their shape first."""
    shape = log_odds.shape
    annotators = None
    if given.annotators is None:
        labels: Any = _as_shares_of_two(given.labels, shape)
    else:
        labels = given.labels if given.labels.ndim > len(shape) else given.labels[..., None]
        annotators = per_vote(given.annotators, labels.shape)
    return Given(
        jnp.stack([-log_odds, log_odds], -1).astype(jnp.float32) / 2,
        labels,
        rows=None if given.rows is None else per_label(given.rows, shape, "rows", int),
        mask=per_label(given.mask, shape, "mask"),
        weights=per_label(given.weights, shape, "weights"),
        true_labels=given.true_labels,
        annotators=annotators,
    )


def _other(classes: Array) -> Array:
    """Of two. What is neither stays as it is."""
    return jnp.where((classes == 0) | (classes == 1), 1 - classes, classes)


class PairHead(ClassHead):
    """Which of two answers is better. Each pair is seen in both orders, so neither order is favoured."""

    def rows_of(self, shape: tuple[int, ...]) -> int:
        return 2 * math.prod(shape)

    def _batch(self, given: Given) -> LogitBatch:
        if given.logits.ndim != 1:
            raise InputError(
                f"logits must be margins of shape (rows,), the first score less the second, not "
                f"{given.logits.shape}"
            )
        labels = jnp.zeros(given.logits.shape) if given.labels is None else given.labels
        two = _two_classes(-given.logits, given._replace(labels=labels))
        batch = super()._batch(two._replace(features=given.features))
        truth = batch.side.truth
        swapped = batch._replace(
            outputs=Outputs(batch.outputs.logits[:, ::-1], -batch.outputs.features),
            labels=batch.labels._replace(classes=_other(batch.labels.classes)),
            side=batch.side._replace(truth=None if truth is None else _other(truth)),
        )
        return jax.tree.map(lambda *both: jnp.stack(both, 1).reshape(-1, *both[0].shape[1:]), batch, swapped)

    def losses(self, key: Array, state: CorrectionState, given: Given) -> tuple[Array, CorrectionState]:
        values, state = self.stages.losses(key, state, self._batch(given))
        return values.reshape(-1, 2).mean(1), state

    def judge(self, state: CorrectionState, given: Given) -> Verdicts:
        error, posterior, _ = self.stages.judge(state, self._batch(given))
        as_given, swapped = posterior.reshape(-1, 2, 2).swapaxes(0, 1)
        first = (as_given[:, 0] + swapped[:, 1]) / 2
        return Verdicts(error.reshape(-1, 2).mean(1), first, (first < 0.5).astype(int))

    def matrix(self, state: CorrectionState, annotator: Any) -> Array:
        matrix = jnp.asarray(self.stages.matrix(state, annotator))
        return (matrix + jnp.flip(matrix)) / 2


# The tags go through the stages together.
_TAG_AXES: Any = CorrectionState(None, None, None, 0, 0, 0, 0, None)  # type: ignore[arg-type]


class TagHead(ClassHead):
    """Several tags a row, each under a sigmoid and each with its own 2 x 2 matrix."""

    def __init__(self, stages: Stages, num_tags: int) -> None:
        self.stages = stages
        self.num_tags = num_tags

    def init(self, key: Array) -> CorrectionState:
        return jax.vmap(self.stages.init, out_axes=_TAG_AXES)(jax.random.split(key, self.num_tags))

    def _batch(self, given: Given) -> LogitBatch:
        """With a first axis for the tags."""
        shape = given.logits.shape
        if len(shape) < 2 or shape[-1] != self.num_tags:
            raise InputError(f"logits must have shape (rows, ..., {self.num_tags}), not {shape}")
        if given.labels is None:
            raise InputError("give the labels; only head='pairs' goes without")

        def of_one_tag(two: Given) -> LogitBatch:
            return ClassHead._batch(self, two._replace(features=given.features))

        return jax.vmap(of_one_tag, len(shape) - 1)(_two_classes(given.logits, given))

    def _for_each(
        self, step: Callable[..., Any], key: Array, state: CorrectionState, batch: LogitBatch
    ) -> Any:
        keys = jax.random.split(key, self.num_tags)
        return jax.vmap(step, (0, _TAG_AXES, 0), (0, _TAG_AXES))(keys, state, batch)

    def loss(self, key: Array, state: CorrectionState, given: Given) -> tuple[Array, CorrectionState]:
        batch = self._batch(given)
        means, state = self._for_each(self.stages.loss, key, state, batch)
        return normalize(batch_sum(jax.vmap(lambda own: own.counts)(batch).sum(1)), 0) @ means, state

    def losses(self, key: Array, state: CorrectionState, given: Given) -> tuple[Array, CorrectionState]:
        values, state = self._for_each(self.stages.losses, key, state, self._batch(given))
        return values.T.reshape(given.logits.shape), state

    def judge(self, state: CorrectionState, given: Given) -> Verdicts:
        error, posterior, suggested = jax.vmap(self.stages.judge, (_TAG_AXES, 0))(state, self._batch(given))
        return Verdicts._make(
            each.T.reshape(given.logits.shape) for each in (error, posterior[..., 1], suggested)
        )

    def matrix(self, state: CorrectionState, annotator: Any) -> Matrix:
        return jax.vmap(self.stages.matrix, (_TAG_AXES, None))(state, annotator)
