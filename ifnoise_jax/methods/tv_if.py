"""TV-IF, this library's own method: TVD learns T, then Information Fusion trains with it."""

from typing import Annotated, Any

from ..core import dirichlet_mean
from ..errors import InputError
from ..protocol import Recipe, Stage
from ..settings import About
from .corrections import first_stage, remainder
from .information_fusion import Correlation, fusion_method
from .plain import WarmUp
from .sources import class_level_source, known_source
from .total_variation import Gamma, Memory, Prior, dirichlet_method


def tv_if(
    warm_up: WarmUp = 0.4,
    gamma: Gamma = 0.3,
    prior: Prior = 10.0,
    memory: Memory = 0.25,
    correlation: Correlation = 0.0,
    transition: Annotated[Any, About("a known T (an array, or a CSV file) in place of TVD's")] = None,
) -> Recipe:
    """TVD finds T; IF then trains through it."""
    if isinstance(transition, str):
        raise InputError(
            f"tv-if learns its own T, so transition can only be a known matrix; if-f takes {transition}"
        )
    if transition is None:
        source = class_level_source(lambda previous: dirichlet_mean(previous.state.shared.concentration))
        first = Stage("tvd", dirichlet_method(gamma, prior, memory), warm_up, choose="last")
    else:
        source = known_source(transition)
        first = first_stage(source, warm_up)
    method = fusion_method(source, correlation)
    return first, Stage("fusion", method, remainder(warm_up), source.start, joins_schedule=True)
