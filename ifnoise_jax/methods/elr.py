"""Early-learning regularisation (Liu et al., 2020)."""

from functools import partial
from typing import Annotated

import jax
import jax.numpy as jnp
from jax import Array

from ..core import elr_loss, elr_target
from ..models.outputs import Outputs
from ..rows.labels import Labels
from ..support.settings import About
from .protocol import Method, MethodState, Problem, Progress, Recipe, Stage, on_own_rows


def elr(
    strength: Annotated[float, About("lambda, the regulariser's weight", 0)] = 3.0,
    target_momentum: Annotated[float, About("beta, the running mean's memory", 0, 1)] = 0.7,
) -> Recipe:
    """Cross-entropy, pulled towards each example's earlier predictions."""

    def init(key: Array, problem: Problem) -> MethodState:
        return MethodState(rows=jnp.zeros((problem.num_rows, problem.num_classes)))

    @on_own_rows
    def loss(
        key: Array, state: MethodState, outputs: Outputs, labels: Labels, progress: Progress
    ) -> tuple[Array, MethodState]:
        targets = jax.vmap(partial(elr_target, momentum=target_momentum))(state.rows, outputs.logits)
        return labels.mean(partial(elr_loss, strength=strength), outputs.logits, targets), MethodState(
            rows=targets
        )

    return (Stage("elr", Method(loss, init)),)
