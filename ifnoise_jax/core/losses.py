"""Losses of one example that correct for label noise. `column` is a matrix's column at the given label."""

import chex
import jax
import jax.numpy as jnp
from jax import Array

from .precision import exact
from .simplex import Label, Scalar, log_weighted_sum


@exact
def cross_entropy(logits: Array, label: Label) -> Array:
    """-log p_y.

    Args:
        logits: [K], whose softmax is p.
        label: y, the given label.

    Returns:
        [], the loss.
    """
    chex.assert_rank(logits, 1)
    return -jax.nn.log_softmax(logits)[label]


@exact
def forward_loss(logits: Array, column: Array) -> Array:
    """-log (T^T p)_y (Patrini et al., 2017; IF paper, eq. 1).

    Args:
        logits: [K], whose softmax is p.
        column: [K], T[:, y].

    Returns:
        [], the loss.

    >>> round(float(forward_loss(jnp.zeros(2), jnp.array([0.6, 0.4]))), 4)
    0.6931
    """
    chex.assert_rank(logits, 1)
    chex.assert_equal_shape([logits, column])
    return -log_weighted_sum(column, jax.nn.log_softmax(logits))


@exact
def posterior_forward_loss(logits: Array, column: Array) -> Array:
    """-log sum_i W[i, y] p_i (IF paper, eq. 6).

    Args:
        logits: [K], whose softmax is p.
        column: [K], W[:, y].

    Returns:
        [], the loss.
    """
    return forward_loss(logits, column)


@exact
def posterior_reweight_loss(logits: Array, column: Array) -> Array:
    """sum_i W[i, y] (-log p_i) (IF paper, eq. 3).

    Args:
        logits: [K], whose softmax is p.
        column: [K], W[:, y].

    Returns:
        [], the loss.
    """
    chex.assert_rank(logits, 1)
    chex.assert_equal_shape([logits, column])
    return -column @ jnp.where(column == 0, 0, jax.nn.log_softmax(logits))  # 0 log 0 is 0


@exact
def backward_loss(logits: Array, inverse_row: Array, floor: Scalar = 1e-7) -> Array:
    """sum_k inv(T)[y, k] (-log p_k) (Patrini et al., 2017).

    Under the inverse's negative entries p is held above `floor`, or the loss would have no lower bound.

    Args:
        logits: [K], whose softmax is p.
        inverse_row: [K], inv(T)[y].
        floor: the least p that counts under a negative entry.

    Returns:
        [], the loss.
    """
    chex.assert_equal_shape([logits, inverse_row])
    log_probs = jax.nn.log_softmax(logits)
    return -inverse_row @ jnp.where(inverse_row <= 0, jnp.maximum(log_probs, jnp.log(floor)), log_probs)


def _importance(logits: Array, label: Label, column: Array) -> Array:
    """p_y / q_y, which is at most 1 / T[y, y]; that entry is floored so that the weight stays finite."""
    column = column.at[label].max(1e-4)
    return jnp.exp(forward_loss(logits, column) - cross_entropy(logits, label))


@exact
def reweight_loss(logits: Array, label: Label, column: Array) -> Array:
    """-w log p_y, with the constant weight w = p_y / (T^T p)_y (Liu and Tao, 2015).

    Args:
        logits: [K], whose softmax is p.
        label: y, the given label.
        column: [K], T[:, y].

    Returns:
        [], the loss.
    """
    return jax.lax.stop_gradient(_importance(logits, label, column)) * cross_entropy(logits, label)


@exact
def revision_loss(logits: Array, label: Label, column: Array) -> Array:
    """`reweight_loss` with the gradient flowing through w, and so into T (Xia et al., 2019).

    Args:
        logits: [K], whose softmax is p.
        label: y, the given label.
        column: [K], T[:, y].

    Returns:
        [], the loss.
    """
    return _importance(logits, label, column) * cross_entropy(logits, label)
