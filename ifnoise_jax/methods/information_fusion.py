"""Information Fusion (Jiang et al., 2022): train under the Kalman fusion of T(x) and the PTM."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, NamedTuple

from jax import Array

from ..core import Transition, fused_column, posterior_forward_loss, posterior_reweight_loss
from ..support.settings import About
from .plain import WarmUp, warm_up_stage
from .protocol import Method, MethodState, Recipe, Stage
from .shared.corrections import (
    Revision,
    SlackRate,
    corrected,
    first_stage,
    remainder,
    revised_transition,
    revision_stage,
)
from .shared.guarded import Fusion, Guarded, Published, count_on
from .shared.sources import Parts, Ridge, Source, stored_transition, transition_source

Correlation = Annotated[
    float | None, About("between the errors of T and of the PTM (eq. 10): 0.9, or 0 if published", -1, 1)
]
Gain = Annotated[float | None, About("the PTM's weight against T's, in place of the Kalman gain", 0, 1)]
FusedTransition = Annotated[
    Any,
    About("ptd, anchors, dual-t, or a known T (an array, or a CSV file); else counted, or ptd if published"),
]
PosteriorLoss = Callable[[Array, Array], Array]


def guarded_fusion(
    correlation: float | None, gain: float | None = None, loss: PosteriorLoss = posterior_forward_loss
) -> Fusion:
    # A counted T and the PTM come from the same predictions, so they err together.
    column = partial(fused_column, correlation=0.9 if correlation is None else correlation, gain=gain)
    return Fusion(column, loss)


def fusion_method(
    source: Source,
    correlation: float | None,
    posterior_loss: PosteriorLoss = posterior_forward_loss,
    transition: Callable[[MethodState], Transition] = stored_transition,
    gain: float | None = None,
) -> Method:
    """The paper's loss, unguarded."""
    fused = partial(fused_column, correlation=correlation or 0.0, gain=gain)
    return corrected(
        source, lambda logits, *rest: posterior_loss(logits, fused(logits, *rest)), transition, fused
    )


class _Plan(NamedTuple):
    """The settings that the three variants share."""

    transition: Any
    warm_up: float
    correlation: float | None
    parts: int
    ridge: float
    gain: float | None
    published: bool
    loss: PosteriorLoss = posterior_forward_loss
    is_revised: bool = False

    @property
    def source(self) -> Source:
        return transition_source(
            "ptd" if self.transition is None else self.transition, self.parts, self.ridge
        )

    @property
    def guarded(self) -> Guarded:
        fusion = guarded_fusion(self.correlation, self.gain, self.loss)
        return Guarded(None if self.transition is None else self.source, fusion=fusion, dense=self.is_revised)

    def paper_method(self, transition: Callable[[MethodState], Transition] = stored_transition) -> Method:
        return fusion_method(self.source, self.correlation, self.loss, transition, self.gain)

    def stages(self, share: float) -> Recipe:
        """The warm-up, then fusion for this share of the run."""
        if self.published:
            main = Stage("fusion", self.paper_method(), share, self.source.start)
            return first_stage(self.source, self.warm_up), main
        guarded = self.guarded
        if guarded.source and guarded.source.start:  # an estimator reads a network of the given labels
            warm = warm_up_stage(self.warm_up)
        else:
            warm = guarded._replace(fusion=None).stage("warm-up", 0, self.warm_up)
        return warm, guarded.stage("fusion", self.warm_up, share)


def if_f(
    transition: FusedTransition = None,
    warm_up: WarmUp = 0.25,
    correlation: Correlation = None,
    parts: Parts = 10,
    ridge: Ridge = 0.01,
    gain: Gain = None,
    published: Published = False,
) -> Recipe:
    """The posterior forward loss (eq. 6) under the fused matrix."""
    return _Plan(transition, warm_up, correlation, parts, ridge, gain, published).stages(remainder(warm_up))


def if_r(
    transition: FusedTransition = None,
    warm_up: WarmUp = 0.25,
    correlation: Correlation = None,
    parts: Parts = 10,
    ridge: Ridge = 0.01,
    gain: Gain = None,
    published: Published = False,
) -> Recipe:
    """The posterior reweight loss (eq. 3) under the fused matrix."""
    plan = _Plan(transition, warm_up, correlation, parts, ridge, gain, published, posterior_reweight_loss)
    return plan.stages(remainder(warm_up))


def if_f_v(
    transition: FusedTransition = None,
    warm_up: WarmUp = 0.25,
    correlation: Correlation = None,
    parts: Parts = 10,
    ridge: Ridge = 0.01,
    revision: Revision = 0.2,
    slack_rate: SlackRate = 0.05,
    revision_rate: Annotated[
        float | None,
        About("the network's learning rate in the revision, as a share: 1, or 0.1 if published", 0),
    ] = None,
    gain: Gain = None,
    published: Published = False,
) -> Recipe:
    """if-f, then a learned slack on T(x) before the fusion."""
    plan = _Plan(transition, warm_up, correlation, parts, ridge, gain, published, is_revised=True)
    warm, main = plan.stages(remainder(warm_up, revision))
    rate = (0.1 if published else 1.0) if revision_rate is None else revision_rate
    if published:
        return warm, main, revision_stage(plan.paper_method(revised_transition), revision, slack_rate, rate)
    method = plan.guarded._replace(revised=True).stage("revision", 1 - revision, revision).method
    last = revision_stage(method, revision, slack_rate, rate)
    return (
        warm,
        main._replace(choose="last"),
        last._replace(choose="hard_loss", joins_schedule=True, carry=count_on),
    )
