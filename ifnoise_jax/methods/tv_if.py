"""TV-IF, this library's own method: TVD learns T, then Information Fusion trains with it."""

from typing import Annotated, Any

import jax.numpy as jnp
from jax import Array

from ..calibration import calibrate
from ..core import dirichlet_mean, forward_loss, fused_column, posterior_forward_loss
from ..errors import InputError
from ..protocol import Recipe, Snapshot, Stage
from ..settings import About
from .corrections import corrected, first_stage, remainder
from .information_fusion import Correlation
from .plain import WarmUp
from .sources import class_level_source, known_source
from .total_variation import Gamma, Memory, Prior, dirichlet_method

_HELD_OUT_ROWS_A_CLASS = 20


def _refitted(snapshot: Snapshot) -> Array | None:
    """T without the network's own mistakes, which TVD counts as noise. None if too few rows are held out."""
    rows = snapshot.validation_rows
    if len(rows) == 0:
        return None
    logits = snapshot.logits(rows)
    if len(rows) < _HELD_OUT_ROWS_A_CLASS * logits.shape[1]:
        return None
    return jnp.asarray(calibrate([logits], snapshot.labels.take(rows)).matrix)


def tv_if(
    warm_up: WarmUp = 0.25,
    gamma: Gamma = 2.0,
    prior: Prior = 300.0,
    memory: Memory = 0.2,
    correlation: Correlation = 0.0,
    forward_share: Annotated[float, About("the second stage's weight on the Forward loss", 0, 1)] = 0.2,
    evening: Annotated[float, About("caps the regulariser's pull towards even classes", 0)] = 0.05,
    refit: Annotated[bool, About("refit T on the held-out rows, after each stage")] = True,
    transition: Annotated[Any, About("a known T (an array, or a CSV file) in place of TVD's")] = None,
) -> Recipe:
    """TVD finds T; IF then trains through it."""
    if isinstance(transition, str):
        raise InputError(
            f"tv-if learns its own T, so transition can only be a known matrix; if-f takes {transition}"
        )

    def learnt(previous: Snapshot) -> Array:
        matrix = _refitted(previous) if refit else None
        return dirichlet_mean(previous.state.shared.concentration) if matrix is None else matrix

    if transition is None:
        source = class_level_source(learnt)
        first = Stage("tvd", dirichlet_method(gamma, prior, memory, evening), warm_up, choose="last")
    else:
        source = known_source(transition)
        first = first_stage(source, warm_up)

    def example_loss(logits: Array, label: Array, column: Array, pushed: Array) -> Array:
        # The PTM repeats the network's own belief, so alone it lets a hard class dwindle.
        fused = posterior_forward_loss(logits, fused_column(logits, label, column, pushed, correlation))
        return (1 - forward_share) * fused + forward_share * forward_loss(logits, column)

    method, report = corrected(source, example_loss), _refitted if refit and transition is None else None
    return first, Stage(
        "fusion", method, remainder(warm_up), source.start, joins_schedule=True, report=report
    )
