"""Determinant-based mutual information (Xu et al., 2019)."""

from typing import Annotated

import jax
import jax.numpy as jnp
from jax import Array

from ..core import dmi_loss
from ..core.devices import batch_sum, row_gradient
from ..models.outputs import Outputs
from ..rows.labels import Labels
from ..support.settings import About
from .plain import WarmUp, warm_up_stage
from .protocol import Method, MethodState, Progress, Recipe, Stage, on_own_rows
from .shared.corrections import remainder


def dmi(
    warm_up: WarmUp = 0.5,
    tuning_rate: Annotated[float, About("the learning rate under DMI's loss, as a share", 0)] = 0.01,
) -> Recipe:
    """Cross-entropy, then fine-tuning on the determinant of the batch's joint distribution."""

    @on_own_rows
    def loss(
        key: Array, state: MethodState, outputs: Outputs, labels: Labels, progress: Progress
    ) -> tuple[Array, MethodState]:
        given = labels.dense(outputs.logits.shape[1])
        # The gradient holds the inverse of a matrix that heavy noise makes nearly singular, so it is clipped.
        gradient = row_gradient(jax.grad(dmi_loss)(jax.lax.stop_gradient(outputs.logits), given))
        steepness = jnp.sqrt(batch_sum(jnp.sum(gradient**2)))
        return dmi_loss(outputs.logits, given) / jnp.maximum(steepness, 1), state

    return warm_up_stage(warm_up), Stage("dmi", Method(loss), remainder(warm_up), rate_scale=tuning_rate)
