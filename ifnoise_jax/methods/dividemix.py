"""DivideMix (Li, Socher and Hoi, 2020)."""

from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ..core import low_loss_posterior, sharpen
from ..core.devices import batch_sum, device_mean
from ..core.simplex import TINY, safe_log
from ..rows.labels import Labels
from ..support.settings import About
from .plain import WarmUp
from .protocol import (
    Method,
    MethodState,
    Passes,
    Problem,
    Progress,
    Recipe,
    Stage,
    Views,
    on_own_rows,
)

_RAMP = 16 / 290  # the paper's share of the epochs over which the unlabelled loss sets in


class Division(NamedTuple):
    """Of one row, by each of the two networks."""

    losses: Array  # at its last visit; negative before the first
    clean: Array  # the probability that its label is right


def _init(key: Array, problem: Problem) -> MethodState:
    return MethodState(rows=Division(-jnp.ones((problem.num_rows, 2)), jnp.ones((problem.num_rows, 2))))


def _recorded(state: MethodState, logits: Array, given: Array) -> MethodState:
    losses = -(given * jax.nn.log_softmax(logits)).sum(-1).mean(1).T
    return MethodState(rows=state.rows._replace(losses=losses))


def _divide(state: MethodState, labels: Labels, progress: Progress) -> MethodState:
    losses = state.rows.losses
    clean = jax.vmap(low_loss_posterior, 1, 1)(losses, labels.weight[:, None] * (losses >= 0))
    return MethodState(rows=Division(losses, jnp.where(losses >= 0, clean, 1)))


def _mean(values: Array, weights: Array) -> Array:
    """[networks, views, B] and [networks, B] -> the sum over the networks of each one's weighted mean."""
    totals, sizes = batch_sum(((weights * values.mean(1)).sum(1), weights.sum(1)))
    return jnp.sum(totals / (sizes + TINY))


def targets_of(guesses: Array, given: Array, clean: Array, threshold: float) -> tuple[Array, Array]:
    """For each network, the rows' targets before sharpening [2, B, K], and which count as labelled [2, B]."""
    own = jax.nn.softmax(guesses).mean(1)
    trust = clean.T[::-1] * given.sum(1)
    refined = trust[..., None] * given + (1 - trust[..., None]) * own
    labelled = trust > threshold
    return jnp.where(labelled[..., None], refined, own.mean(0)), labelled


def dividemix(
    warm_up: WarmUp = 0.25,
    unlabelled_weight: Annotated[float, About("lambda_u, the weight of the doubted rows' loss", 0)] = 25.0,
    threshold: Annotated[float, About("the least probability of being right that keeps a label", 0, 1)] = 0.5,
    temperature: Annotated[float, About("below 1 sharpens the targets", 0.01)] = 0.5,
    mixup: Annotated[float, About("alpha of the Beta that two rows' shares are drawn from", 0)] = 4.0,
    confidence_penalty: Annotated[
        float, About("in the warm-up; the paper's 1 for asymmetric noise", 0)
    ] = 0.0,
) -> Recipe:
    """Two networks divide the labels for each other; doubted rows train as unlabelled, under MixMatch."""

    @on_own_rows
    def warm_loss(
        key: Array, state: MethodState, views: Views, labels: Labels, progress: Progress
    ) -> tuple[Array, MethodState]:
        given = labels.dense(views.logits.shape[-1])
        log_probs = jax.nn.log_softmax(views.logits)
        losses = ((confidence_penalty * jnp.exp(log_probs) - given) * log_probs).sum(-1)
        return _mean(losses, labels.weight[None]), _recorded(state, views.logits, given)

    @on_own_rows
    def loss(
        key: Array, state: MethodState, views: Views, labels: Labels, progress: Progress
    ) -> tuple[Array, MethodState]:
        given = labels.dense(views.logits.shape[-1])
        probs = jax.nn.softmax(views.logits)
        targets, labelled = targets_of(views.guesses, given, state.rows.clean, threshold)
        mixed = jax.vmap(views.mixed)(sharpen(targets, 1 / temperature))
        fit = _mean(-(mixed * jax.nn.log_softmax(views.logits)).sum(-1), labelled)
        consistency = _mean(((probs - mixed) ** 2).mean(-1), views.real & ~labelled)
        unevenness = -safe_log(probs.shape[-1] * device_mean(probs.mean((1, 2)))).mean(1).sum()
        weight = unlabelled_weight * jnp.minimum((progress.epoch + 0.5) / (_RAMP * progress.epochs), 1)
        return fit + weight * consistency + unevenness, _recorded(state, views.guesses, given)

    warm = Method(warm_loss, _init, end_epoch=_divide, passes=Passes(networks=2))
    passes = Passes(("weak", "weak"), ("weak", "weak"), mixup, networks=2, unlabelled=True)
    main = warm._replace(loss=loss, passes=passes)
    return (
        Stage("warm-up", warm, warm_up, choose="last"),
        Stage("dividemix", main, 1 - warm_up, joins_schedule=True, carry=lambda blank, previous: previous),
    )
