"""Logistic recalibration by a few true labels: the online form of `label_models/recalibration.py`.

    log p(y | x, labels) = offset_y + (a labels + labels M + s phi(x) W + b offset)_y + constant

`labels` is the row's distribution over its given labels, and phi(x) its standardised features. a, M, W and b
have normal priors about 0, so they leave the offset only as far as the true labels show that they must.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ...core.devices import batch_sum, row_shares
from ...core.projections import FOLDED_WIDTH, folded

MAX_TAUGHT_CLASSES = 256  # M grows as K^2, and a few true labels say nothing of so many cells
_LABEL_PRIOR_STD = 1.5
_OFFSET_PRIOR_STD = 0.3
_LABEL_ODDS = 4.0  # that a label is right, before any true label is seen
_FEATURE_PRIOR_STD = 4.0  # s, where the features are all that is known of the input
_FEATURE_PRIOR_STD_BESIDE_A_MODEL = 1.0
_RATE = 0.1
_LEAST_RATE = 0.01  # the features drift, so the weights must keep following them
_MOMENTUM = 0.9
_STEPS_TO_FIT = 80
_BUCKETS = 2048


class Coefficients(NamedTuple):
    """Each in units of its prior's standard deviation."""

    label: Array  # a
    confusion: Array  # M
    features: Array  # W
    offset: Array  # b

    @classmethod
    def zeros(cls, size: int) -> "Coefficients":
        return cls(jnp.zeros(()), jnp.zeros((size, size)), jnp.zeros((FOLDED_WIDTH, size)), jnp.zeros(()))


class _Rows(NamedTuple):
    offset: Array  # [B, K]
    labels: Array  # [B, K]
    features: Array  # [B, width]: s phi(x)

    def logits(self, weights: Coefficients) -> Array:
        return (
            (1 + _OFFSET_PRIOR_STD * weights.offset) * self.offset
            + _LABEL_PRIOR_STD * weights.label * self.labels
            + self.labels @ weights.confusion
            + self.features @ weights.features
        )

    def gradient(self, weights: Coefficients, truth: Array, shares: Array, count: Array) -> Coefficients:
        """Of the negative log-posterior, over the `count` true labels that these rows stand for."""
        errors = jax.nn.softmax(self.logits(weights)) - jax.nn.one_hot(truth, self.offset.shape[1])
        errors *= shares[:, None]
        fit = Coefficients(
            _LABEL_PRIOR_STD * jnp.sum(errors * self.labels),
            self.labels.T @ errors,
            self.features.T @ errors,
            _OFFSET_PRIOR_STD * jnp.sum(errors * self.offset),
        )
        return jax.tree.map(lambda fit, weight: fit + weight / jnp.maximum(count, 1), batch_sum(fit), weights)


def _descended(
    weights: Coefficients, velocity: Coefficients, gradient: Coefficients, rate: Array | float
) -> tuple[Coefficients, Coefficients]:
    velocity = jax.tree.map(lambda old, new: _MOMENTUM * old + new, velocity, gradient)
    return jax.tree.map(lambda weight, step: weight - rate * step, weights, velocity), velocity


def _moments(features: Array, weights: Array) -> tuple[Array, Array]:
    """The mean of folded features [B, width], and their total variance."""
    shares = row_shares(weights)
    mean = batch_sum(shares @ features)
    return mean, batch_sum(shares @ jnp.sum((features - mean) ** 2, 1))


def _bucket(rows: Array) -> Array:
    """MurmurHash3's finaliser, so that row numbers in any pattern collide as random ones do."""
    bits = rows.astype(jnp.uint32)
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        bits = (bits ^ (bits >> shift)) * np.uint32(factor)
    return bits % _BUCKETS


class Recalibration(NamedTuple):
    weights: Coefficients
    velocity: Coefficients
    mean: Array  # [width], of recent rows' folded features
    variance: Array
    steps: Array  # those that held a true label
    met: Array  # [buckets]: whether a true row's number fell in each
    unnamed: Array  # the true labels that came without row numbers

    @classmethod
    def empty(cls, num_classes: int) -> "Recalibration":
        weights = Coefficients.zeros(num_classes)
        zero = jnp.zeros(())
        return cls(weights, weights, jnp.zeros(FOLDED_WIDTH), zero, zero, jnp.zeros(_BUCKETS, bool), zero)

    @property
    def distinct(self) -> Array:
        """The distinct true labels, by linear counting (Whang et al., 1990)."""
        empty = jnp.maximum(jnp.sum(~self.met, -1), 0.5)
        return jnp.minimum(_BUCKETS * jnp.log(_BUCKETS / empty) + self.unnamed, 8 * _BUCKETS)

    def has_met(self, rows: Array | None) -> Array:
        return self.steps > 0 if rows is None else self.met[_bucket(rows)]

    def _rows(self, labels: Array, features: Array) -> _Rows:
        offset = np.log(_LABEL_ODDS * (labels.shape[1] - 1)) * labels
        scale = _FEATURE_PRIOR_STD * jax.lax.rsqrt(self.variance + 1e-6)
        return _Rows(offset, labels, scale * (folded(features) - self.mean))

    def logits(self, labels: Array, features: Array) -> Array:
        """[B, K], of the true class."""
        return self._rows(labels, features).logits(self.weights)

    def taught(
        self, labels: Array, features: Array, truth: Array, weights: Array, rows: Array | None
    ) -> "Recalibration":
        """After one step of gradient descent on the batch's true rows. `truth` is negative for the others."""
        is_true = (truth >= 0) & (weights > 0)
        in_batch = batch_sum(jnp.sum(is_true))
        novelty = jnp.maximum(1 / (self.steps + 1), 1 - _MOMENTUM)
        mean, variance = _moments(folded(features), 1.0 * (weights > 0))
        after = self._replace(
            mean=self.mean + novelty * (mean - self.mean),
            variance=self.variance + novelty * (variance - self.variance),
            steps=self.steps + 1,
        )
        if rows is None:
            after = after._replace(unnamed=self.unnamed + in_batch)
        else:
            hits = batch_sum(jax.ops.segment_sum(1 * is_true, _bucket(rows), _BUCKETS))
            after = after._replace(met=self.met | (hits > 0))
        shares = row_shares(1.0 * is_true)
        gradient = after._rows(labels, features).gradient(self.weights, truth, shares, after.distinct)
        # A batch with few true rows gives a noisy gradient.
        rate = jnp.maximum(_RATE / (1 + self.steps / 100), _LEAST_RATE) * jnp.minimum(in_batch / 8, 1)
        fitted, velocity = _descended(self.weights, self.velocity, gradient, rate)
        after = after._replace(weights=fitted, velocity=velocity)
        return jax.tree.map(lambda new, old: jnp.where(in_batch > 0, new, old), after, self)


def recalibrated(posterior: Array, labels: Array, features: Array, truth: Array, weights: Array) -> Array:
    """`posterior` [B, K], corrected by the true labels of the same batch, which it must not have seen.

    The fit is conditional on that posterior, so the true rows may have been picked by it.
    """
    is_true = 1.0 * ((truth >= 0) & (weights > 0))
    count = batch_sum(is_true.sum())
    features = folded(features)
    mean, variance = _moments(features, 1.0 * (weights > 0))
    scale = _FEATURE_PRIOR_STD_BESIDE_A_MODEL * jax.lax.rsqrt(variance + 1e-6)
    offset = jnp.log(0.99 * posterior + 0.01 / posterior.shape[1])
    rows = _Rows(offset, labels, scale * (features - mean))
    shares = row_shares(is_true)

    def step(_: int, carry: tuple[Coefficients, Coefficients]) -> tuple[Coefficients, Coefficients]:
        return _descended(*carry, rows.gradient(carry[0], truth, shares, count), 3 * _RATE)

    start = Coefficients.zeros(posterior.shape[1])
    fitted, _ = jax.lax.fori_loop(0, _STEPS_TO_FIT, step, (start, start))
    return jnp.where(count > 0, jax.nn.softmax(rows.logits(fitted)), posterior)
