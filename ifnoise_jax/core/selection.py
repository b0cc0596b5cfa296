"""Telling labels to trust from labels to doubt, and what to train on in their place."""

import chex
import jax
import jax.numpy as jnp
from jax import Array

from .precision import exact
from .simplex import TINY, Label, Scalar, safe_log

_VARIANCE_FLOOR = 5e-4


@exact
def label_margin(logits: Array, label: Label) -> Array:
    """z_y - max of the other logits. Its mean over training is the AUM (Pleiss et al., 2020).

    Args:
        logits: [K], z.
        label: y, the given label.

    Returns:
        [], negative where the network prefers another class.

    >>> float(label_margin(jnp.array([1.0, 4.0, 2.0]), 0))
    -3.0
    """
    chex.assert_rank(logits, 1)
    return logits[label] - jnp.max(logits, where=jnp.arange(len(logits)) != label, initial=-jnp.inf)


@exact
def sharpen(probs: Array, power: Scalar) -> Array:
    """p^power, normalised.

    Args:
        probs: [K], p. It need not sum to 1.
        power: one over the temperature.

    Returns:
        [K], a distribution.

    >>> round(float(sharpen(jnp.array([0.25, 0.75]), 2).max()), 2)
    0.9
    """
    return jax.nn.softmax(power * safe_log(probs))


@exact
def smallest_share(losses: Array, weights: Array, share: Scalar) -> Array:
    """The weights of the smallest losses that together hold `share` of the weight; 0 for the rest.

    Args:
        losses: [B].
        weights: [B], 0 for padding.
        share: from 0 to 1. The row on the boundary gets part of its weight.

    Returns:
        [B], the weights that are kept.

    >>> smallest_share(jnp.array([3.0, 1.0, 2.0, 4.0]), jnp.ones(4), 0.5).tolist()
    [0.0, 1.0, 1.0, 0.0]
    """
    chex.assert_equal_shape([losses, weights])
    order = jnp.argsort(losses)
    before = (jnp.cumsum(weights[order]) - weights[order])[jnp.argsort(order)]
    return jnp.clip(share * weights.sum() - before, 0, weights)


@exact
def low_loss_posterior(losses: Array, weights: Array, steps: int = 10) -> Array:
    """Fits two Gaussians to the losses, scaled to [0, 1], by EM (Li, Socher and Hoi, 2020).

    Args:
        losses: [N].
        weights: [N], 0 for the rows that take no part in the fit.
        steps: of EM, from a split at the mean.

    Returns:
        [N], each row's probability of belonging to the Gaussian with the lower mean.
    """
    chex.assert_equal_shape([losses, weights])
    counted = jnp.where(weights > 0, losses, jnp.sum(weights * losses) / (weights.sum() + TINY))
    values = (counted - counted.min()) / (jnp.ptp(counted) + TINY)

    def step(_: Array, low: Array) -> Array:
        members = weights * jnp.stack([low, 1 - low])
        sizes = members.sum(1, keepdims=True) + TINY
        means = members @ values[:, None] / sizes
        variances = jnp.sum(members * (values - means) ** 2, 1, keepdims=True) / sizes + _VARIANCE_FLOOR
        scores = jnp.log(sizes) - (jnp.log(variances) + (values - means) ** 2 / variances) / 2
        return jax.nn.softmax(scores, 0)[jnp.argmin(means)]

    return jax.lax.fori_loop(0, steps, step, (values <= values.mean()).astype(values.dtype))
