"""One-stage methods that are a loss and nothing else, and the warm-up that others begin with."""

from collections.abc import Callable
from functools import partial
from typing import Annotated

import jax.numpy as jnp
from jax import Array

from ..core import cross_entropy, gce_loss, label_smoothing_loss, mae_loss
from ..models.outputs import Outputs
from ..rows.labels import Labels
from ..support.settings import About
from .protocol import Method, MethodState, Progress, Recipe, Stage, on_own_rows

WarmUp = Annotated[float, About("share of the epochs before the correction starts", 0.01, 0.9)]


def stateless(example_loss: Callable[[Array, Array], Array]) -> Method:
    """The method that minimises the mean of `example_loss(logits, label)`."""

    @on_own_rows
    def loss(
        key: Array, state: MethodState, outputs: Outputs, labels: Labels, progress: Progress
    ) -> tuple[Array, MethodState]:
        return labels.mean(example_loss, outputs.logits), state

    return Method(loss)


def warm_up_stage(share: float) -> Stage:
    # Where noise is heavy, held-out accuracy is flat and the loss still tells a calibrated epoch.
    return Stage("warm-up", stateless(cross_entropy), share, choose="loss")


def ce() -> Recipe:
    """Plain cross-entropy."""
    return (Stage("ce", stateless(cross_entropy)),)


def ls(smoothing: Annotated[float, About("mass spread over all classes", 0, 1)] = 0.1) -> Recipe:
    """Label smoothing."""
    return (Stage("ls", stateless(partial(label_smoothing_loss, smoothing=smoothing))),)


def mae(
    head_start: Annotated[float, About("share of the epochs under cross-entropy first", 0, 1)] = 0.05,
) -> Recipe:
    """Mean absolute error."""

    @on_own_rows
    def loss(
        key: Array, state: MethodState, outputs: Outputs, labels: Labels, progress: Progress
    ) -> tuple[Array, MethodState]:
        # MAE's gradient is p_y times cross-entropy's, so a class that starts behind is never learnt.
        early = progress.epoch < head_start * progress.epochs
        robust = labels.mean(mae_loss, outputs.logits)
        plain = labels.mean(cross_entropy, outputs.logits)
        return jnp.where(early, plain, robust), state

    return (Stage("mae", Method(loss)),)


def gce(exponent: Annotated[float, About("near 0 is cross-entropy, 1 is MAE", 1e-3, 1)] = 0.7) -> Recipe:
    """Generalised cross-entropy."""
    return (Stage("gce", stateless(partial(gce_loss, exponent=exponent))),)
