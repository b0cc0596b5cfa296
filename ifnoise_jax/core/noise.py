"""Synthetic label noise: the slides' class-conditional matrices and the instance-dependent generator."""

import chex
import jax
import jax.numpy as jnp
from jax import Array

from .precision import exact
from .simplex import Label, Scalar

_RANDOM_DRAWS = 200


@exact
def symmetric_matrix(num_classes: int, rate: Scalar = 0.5) -> Array:
    """(1 - r) I + r (1 - I) / (K - 1): flips to every other class alike (the TV paper's Symm).

    Args:
        num_classes: K.
        rate: the share of labels that are flipped.

    Returns:
        [K, K], with rows that sum to 1.
    """
    identity = jnp.eye(num_classes)
    return (1 - rate) * identity + rate * (1 - identity) / (num_classes - 1)


@exact
def pair_matrix(num_classes: int, rate: Scalar = 0.4) -> Array:
    """Pair(r): T[i, i] = 1 - r, and T[i, i + 1] = r, cyclically (the TV paper's Pair).

    Args:
        num_classes: K.
        rate: the share of labels that are flipped.

    Returns:
        [K, K], with rows that sum to 1.

    >>> pair_matrix(3, 0.25)[2].tolist()
    [0.25, 0.0, 0.75]
    """
    identity = jnp.eye(num_classes)
    return (1 - rate) * identity + rate * jnp.roll(identity, 1, axis=1)


@exact
def double_pair_matrix(num_classes: int, rate: Scalar = 0.44) -> Array:
    """Pair(1.5 b) Pair(b), with b set by the rate; 0.44 gives Pair(0.3) Pair(0.2) (the TV paper's Pair2).

    Args:
        num_classes: K.
        rate: the share of labels that are flipped.

    Returns:
        [K, K], with rows that sum to 1.
    """
    # With two classes two flips cancel, which doubles the quadratic term and limits the rate to 25/48.
    quadratic = 3.0 if num_classes == 2 else 1.5
    step = (2.5 - jnp.sqrt(6.25 - 4 * quadratic * rate)) / (2 * quadratic)
    return pair_matrix(num_classes, jnp.minimum(1.5 * step, 1)) @ pair_matrix(num_classes, step)


@exact
def tridiagonal_matrix(num_classes: int, rate: Scalar = 0.42) -> Array:
    """Pair(b) Pair(b)^T with 2 b (1 - b) = rate, which is at most 0.5 (the TV paper's Trid).

    Args:
        num_classes: K.
        rate: the share of labels that are flipped.

    Returns:
        [K, K], with rows that sum to 1.
    """
    pair = pair_matrix(num_classes, (1 - jnp.sqrt(1 - 2 * rate)) / 2)
    return pair @ pair.T


@exact
def random_matrix(key: Array, num_classes: int, rate: Scalar = 0.5) -> Array:
    """Dirichlet(0.5) rows mixed with I so that the mean diagonal is 1 - rate (the TV paper's Rand).

    Draws that would need a negative entry are drawn again; if 200 do, the result is NaN.

    Args:
        key: a PRNG key.
        num_classes: K.
        rate: the share of labels that are flipped.

    Returns:
        [K, K], with rows that sum to 1.
    """

    def draw(attempt: Array) -> Array:
        rows = jax.random.dirichlet(
            jax.random.fold_in(key, attempt), jnp.full(num_classes, 0.5), (num_classes,)
        )
        share = rate * num_classes / (num_classes - jnp.trace(rows))
        return share * rows + (1 - share) * jnp.eye(num_classes)

    attempt = jax.lax.while_loop(
        lambda attempt: (draw(attempt).min() < 0) & (attempt < _RANDOM_DRAWS),
        lambda attempt: attempt + 1,
        jnp.array(0),
    )
    return jnp.where(attempt < _RANDOM_DRAWS, draw(attempt), jnp.nan)


@exact
def instance_flip_rates(key: Array, num_rows: int, rate: Scalar) -> Array:
    """q_n ~ Normal(rate, 0.1^2), truncated to [0, 1] (IF paper, algorithm 2, line 1).

    Args:
        key: a PRNG key.
        num_rows: N.
        rate: the share of labels that are flipped.

    Returns:
        [N], each example's flip rate.
    """
    return rate + 0.1 * jax.random.truncated_normal(key, -rate / 0.1, (1 - rate) / 0.1, (num_rows,))


@exact
def instance_noise_row(scores: Array, true_label: Label, flip_rate: Scalar) -> Array:
    """1 - q at y*, and q softmax(scores) over the other classes (IF paper, algorithm 2, lines 5 to 7).

    Args:
        scores: [K], the example's random projection.
        true_label: y*, the true class.
        flip_rate: q.

    Returns:
        [K], row y* of T(x).
    """
    chex.assert_rank(scores, 1)
    targets = jax.nn.softmax(scores.at[true_label].set(-jnp.inf))
    return (flip_rate * targets).at[true_label].set(1 - flip_rate)
