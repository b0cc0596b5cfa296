"""Instance-level forward correction (Berthon et al., 2021), which needs a confidence for each label."""

from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..core import bayes_posterior, cross_entropy, ilfc_loss
from ..core.estimators import flip_targets
from ..core.precision import exact
from ..errors import InputError
from ..models.outputs import Outputs
from ..rows.labels import Labels
from ..support.settings import About
from .plain import WarmUp
from .protocol import (
    Method,
    MethodState,
    Problem,
    Progress,
    Recipe,
    Snapshot,
    Stage,
    class_level,
    on_own_rows,
)
from .shared.corrections import remainder
from .shared.sources import from_dual_t

_PLAIN_SHARE = 1 / 3  # of the main stage, before the ratio b comes in


class HelperRows(NamedTuple):
    in_fold: Array  # [N]: the half that this helper trains on
    other_probs: Array  # [N, K]: the other helper's predictions


class IlfcRows(NamedTuple):
    confidence: Array  # [N, A]: c = P(true = given | given, x)
    helper: Array  # [N, A]: g_y, out of fold
    diagonal: Array  # [N, A]: min(1, c b) when last seen


class Shared(NamedTuple):
    diagonal: Array  # mu
    flips: Array  # alpha


def _helper() -> Method:
    def init(key: Array, problem: Problem) -> MethodState:
        half = jax.random.permutation(key, problem.num_rows) % 2 == 0
        return MethodState(rows=HelperRows(half, jnp.zeros((problem.num_rows, problem.num_classes))))

    @on_own_rows
    def loss(
        key: Array, state: MethodState, outputs: Outputs, labels: Labels, progress: Progress
    ) -> tuple[Array, MethodState]:
        own = labels._replace(shares=labels.shares * state.rows.in_fold[:, None])
        return own.mean(cross_entropy, outputs.logits), state

    return Method(loss, init)


def _swap_folds(key: Array, blank: MethodState, previous: Snapshot) -> MethodState:
    return MethodState(rows=HelperRows(~previous.state.rows.in_fold, jax.nn.softmax(previous.logits())))


def _class_means(values: Array, labels: Labels, num_classes: int) -> Array:
    sums = jnp.zeros(num_classes).at[labels.classes].add(labels.shares * values)
    counts = jnp.zeros(num_classes).at[labels.classes].add(labels.shares)
    return jnp.where(counts > 0, sums / jnp.maximum(counts, 1e-12), 1)


def _check_confidence(confidence: Any, num_rows: int) -> np.ndarray:
    values = np.asarray(confidence).ravel()
    if len(values) != num_rows:
        raise InputError(f"there are {num_rows} rows but {len(values)} confidences; give one a row")
    if values.dtype.kind not in "biuf" or not ((values >= 0) & (values <= 1)).all():
        raise InputError("each confidence must be a number from 0 to 1")
    return values.astype(np.float32)


@exact
def _estimate_confidence(helper: Array, matrix: Array, labels: Labels) -> Array:
    """The helper predicts T^T p, so undo T before asking Bayes how likely each label is to be right."""
    damped = matrix @ matrix.T + 0.01 * jnp.eye(len(matrix))
    clean = jnp.maximum(jnp.linalg.solve(damped, matrix @ helper.T).T, 1e-3)
    return labels.map(lambda probs, y: bayes_posterior(probs, matrix[:, y])[y], clean)


def ilfc(
    confidence: Annotated[
        Any, About("P(label is right) a row: an array, a file, or oracle (benchmarks only); else out of fold")
    ] = None,
    warm_up: WarmUp = 0.4,
) -> Recipe:
    """Forward under a T(x) whose diagonal follows each label's confidence."""

    def init(key: Array, problem: Problem) -> MethodState:
        ones = jnp.ones(problem.labels.classes.shape)
        given = (
            ones if confidence is None else ones * _check_confidence(confidence, problem.num_rows)[:, None]
        )
        shared = Shared(jnp.ones(problem.num_classes), flip_targets(jnp.eye(problem.num_classes)))
        return MethodState(shared=shared, rows=IlfcRows(given, ones, ones))

    def start(key: Array, blank: MethodState, previous: Snapshot) -> MethodState:
        in_fold, other = previous.state.rows
        helper = jnp.where(in_fold[:, None], other, jax.nn.softmax(previous.logits()))
        matrix = from_dual_t(previous)
        labels = previous.labels
        training = previous.training_rows
        scores = _estimate_confidence(helper, matrix, labels) if confidence is None else blank.rows.confidence
        means = _class_means(scores[training], labels.take(training), len(matrix))
        rows = IlfcRows(scores, jnp.take_along_axis(helper, labels.classes, 1), scores)
        return MethodState(shared=Shared(means, flip_targets(matrix)), rows=rows)

    @on_own_rows
    def loss(
        key: Array, state: MethodState, outputs: Outputs, labels: Labels, progress: Progress
    ) -> tuple[Array, MethodState]:
        predicted = jnp.take_along_axis(jax.nn.softmax(outputs.logits), labels.classes, 1)
        ratio = jax.lax.stop_gradient(state.rows.helper / (predicted + 0.01))
        own = state.rows.confidence * jnp.where(progress.epoch < _PLAIN_SHARE * progress.epochs, 1, ratio)
        per_label = jax.vmap(lambda logits, y, d: ilfc_loss(logits, y, d, *state.shared), (None, 0, 0))
        values = jax.vmap(per_label)(outputs.logits, labels.classes, jnp.minimum(own, 0.99))
        return labels.average(values), state._replace(rows=state.rows._replace(diagonal=jnp.minimum(own, 1)))

    def end_epoch(state: MethodState, labels: Labels, progress: Progress) -> MethodState:
        means = _class_means(state.rows.diagonal, labels, len(state.shared.diagonal))
        return state._replace(shared=state.shared._replace(diagonal=means))

    def transition(state: MethodState) -> Any:
        diagonal, flips = state.shared
        return class_level(jnp.diag(diagonal) + (1 - diagonal)[:, None] * flips)

    method = Method(loss, init, transition=transition, end_epoch=end_epoch)
    return (
        Stage("helper 1", _helper(), warm_up / 2, choose="loss"),
        Stage("helper 2", _helper(), warm_up / 2, _swap_folds, restart=True, choose="loss"),
        Stage("ilfc", method, remainder(warm_up), start, restart=True),
    )
