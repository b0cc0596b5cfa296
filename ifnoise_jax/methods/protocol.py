"""What a method is to the trainer. A method sees no row index, no device and no clean label."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from ..core.compact import CompactMatrix
from ..core.devices import holds_whole_blocks, of_partners
from ..core.transitions import Transition
from ..errors import InputError
from ..rows.arrays import PyTree
from ..rows.labels import Labels

ENDLESS = 1e12  # rows, of a stream


class MethodState(NamedTuple):
    """All that a method remembers. The field says who updates it.

    Attributes:
        learned: updated by gradient, through the method's optimiser.
        shared: updated by the method's own rule, or fixed.
        rows: one row an example: [N, ...] in all, and [B, ...] inside the loss.
    """

    learned: PyTree = ()
    shared: PyTree = ()
    rows: PyTree = ()


class Problem(NamedTuple):
    """The sizes of a stage, and the given labels of all N rows (held-out rows have weight 0).

    Attributes:
        num_classes: K.
        batch_size: B, over all devices.
        steps: in the whole stage.
        epochs: in the whole stage.
        labels: [N, A].
        compact: the head is large, so the state must hold nothing of K x K.
        distinct_rows: how many rows are trained on, and how many are held out.
        endless: the stage may go on past its `steps`.
    """

    num_classes: int
    batch_size: int
    steps: int
    epochs: int
    labels: Labels
    compact: bool = False
    distinct_rows: tuple[float, float] = (ENDLESS, 0)
    endless: bool = False

    @property
    def num_rows(self) -> int:
        return len(self.labels.classes)


class Progress(NamedTuple):
    """How far the stage has come. `step` and `epoch` are traced and count from 0.

    Attributes:
        step: [], within the stage.
        epoch: [], within the stage.
        epochs: the stage's length.
        aside: [B, A] or None, the shares of the batch's labels that are set aside. In the labels they are 0.
        soft: the shares are one soft label. Only the likeliest class is then evidence of noise.
    """

    step: Array
    epoch: Array
    epochs: int
    aside: Any = None
    soft: bool = False


class Passes(NamedTuple):
    """What a method needs beyond one network's outputs on one view. Its loss then gets `Views`.

    A view is "plain", "weak" (the run's `augment`) or "strong" (an image, distorted further). In a run
    without `augment` they are all the input itself.

    Attributes:
        views: those that the networks train on.
        guesses: those that they first see in evaluation mode, without gradient. A guess and a view in the
            same place of their tuples are the same draw.
        mixup: if positive, a view is blended with another row's, by a share from Beta(mixup, mixup).
        networks: how many train side by side, each from its own start. The first becomes the model.
        averaging: if positive, the decay a step of a running mean of each network's weights. The means make
            the guesses, and the first becomes the model.
        unlabelled: the batches also hold the rows that have no label, with weight 0.
    """

    views: tuple[Literal["plain", "weak", "strong"], ...] = ("weak",)
    guesses: tuple[Literal["plain", "weak", "strong"], ...] = ()
    mixup: float = 0.0
    networks: int = 1
    averaging: float = 0.0
    unlabelled: bool = False


class Views(NamedTuple):
    """What the loss of a method with `Passes` gets in place of `Outputs`.

    Attributes:
        logits: [networks, views, B, K].
        features: [networks, views, B, D].
        guesses: [networks, guesses, B, K], logits; None if none were asked for.
        partners: [views, B], the row of the batch that each was blended with.
        own_share: [], a row's share of its own blend: at least a half, and 1 without mixup.
        real: [B], false for the padding of an epoch's last batch.
        weights: [B] or a number: the caller's factor on each row, which the labels' shares already hold.
    """

    logits: Array
    features: Array
    guesses: Any
    partners: Array
    own_share: Array
    real: Array
    weights: Array | float = 1.0

    def mixed(self, targets: Array) -> Array:
        """The rows' targets [B, ...], blended as their inputs were: [views, B, ...]."""
        others = jax.vmap(of_partners, (None, 0))(targets, self.partners)
        return self.own_share * targets + (1 - self.own_share) * others


Loss = TypeVar("Loss", bound=Callable[..., Any])


def on_own_rows(loss: Loss) -> Loss:
    """Marks a loss that reaches other rows only through `core.devices`. Any other gets the whole batch."""
    loss.on_own_rows = True  # type: ignore[attr-defined]
    return loss


def _no_state(key: Array, problem: Problem) -> MethodState:
    return MethodState()


class Method(NamedTuple):
    """A way to train for one stage, as pure functions.

    Attributes:
        loss: (key, state, outputs, labels, progress) -> (the batch's loss, the next state).
        init: (key, problem) -> the first state.
        optimizer: problem -> the optimiser of `state.learned`.
        transition: state -> T, for a method that has one. Weights of shape [rows, R] make it T(x).
            It is a `Transition`, or for a compact problem a `CompactMatrix`.
        column: (state with one example's row, logits, label) -> column y of the matrix in the loss.
        end_epoch: (state with all rows, all labels, progress) -> the next state.
        passes: more views, networks or rows than one network's outputs on the labelled rows.
        learn_rows: (the batch's `state.rows`, the loss's gradient by them, progress) -> their next values.
        likelihood: (state, outputs, labels) -> T(x)[:, y] as [B, A, K], where the features shape T(x).
        observe: (state, held-out rows' logits, their labels, the steps since the last call) -> the next
            state. `train` calls it after each epoch.
    """

    loss: Callable[[Array, MethodState, Any, Labels, Progress], tuple[Array, MethodState]]
    init: Callable[[Array, Problem], MethodState] = _no_state
    optimizer: Callable[[Problem], optax.GradientTransformation] | None = None
    transition: Callable[[MethodState], Any] | None = None
    column: Callable[[MethodState, Array, Array], Array] | None = None
    end_epoch: Callable[[MethodState, Labels, Progress], MethodState] | None = None
    passes: Passes | None = None
    learn_rows: Callable[[PyTree, PyTree, Progress], PyTree] | None = None
    likelihood: Callable[[MethodState, Any, Labels], Array] | None = None
    observe: Callable[[MethodState, Array, Labels, int], MethodState] | None = None


def splits_rows(method: Method, own_rows: int, axis_name: str | None) -> bool:
    """Whether each device can work on its own rows."""
    return hasattr(method.loss, "on_own_rows") and holds_whole_blocks(own_rows, axis_name)


class Snapshot(Protocol):
    """A network and its method's state, seen from the host. `rows=None` means all N rows.

    Attributes:
        method: the stage's method.
        state: its state, on the host.
        labels: [N, A], of all rows.
        training_rows: row numbers.
        validation_rows: the held-out rows' numbers.
    """

    method: Method
    state: MethodState
    labels: Labels
    training_rows: np.ndarray
    validation_rows: np.ndarray

    def logits(self, rows: np.ndarray | None = None) -> np.ndarray:
        """[rows, K]."""

    def features(
        self, rows: np.ndarray | None = None, transform: Callable[[Array], Array] | None = None
    ) -> np.ndarray:
        """[rows, D], or what `transform` makes of each batch of them."""


class Stage(NamedTuple):
    """One stretch of training. A recipe is a tuple of stages.

    Attributes:
        name: as the history shows it.
        method: how it trains.
        share: its part of the run's epochs, relative to the other stages'.
        start: (key, the method's first state, the stage before) -> the state to begin from. It runs
            once on the host, and must keep the state's tree structure.
        restart: begin from a freshly initialised network.
        choose: the epoch to keep: the best on held-out given labels by accuracy or by loss, or the last.
            `hard_loss` is how well the predicted class alone foretells the label, whatever the confidence.
        optimizer: replaces the run's optimiser for the network.
        rate_scale: multiplies the network's updates.
        joins_schedule: continue the learning-rate curve of the stage before instead of starting one.
        report: for a recipe's last stage, the class-level T to report in place of the method's own, if any.
        carry: (the method's first state, the last state of the stage before) -> the state to begin from. It
            is pure, and stands in for `start` where there is none, or where a user's own loop makes no pass.
        recall: for a recipe's last stage, its last state -> each row's mean prediction [N, K], or
            zeros for a row that it never saw. A folder of images is then judged from one run.
    """

    name: str
    method: Method
    share: float = 1.0
    start: Callable[[Array, MethodState, Snapshot], MethodState] | None = None
    restart: bool = False
    choose: Literal["accuracy", "loss", "hard_loss", "last"] = "accuracy"
    optimizer: optax.GradientTransformation | None = None
    rate_scale: float = 1.0
    joins_schedule: bool = False
    report: Callable[[Snapshot], Array | None] | None = None
    carry: Callable[[MethodState, MethodState], MethodState] | None = None
    recall: Callable[[MethodState], Array] | None = None


Recipe = tuple[Stage, ...]


def own_recipe(method: Any) -> Recipe:
    if isinstance(method, Method):
        return (Stage("train", method),)
    stages = (method,) if isinstance(method, Stage) else method
    if not (
        isinstance(stages, tuple | list) and stages and all(isinstance(stage, Stage) for stage in stages)
    ):
        raise InputError("method must be a name, a Method, or a sequence of Stage")
    return tuple(stages)


def push_rows(transition: Transition, probs: Array) -> Array:
    """T(x)^T p for a batch, whether the rows share their weights or each has its own. [B, K] -> [B, K]."""
    weights_axis = 0 if transition.weights.ndim == 2 else None
    return jax.vmap(lambda weights, p: Transition(transition.bases, weights).push(p), (weights_axis, 0))(
        transition.weights, probs
    )


def label_columns(transition: Transition | CompactMatrix, labels: Labels) -> Array:
    """T(x)[:, y] for each label of a batch: [B, A, K]."""
    if isinstance(transition, CompactMatrix):
        return jax.vmap(jax.vmap(transition.column))(labels.classes)
    bases, weights = transition
    by_row = jnp.broadcast_to(weights, (len(labels.classes), len(bases)))
    return labels.map(lambda own, label: Transition(bases, own).column(label), by_row)


def class_level(matrix: Array) -> Transition:
    """One T for every example."""
    return Transition(matrix[None], jnp.ones(1))


def as_transition(transition: Transition | CompactMatrix) -> Transition:
    return class_level(transition.dense()) if isinstance(transition, CompactMatrix) else transition
