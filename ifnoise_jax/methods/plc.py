"""Progressive label correction (Zhang et al., 2021)."""

from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ..core import cross_entropy, plc_relabel
from ..models.outputs import Outputs
from ..rows.labels import Labels
from ..support.settings import About
from .plain import WarmUp
from .protocol import Method, MethodState, Problem, Progress, Recipe, Stage, on_own_rows

_WINDOW = 5


class PlcRows(NamedTuple):
    labels: Array  # [N, A]: the labels as corrected so far
    recent: Array  # [N, window, K]: the last epochs' predictions


def plc(
    warm_up: WarmUp = 0.2,
    threshold: Annotated[
        float, About("delta, the first ratio p_y / max p below which to relabel", 0, 1)
    ] = 0.3,
) -> Recipe:
    """Cross-entropy on labels that confident predictions replace, epoch by epoch."""

    def init(key: Array, problem: Problem) -> MethodState:
        recent = jnp.zeros((problem.num_rows, _WINDOW, problem.num_classes))
        return MethodState(
            shared=jnp.float32(threshold), rows=PlcRows(jnp.asarray(problem.labels.classes), recent)
        )

    @on_own_rows
    def loss(
        key: Array, state: MethodState, outputs: Outputs, labels: Labels, progress: Progress
    ) -> tuple[Array, MethodState]:
        recent = state.rows.recent.at[:, progress.epoch % _WINDOW].set(jax.nn.softmax(outputs.logits))
        value = labels._replace(classes=state.rows.labels).mean(cross_entropy, outputs.logits)
        return value, state._replace(rows=state.rows._replace(recent=recent))

    def end_epoch(state: MethodState, labels: Labels, progress: Progress) -> MethodState:
        current = labels._replace(classes=state.rows.labels)
        proposed = current.map(
            lambda probs, y: plc_relabel(probs, y, state.shared), state.rows.recent.mean(1)
        )
        active = progress.epoch + 1 >= warm_up * progress.epochs
        changed = jnp.sum(labels.shares * (proposed != current.classes)) / labels.shares.sum()
        loosened = jnp.maximum(state.shared, jnp.minimum(state.shared + 0.1, 0.9))
        return MethodState(
            shared=jnp.where(active & (changed < 1e-3), loosened, state.shared),
            rows=state.rows._replace(labels=jnp.where(active, proposed, current.classes)),
        )

    return (Stage("plc", Method(loss, init, end_epoch=end_epoch)),)
