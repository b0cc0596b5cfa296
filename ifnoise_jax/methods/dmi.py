"""Determinant-based mutual information (Xu et al., 2019)."""

from typing import Annotated

from jax import Array

from ..core import dmi_loss
from ..protocol import Labels, Method, MethodState, Outputs, Progress, Recipe, Stage
from ..settings import About
from .corrections import remainder
from .plain import WarmUp, warm_up_stage


def dmi(
    warm_up: WarmUp = 0.5,
    tuning_rate: Annotated[float, About("the learning rate under DMI's loss, as a share", 0)] = 0.01,
) -> Recipe:
    """Cross-entropy, then fine-tuning on the determinant of the batch's joint distribution."""

    def loss(
        key: Array, state: MethodState, outputs: Outputs, labels: Labels, progress: Progress
    ) -> tuple[Array, MethodState]:
        return dmi_loss(outputs.logits, labels.dense(outputs.logits.shape[1])), state

    return warm_up_stage(warm_up), Stage("dmi", Method(loss), remainder(warm_up), rate_scale=tuning_rate)
