"""Running a network over many rows, and what is measured from it without clean labels."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..core.estimators import counted_transition
from ..core.precision import exact
from ..core.simplex import normalize, safe_log
from ..methods.protocol import Method, MethodState, Snapshot, as_transition, push_rows
from ..methods.shared.label_reader import LabelReader, ReaderState
from ..models.linen import apply_network
from ..models.outputs import Outputs
from ..models.stored import Model
from ..rows.arrays import PyTree
from ..rows.labels import Labels
from .feed import Feed, select
from .sharding import Layout
from .step import unweighted
from .targets import Targets

_ROWS_PER_CLASS_TO_COUNT = 20
_SURPRISES = 0.01  # or one label that T rules out would outweigh many right ones
_PRIOR_ROWS = 10.0  # how many held-out rows of a class the prior counts for


class Evaluator:
    """A module's forward pass in evaluation mode, compiled for one batch size."""

    def __init__(self, module: nn.Module, layout: Layout, batch_size: int) -> None:
        self.layout = layout
        self.batch_size = batch_size

        @functools.partial(jax.jit, static_argnums=(3, 4), out_shardings=layout.replicated)
        def forward(variables: PyTree, block: Array, rows: Array, resident: bool, field: str) -> Array:
            return getattr(apply_network(module, variables, select(layout, block, rows, resident))[0], field)

        self._forward = forward

    def __call__(
        self,
        variables: PyTree,
        feed: Feed,
        rows: np.ndarray | None = None,
        field: str = "logits",
        transform: Callable[[Any], Any] | None = None,
    ) -> np.ndarray:
        rows = np.arange(len(feed)) if rows is None else rows
        order = np.resize(rows, (-(-len(rows) // self.batch_size), self.batch_size)).astype(np.int32)
        pieces = []
        for line, block in zip(order, feed.blocks(order), strict=True):
            piece = self._forward(variables, block, line, feed.resident is not None, field)
            feed.pace(piece)
            pieces.append(transform(np.asarray(piece)) if transform else piece)
        return np.concatenate(jax.device_get(pieces))[: len(rows)]


@dataclasses.dataclass
class NetworkSnapshot:
    """The trainer's `Snapshot`: variables on the devices, the method's state on the host."""

    evaluator: Evaluator
    feed: Feed
    labels: Labels
    training_rows: np.ndarray
    validation_rows: np.ndarray
    variables: PyTree
    method: Method
    state: MethodState
    reader: ReaderState | None = None
    targets: Targets | None = None

    def logits(self, rows: np.ndarray | None = None) -> np.ndarray:
        return unweighted(
            self.evaluator(self.variables, self.feed, rows), self.targets and self.targets.class_weights
        )

    def held_out(self) -> tuple[np.ndarray, Labels] | None:
        """The held-out rows' logits, and their labels as the training rows' are read."""
        rows = self.validation_rows
        if len(rows) == 0:
            return None
        logits = self.logits(rows)
        labels = self.labels.take(rows)
        if self.targets and (reader := self.targets.reader(1)):
            outputs = Outputs(logits, self.features(rows))
            labels = _likeliest_read(reader, self.reader, outputs, labels, self.targets.side.take(rows))
        return logits, labels

    def features(
        self, rows: np.ndarray | None = None, transform: Callable[[Array], Array] | None = None
    ) -> np.ndarray:
        return self.evaluator(self.variables, self.feed, rows, "features", transform)


@functools.partial(jax.jit, static_argnums=0)
@exact
def _likeliest_read(reader: LabelReader, state: ReaderState, outputs: Outputs, *labels: Any) -> Labels:
    # The network has no say, or it would be scored by its own predictions.
    read = reader.read(state, outputs._replace(logits=0 * outputs.logits), *labels).labels
    return Labels(read.decided().classes, jnp.ones((len(outputs.logits), 1)))


def logit_batches(
    model: Model, inputs: Any, labels: np.ndarray, batch_size: int
) -> Iterator[tuple[Array, Array, Array]]:
    """The row numbers, logits and labels of all rows, split over the devices.

    Padding has negative numbers.
    """
    layout = Layout(batch_size)
    feed = Feed(inputs, layout)
    variables = layout.replicate(model.variables)

    @functools.partial(jax.jit, out_shardings=layout.split)
    def forward(variables: PyTree, block: PyTree, rows: Array, labels: Array) -> tuple[Array, Array, Array]:
        batch = select(layout, block, rows, feed.resident is not None)
        return rows, apply_network(model.module, variables, batch)[0].logits, labels

    order = np.pad(np.arange(len(labels), dtype=np.int32), (0, -len(labels) % batch_size), constant_values=-1)
    order = order.reshape(-1, batch_size)
    for line, block in zip(order, feed.blocks(order), strict=True):
        yield forward(variables, block, *layout.replicate((line, labels[line])))


def state_of_rows(state: MethodState, rows: np.ndarray) -> MethodState:
    return state._replace(rows=jax.tree.map(lambda table: table[rows], state.rows))


def _by_the_others(logits: Array, labels: Labels) -> Array:
    """Each row's labels, as the other rows of its predicted class foretell them. [N, K].

    The prior is all rows' agreement. The method's T would favour the epochs in which it sees most noise.
    """
    predicted = logits.argmax(1)
    size = logits.shape[1]
    own = labels.dense(size)
    others = jax.ops.segment_sum(own, predicted, size)[predicted] - own
    is_predicted = jax.nn.one_hot(predicted, size)
    agreement = jnp.sum(own * is_predicted) / own.sum()
    expected = jnp.where(is_predicted, agreement, (1 - agreement) / (size - 1))
    return normalize(others + _PRIOR_ROWS * ((1 - _SURPRISES) * expected + _SURPRISES / size), 1 / size)


@functools.partial(jax.jit, static_argnums=0)
@exact
def _score(transition: Any, state: MethodState, logits: Array, labels: Labels) -> dict[str, Array]:
    def expected(probs: Array) -> Array:
        return push_rows(as_transition(transition(state)), probs) if transition else probs

    def loss(probs: Array) -> Array:
        return labels.mean(lambda row, label: -safe_log(row[label]), probs)

    soft = expected(jax.nn.softmax(logits))
    return {
        "accuracy": labels.mean(lambda row, label: row.argmax() == label, soft),
        "loss": loss(soft),
        "hard_loss": loss(_by_the_others(logits, labels)),
    }


@functools.partial(jax.jit, static_argnums=(0, 4))
@exact
def _observe(observe: Any, state: MethodState, logits: Array, labels: Labels, steps: int) -> MethodState:
    return observe(state, logits, labels, steps)


def observed(snapshot: Snapshot, held_out: tuple[np.ndarray, Labels] | None, steps: int) -> MethodState:
    """The method's state once it has read the held-out rows, after that many more steps."""
    if snapshot.method.observe is None or held_out is None:
        return snapshot.state
    after = _observe(snapshot.method.observe, snapshot.state._replace(rows=()), *held_out, steps)
    return jax.device_get(after)._replace(rows=snapshot.state.rows)


def validation_scores(snapshot: Snapshot, held_out: tuple[np.ndarray, Labels] | None) -> dict[str, float]:
    """How well T^T p (p where there is no T) predicts the held-out given labels.

    The fused matrix is never used here, because it contains the label being predicted.
    """
    if held_out is None:
        return {}
    state = state_of_rows(snapshot.state, snapshot.validation_rows)
    return _named(_score(snapshot.method.transition, state, *held_out))


def own_validation_scores(logits: np.ndarray, labels: Labels, class_weights: Any) -> dict[str, float]:
    """On the user's own set, whose labels are taken as they are."""
    if class_weights is not None:
        labels = labels._replace(shares=labels.shares * class_weights[labels.classes] / class_weights.mean())
    return _named(_score(None, MethodState(), logits, labels))


def _named(scores: dict[str, Array]) -> dict[str, float]:
    return {f"validation_{name}": float(scores[name]) for name in ("accuracy", "loss", "hard_loss")}


@exact
def class_level_matrix(snapshot: Snapshot, num_classes: int) -> tuple[Array, str]:
    """One T for the run, and how it was obtained."""
    if snapshot.method.transition is None:
        # A network has memorised some of its training labels, so held-out rows are better where enough.
        enough = len(snapshot.validation_rows) >= _ROWS_PER_CLASS_TO_COUNT * num_classes
        rows = snapshot.validation_rows if enough else np.arange(len(snapshot.labels.classes))
        predicted = jnp.asarray(snapshot.logits(rows).argmax(1))
        return counted_transition(predicted, snapshot.labels.take(rows).dense(num_classes)), "after training"
    bases, weights = transition = as_transition(jax.jit(snapshot.method.transition)(snapshot.state))
    if weights.ndim == 1:
        return transition.matrix(), "method"
    totals = jax.ops.segment_sum(weights, snapshot.logits().argmax(1), num_classes)
    return jnp.einsum("ir,rij->ij", normalize(totals, 1 / len(bases)), bases), "mean by predicted class"
