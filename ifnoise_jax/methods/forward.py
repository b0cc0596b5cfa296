"""Forward and backward correction (Patrini et al., 2017), and Forward with Dual-T (Yao et al., 2020)."""

from typing import Annotated, Any

import jax.numpy as jnp
from jax import Array

from ..core import backward_loss
from ..errors import InputError
from ..models.outputs import Outputs
from ..rows.labels import Labels
from ..support.settings import About
from .plain import WarmUp, warm_up_stage
from .protocol import Method, MethodState, Progress, Recipe, Stage, on_own_rows
from .shared.corrections import corrected, forward_example, remainder
from .shared.sources import Source, TransitionSetting, stored_transition, transition_source

_LEAST_SINGULAR_VALUE = 0.25


def _from_scratch(name: str, source: Source, method: Method, warm_up: float) -> Recipe:
    main = Stage(name, method, remainder(warm_up), source.start, restart=True)
    return (warm_up_stage(warm_up), main) if source.start else (main,)


def forward(transition: TransitionSetting = "anchors", warm_up: WarmUp = 0.25) -> Recipe:
    """A fresh network under -log (T^T p)_y."""
    source = transition_source(transition)
    return _from_scratch("forward", source, corrected(source, forward_example), warm_up)


def dual_t(warm_up: WarmUp = 0.25) -> Recipe:
    """Forward, with T factored through the predicted class."""
    return forward("dual-t", warm_up)


def damped_inverse(matrix: Any) -> Array:
    """The inverse of a I + (1 - a) T, for the least a in tenths that makes it well conditioned."""
    mixes = jnp.linspace(0, 1, 11)[:, None, None]
    candidates = mixes * jnp.eye(len(matrix)) + (1 - mixes) * matrix
    safe = jnp.linalg.svd(candidates, compute_uv=False)[:, -1] >= _LEAST_SINGULAR_VALUE
    return jnp.linalg.solve(candidates[safe.argmax()], jnp.eye(len(matrix)))


def backward(
    transition: TransitionSetting = "anchors",
    warm_up: WarmUp = 0.25,
    floor: Annotated[
        float, About("the probability below which a class is pushed no further", 1e-30, 1)
    ] = 0.01,
) -> Recipe:
    """A fresh network under the losses of all classes, mixed by T's inverse."""
    if isinstance(transition, str) and transition == "ptd":
        raise InputError("backward inverts one class-level T, so transition cannot be ptd")
    plain = transition_source(transition)

    def add_inverse(state: MethodState) -> MethodState:
        return state._replace(shared=jnp.stack([state.shared[0], damped_inverse(state.shared[0])]))

    @on_own_rows
    def loss(
        key: Array, state: MethodState, outputs: Outputs, labels: Labels, progress: Progress
    ) -> tuple[Array, MethodState]:
        return labels.mean(
            lambda logits, y: backward_loss(logits, state.shared[1, y], floor), outputs.logits
        ), state

    estimate = plain.start
    source = Source(
        lambda key, problem: add_inverse(plain.init(key, problem)),
        None if estimate is None else lambda *arguments: add_inverse(estimate(*arguments)),
    )
    return _from_scratch("backward", source, Method(loss, source.init, transition=stored_transition), warm_up)
