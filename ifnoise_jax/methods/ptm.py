"""The posterior transition matrix on its own: Information Fusion with the gain fixed at 1."""

from collections.abc import Callable

import jax
from jax import Array

from ..core import posterior_forward_loss, revise_ptm_column, small_loss_gate
from ..core.posterior import gated_ptm_vectors
from ..models.outputs import Outputs
from ..rows.labels import Labels
from .plain import WarmUp, warm_up_stage
from .protocol import Method, MethodState, Progress, Recipe, Stage, on_own_rows
from .shared.corrections import (
    Revision,
    RevisionRate,
    SlackRate,
    remainder,
    revision_stage,
)


def _ptm_column(state: MethodState, logits: Array, label: Array) -> Array:
    probs = jax.lax.stop_gradient(jax.nn.softmax(logits))
    return gated_ptm_vectors(probs, label, small_loss_gate(logits, label))[0]


def _revised_column(state: MethodState, logits: Array, label: Array) -> Array:
    return revise_ptm_column(_ptm_column(state, logits, label), state.learned[:, label])


def _posterior_method(column: Callable[[MethodState, Array, Array], Array]) -> Method:
    @on_own_rows
    def loss(
        key: Array, state: MethodState, outputs: Outputs, labels: Labels, progress: Progress
    ) -> tuple[Array, MethodState]:
        return labels.mean(
            lambda row, y: posterior_forward_loss(row, column(state, row, y)), outputs.logits
        ), state

    return Method(loss, column=column)


def ptm_f(warm_up: WarmUp = 0.25) -> Recipe:
    """The posterior forward loss under the gated PTM."""
    return warm_up_stage(warm_up), Stage("ptm", _posterior_method(_ptm_column), remainder(warm_up))


def ptm_f_v(
    warm_up: WarmUp = 0.25,
    revision: Revision = 0.2,
    slack_rate: SlackRate = 0.05,
    revision_rate: RevisionRate = 0.1,
) -> Recipe:
    """ptm-f, then a learned slack on the PTM's column."""
    warm, main = ptm_f(warm_up)
    main = main._replace(share=remainder(warm_up, revision))
    return warm, main, revision_stage(_posterior_method(_revised_column), revision, slack_rate, revision_rate)
