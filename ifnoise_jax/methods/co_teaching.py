"""Co-teaching (Han et al., 2018)."""

from typing import Annotated

import jax
import jax.numpy as jnp
from jax import Array

from ..core import cross_entropy, smallest_share
from ..core.devices import all_rows, batch_sum, own_rows
from ..core.simplex import TINY
from ..rows.labels import Labels
from ..support.settings import About
from .protocol import (
    Method,
    MethodState,
    Passes,
    Progress,
    Recipe,
    Stage,
    Views,
    on_own_rows,
)


def co_teaching(
    forget_rate: Annotated[
        float, About("the share of each batch to drop; set it to the noise rate", 0, 0.99)
    ] = 0.3,
    ramp: Annotated[float, About("share of the epochs over which the dropping sets in", 1e-3, 1)] = 0.15,
) -> Recipe:
    """Two networks; each learns from the rows on which the other's loss is smallest."""

    @on_own_rows
    def loss(
        key: Array, state: MethodState, views: Views, labels: Labels, progress: Progress
    ) -> tuple[Array, MethodState]:
        share = 1 - forget_rate * jnp.minimum(progress.epoch / (ramp * progress.epochs), 1)
        losses = jax.vmap(lambda logits: labels.map(cross_entropy, logits).ravel())(views.logits[:, 0])
        every_loss, shares = all_rows((jax.lax.stop_gradient(losses.T), labels.shares.ravel()))
        kept = jax.vmap(smallest_share, (1, None, None), 1)(every_loss, shares, share)
        from_peer = jax.lax.stop_gradient(kept[:, ::-1])
        return jnp.sum(batch_sum((own_rows(from_peer) * losses.T).sum(0)) / (from_peer.sum(0) + TINY)), state

    return (Stage("co-teaching", Method(loss, passes=Passes(networks=2))),)
