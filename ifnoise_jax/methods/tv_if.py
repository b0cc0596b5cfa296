"""TV-IF, this library's own method: TVD learns T, then Information Fusion trains with it."""

from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ..calibration import calibrate
from ..core import Transition, dirichlet_mean, forward_loss, fused_column, posterior_forward_loss
from ..core.simplex import TINY
from ..errors import InputError
from ..protocol import (
    Labels,
    Method,
    MethodState,
    Outputs,
    Problem,
    Progress,
    Recipe,
    Snapshot,
    Stage,
    class_level,
)
from ..settings import About
from .corrections import ExampleLoss, corrected, first_stage, remainder
from .information_fusion import Correlation
from .plain import WarmUp
from .sources import Source, known_source
from .total_variation import Gamma, Memory, Posterior, Prior, dirichlet_method

_HELD_OUT_ROWS_A_CLASS = 20
_HEAVY_NOISE = 0.4


class Estimates(NamedTuple):
    posterior: Posterior  # TVD's, still counting
    fixed: Array  # T at the end of the first stage
    heaviness: Array  # from 0 for clean labels to 1: the weight of TVD's matrix and regulariser


def _refitted(snapshot: Snapshot) -> Array | None:
    """T without the network's own mistakes, which TVD counts as noise. None if too few rows are held out."""
    rows = snapshot.validation_rows
    if len(rows) == 0:
        return None
    logits = snapshot.logits(rows)
    if len(rows) < _HELD_OUT_ROWS_A_CLASS * logits.shape[1]:
        return None
    return jnp.asarray(calibrate([logits], snapshot.labels.take(rows)).matrix)


def _blended(state: MethodState) -> Transition:
    posterior, fixed, heaviness = state.shared
    row_weights = heaviness / (posterior.concentration.sum(1, keepdims=True) + TINY)
    return class_level(row_weights * posterior.concentration + (1 - heaviness) * fixed)


def _fusion_method(tvd: Method, example_loss: ExampleLoss, gamma: float, evening: float) -> Method:
    def init(key: Array, problem: Problem) -> MethodState:
        posterior = tvd.init(key, problem).shared
        return MethodState(shared=Estimates(posterior, jnp.eye(problem.num_classes), jnp.float32(0)))

    fusion = corrected(Source(init, None), example_loss, _blended)

    def loss(
        key: Array, state: MethodState, outputs: Outputs, labels: Labels, progress: Progress
    ) -> tuple[Array, MethodState]:
        (posterior, _, heaviness), keys = state.shared, jax.random.split(key)
        fit, _ = fusion.loss(key, state, outputs, labels, progress)
        reward, counted = posterior.observe(keys, outputs.logits, labels, heaviness * gamma, evening)
        return fit - reward, state._replace(shared=state.shared._replace(posterior=counted))

    return fusion._replace(loss=loss)


def tv_if(
    warm_up: WarmUp = 0.25,
    gamma: Gamma = 2.0,
    prior: Prior = 300.0,
    memory: Memory = 0.2,
    evening: Annotated[float, About("caps the regulariser's pull towards even classes", 0)] = 0.05,
    correlation: Correlation = 0.0,
    forward_share: Annotated[float, About("the second stage's weight on the Forward loss", 0, 1)] = 0.2,
    track: Annotated[bool, About("under heavy noise, keep TVD running through the second stage")] = True,
    refit: Annotated[bool, About("refit T on the held-out rows, after each stage")] = True,
    transition: Annotated[Any, About("a known T (an array, or a CSV file) in place of TVD's")] = None,
) -> Recipe:
    """TVD finds T; IF then trains through it."""
    if isinstance(transition, str):
        raise InputError(
            f"tv-if learns its own T, so transition can only be a known matrix; if-f takes {transition}"
        )

    def example_loss(logits: Array, label: Array, column: Array, pushed: Array) -> Array:
        # The PTM repeats the network's own belief, so alone it lets a hard class dwindle.
        fused = posterior_forward_loss(logits, fused_column(logits, label, column, pushed, correlation))
        return (1 - forward_share) * fused + forward_share * forward_loss(logits, column)

    if transition is not None:
        source = known_source(transition)
        second = Stage("fusion", corrected(source, example_loss), remainder(warm_up), joins_schedule=True)
        return first_stage(source, warm_up), second

    def start(key: Array, blank: MethodState, previous: Snapshot) -> MethodState:
        posterior, refitted = previous.state.shared, _refitted(previous) if refit else None
        fixed = dirichlet_mean(posterior.concentration) if refitted is None else refitted
        # Under light noise TVD's counts are mostly the network's own mistakes, so they get little weight.
        heaviness = track * jnp.minimum((1 - jnp.diag(fixed).mean()) / _HEAVY_NOISE, 1) ** 2
        return MethodState(shared=Estimates(posterior, fixed, heaviness))

    tvd = dirichlet_method(gamma, prior, memory, evening)
    fusion, report = _fusion_method(tvd, example_loss, gamma, evening), _refitted if refit else None
    return (
        Stage("tvd", tvd, warm_up, choose="last"),
        Stage("fusion", fusion, remainder(warm_up), start, joins_schedule=True, report=report),
    )
