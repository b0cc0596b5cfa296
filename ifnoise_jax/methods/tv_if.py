"""TV-IF, this library's own method: TVD learns T, then Information Fusion trains with it."""

import functools
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ..core import Transition, dirichlet_mean, forward_loss, fused_column, posterior_forward_loss
from ..core.simplex import TINY
from ..errors import InputError
from ..labels import Labels
from ..models.linen import Outputs
from ..noise.calibration import calibrate
from ..runtime.settings import About
from .corrections import corrected, first_stage, remainder
from .information_fusion import Correlation
from .plain import WarmUp
from .protocol import Method, MethodState, Problem, Progress, Recipe, Snapshot, Stage, class_level
from .sources import Source, known_source
from .tilt import MAX_CLASSES, level_slopes, slope_optimizer, tilted
from .total_variation import Gamma, Memory, Posterior, Prior, dirichlet_method

_HELD_OUT_ROWS_A_CLASS = 20
_HEAVY_NOISE = 0.4
_LATER_GAMMA = 0.6  # as a share of the first stage's, beside a tilted T
_FORWARD_SHARE, _TILTED_FORWARD_SHARE = 0.2, 0.8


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


def _mixed_loss(
    correlation: float, forward_share: float, logits: Array, label: Array, column: Array, pushed: Array
) -> Array:
    # The PTM repeats the network's own belief, so alone it lets the network keep its mistakes.
    fused = posterior_forward_loss(logits, fused_column(logits, label, column, pushed, correlation))
    return (1 - forward_share) * fused + forward_share * forward_loss(logits, column)


class _Fusion(NamedTuple):
    """The second stage's three losses: under a known T, under a learnt T, and under a tilted T(x)."""

    correlation: float
    forward_share: float | None

    def _example_loss(self, default_share: float) -> Callable[..., Array]:
        share = default_share if self.forward_share is None else self.forward_share
        return functools.partial(_mixed_loss, self.correlation, share)

    def known_matrix_method(self, source: Source) -> Method:
        return corrected(source, self._example_loss(_FORWARD_SHARE))

    def level_method(self, init: Callable[[Array, Problem], MethodState]) -> Method:
        return corrected(Source(init, None), self._example_loss(_FORWARD_SHARE), _blended)

    def tilted_loss(self, logits: Array, label: Array, matrix: Array) -> Array:
        """The classes learn through a constant T(x), and T(x) by the likelihood under constant classes."""
        held_logits, held = jax.lax.stop_gradient((logits, matrix))
        pushed = jax.nn.softmax(held_logits) @ held
        fit = self._example_loss(_TILTED_FORWARD_SHARE)(logits, label, held[:, label], pushed)
        return fit + forward_loss(held_logits, matrix[:, label])


def _fusion_method(tvd: Method, fusion: _Fusion, gamma: float, evening: float, tilt: bool) -> Method:
    def tilts(num_classes: int) -> bool:
        return tilt and 2 < num_classes <= MAX_CLASSES

    def init(key: Array, problem: Problem) -> MethodState:
        estimates = Estimates(tvd.init(key, problem).shared, jnp.eye(problem.num_classes), jnp.float32(0))
        return MethodState(level_slopes(problem.num_classes) if tilts(problem.num_classes) else (), estimates)

    level = fusion.level_method(init)

    def loss(
        key: Array, state: MethodState, outputs: Outputs, labels: Labels, progress: Progress
    ) -> tuple[Array, MethodState]:
        (posterior, fixed, heaviness), keys = state.shared, jax.random.split(key)
        if tilts(len(fixed)):
            matrices = tilted(_blended(state).matrix(), state.learned, outputs.features)
            fit, strength = labels.mean(fusion.tilted_loss, outputs.logits, matrices), _LATER_GAMMA * gamma
        else:
            fit, strength = level.loss(key, state, outputs, labels, progress)[0], gamma
        reward, counted = posterior.observe(keys, outputs.logits, labels, heaviness * strength, evening)
        return fit - reward, state._replace(shared=state.shared._replace(posterior=counted))

    return level._replace(loss=loss, optimizer=slope_optimizer)


def tv_if(
    warm_up: WarmUp = 0.25,
    gamma: Gamma = 2.0,
    prior: Prior = 300.0,
    memory: Memory = 0.2,
    evening: Annotated[float, About("caps the regulariser's pull towards even classes", 0)] = 0.05,
    correlation: Correlation = 0.0,
    forward_share: Annotated[
        float | None, About("the second stage's weight on the Forward loss: 0.8 with a tilt, else 0.2", 0, 1)
    ] = None,
    tilt: Annotated[bool, About("let the features say where wrong labels go, with 3 to 32 classes")] = True,
    track: Annotated[bool, About("under heavy noise, keep TVD running through the second stage")] = True,
    refit: Annotated[bool, About("refit T on the held-out rows, after each stage")] = True,
    transition: Annotated[Any, About("a known T (an array, or a CSV file) in place of TVD's")] = None,
) -> Recipe:
    """TVD finds T; IF then trains through it."""
    if isinstance(transition, str):
        raise InputError(
            f"tv-if learns its own T, so transition can only be a known matrix; if-f takes {transition}"
        )

    fusion = _Fusion(correlation, forward_share)
    if transition is not None:
        source = known_source(transition)
        second = Stage("fusion", fusion.known_matrix_method(source), remainder(warm_up), joins_schedule=True)
        return first_stage(source, warm_up), second

    def carry(blank: MethodState, previous: MethodState, refitted: Array | None = None) -> MethodState:
        posterior = previous.shared
        fixed = dirichlet_mean(posterior.concentration) if refitted is None else refitted
        # Under light noise TVD's counts are mostly the network's own mistakes, so they get little weight.
        heaviness = track * jnp.minimum((1 - jnp.diag(fixed).mean()) / _HEAVY_NOISE, 1) ** 2
        return blank._replace(shared=Estimates(posterior, fixed, heaviness))

    def start(key: Array, blank: MethodState, previous: Snapshot) -> MethodState:
        return carry(blank, previous.state, _refitted(previous) if refit else None)

    tvd = dirichlet_method(gamma, prior, memory, evening)
    method = _fusion_method(tvd, fusion, gamma, evening, tilt)
    second = Stage("fusion", method, remainder(warm_up), start, choose="hard_loss", joins_schedule=True)
    return Stage("tvd", tvd, warm_up, choose="last"), second._replace(
        report=_refitted if refit else None, carry=carry
    )
