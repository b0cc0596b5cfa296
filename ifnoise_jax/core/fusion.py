"""Kalman fusion of the noise transition matrix T with the posterior transition matrix W."""

import chex
import jax
import jax.numpy as jnp
from jax import Array

from .posterior import gated_ptm, gated_ptm_vectors, min_norm_ptm, small_loss_gate
from .simplex import Label, Scalar, normalize, normalize_rows


def covariance_trace(pushed: Array) -> Array:
    """The trace of diag(v) - v v^T, clamped at 0 against rounding. [K] -> []."""
    chex.assert_rank(pushed, 1)
    return jax.nn.relu(pushed.sum() - jnp.sum(pushed**2))


def uncertainty(matrix: Array, probs: Array) -> Array:
    """Section 3.3: sigma(M) = ||v||_1 - ||v||_2^2 with v = M^T p. [K, K], [K] -> [].

    >>> float(uncertainty(jnp.eye(2), jnp.array([0.5, 0.5])))
    0.5
    """
    chex.assert_shape(matrix, (len(probs), len(probs)))
    return covariance_trace(probs @ matrix)


def _error_covariance(sigma_t: Scalar, sigma_w: Scalar, correlation: Scalar) -> Array:
    product = jnp.multiply(sigma_t, sigma_w)
    positive = product > 0  # the square root has no gradient at 0
    return correlation * jnp.where(positive, jnp.sqrt(jnp.where(positive, product, 1)), 0)


def kalman_gain(sigma_t: Scalar, sigma_w: Scalar, correlation: Scalar = 0.0) -> Array:
    """Eq. 10: the weight of W that minimises eq. 21 over [0, 1]; 1/2 where every weight does.

    >>> float(kalman_gain(0.75, 0.25))
    0.75
    """
    covariance = _error_covariance(sigma_t, sigma_w, correlation)
    denominator = sigma_t + sigma_w - 2 * covariance
    defined = denominator > 1e-12
    gain = (sigma_t - covariance) / jnp.where(defined, denominator, 1)
    return jnp.where(defined, jnp.clip(gain, 0, 1), 0.5)


def fusion_error(gain: Scalar, sigma_t: Scalar, sigma_w: Scalar, correlation: Scalar = 0.0) -> Array:
    """Eq. 21: the mean squared reconstruction error of the fused matrix at `gain`."""
    covariance = _error_covariance(sigma_t, sigma_w, correlation)
    return (1 - gain) ** 2 * sigma_t + gain**2 * sigma_w + 2 * gain * (1 - gain) * covariance


def fuse(transition: Array, ptm: Array, gain: Scalar) -> Array:
    """Eq. 9: (1 - gain) T + gain W, of two matrices or of one column of each."""
    chex.assert_equal_shape([transition, ptm])
    return (1 - gain) * transition + gain * ptm


def fused_matrix(logits: Array, label: Label, transition: Array, correlation: Scalar = 0.0) -> Array:
    """Algorithm 1, lines 3 to 5: the Kalman matrix of one example. [K], [], [K, K] -> [K, K].

    Gradients reach T alone: W and the gain are constants.
    """
    probs = jax.lax.stop_gradient(jax.nn.softmax(logits))
    ptm = min_norm_ptm(probs, jax.nn.one_hot(label, len(probs)))
    ptm = gated_ptm(ptm, small_loss_gate(logits, label))
    gain = kalman_gain(uncertainty(transition, probs), uncertainty(ptm, probs), correlation)
    return fuse(transition, ptm, jax.lax.stop_gradient(gain))


def fused_column(
    logits: Array, label: Label, column: Array, pushed: Array, correlation: Scalar = 0.0
) -> Array:
    """Column y of `fused_matrix` in O(K), from `column` = T[:, y] and `pushed` = T^T p."""
    chex.assert_equal_shape([logits, column, pushed])
    probs = jax.lax.stop_gradient(jax.nn.softmax(logits))
    ptm_column, ptm_pushed = gated_ptm_vectors(probs, label, small_loss_gate(logits, label))
    gain = kalman_gain(covariance_trace(pushed), covariance_trace(ptm_pushed), correlation)
    return fuse(column, ptm_column, jax.lax.stop_gradient(gain))


def _clip_negatives(values: Array) -> Array:
    # Unlike relu, this passes the gradient at exactly 0, so that an empty entry can grow.
    return jnp.where(values >= 0, values, 0)


def revise_transition(transition: Array, slack: Array) -> Array:
    """Section 4.1: adds the slack, zeroes negative entries and normalises each row. [K, K] each."""
    chex.assert_rank(transition, 2)
    chex.assert_equal_shape([transition, slack])
    return normalize_rows(_clip_negatives(transition + slack))


def revise_ptm_column(column: Array, slack_column: Array) -> Array:
    """Slack revision of a PTM, whose columns are the distributions. [K] each."""
    chex.assert_equal_shape([column, slack_column])
    return normalize(_clip_negatives(column + slack_column), column)
