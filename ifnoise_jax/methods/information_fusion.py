"""Information Fusion (Jiang et al., 2022): train under the Kalman fusion of T(x) and the PTM."""

from collections.abc import Callable
from functools import partial
from typing import Annotated

from jax import Array

from ..core import Transition, fused_column, posterior_forward_loss, posterior_reweight_loss
from ..runtime.settings import About
from .corrections import (
    Revision,
    RevisionRate,
    SlackRate,
    corrected,
    first_stage,
    remainder,
    revised_transition,
    revision_stage,
)
from .plain import WarmUp
from .protocol import Method, MethodState, Recipe, Stage
from .sources import Parts, Ridge, Source, TransitionSetting, stored_transition, transition_source

Correlation = Annotated[float, About("between the errors of T and of the PTM (eq. 10)", -1, 1)]


def fusion_method(
    source: Source,
    correlation: float,
    posterior_loss: Callable[[Array, Array], Array] = posterior_forward_loss,
    transition: Callable[[MethodState], Transition] = stored_transition,
) -> Method:
    fused = partial(fused_column, correlation=correlation)
    return corrected(
        source, lambda logits, *rest: posterior_loss(logits, fused(logits, *rest)), transition, fused
    )


def if_f(
    transition: TransitionSetting = "ptd",
    warm_up: WarmUp = 0.25,
    correlation: Correlation = 0.0,
    parts: Parts = 10,
    ridge: Ridge = 0.01,
) -> Recipe:
    """The posterior forward loss (eq. 6) under the fused matrix."""
    source = transition_source(transition, parts, ridge)
    main = Stage("fusion", fusion_method(source, correlation), remainder(warm_up), source.start)
    return first_stage(source, warm_up), main


def if_r(
    transition: TransitionSetting = "ptd",
    warm_up: WarmUp = 0.25,
    correlation: Correlation = 0.0,
    parts: Parts = 10,
    ridge: Ridge = 0.01,
) -> Recipe:
    """The posterior reweight loss (eq. 3) under the fused matrix."""
    warm, main = if_f(transition, warm_up, correlation, parts, ridge)
    source = transition_source(transition, parts, ridge)
    return warm, main._replace(method=fusion_method(source, correlation, posterior_reweight_loss))


def if_f_v(
    transition: TransitionSetting = "ptd",
    warm_up: WarmUp = 0.25,
    correlation: Correlation = 0.0,
    parts: Parts = 10,
    ridge: Ridge = 0.01,
    revision: Revision = 0.2,
    slack_rate: SlackRate = 0.05,
    revision_rate: RevisionRate = 0.1,
) -> Recipe:
    """if-f, then a learned slack on T(x) before the fusion."""
    warm, main = if_f(transition, warm_up, correlation, parts, ridge)
    method = fusion_method(
        transition_source(transition, parts, ridge), correlation, transition=revised_transition
    )
    main = main._replace(share=remainder(warm_up, revision))
    return warm, main, revision_stage(method, revision, slack_rate, revision_rate)
