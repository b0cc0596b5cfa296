"""A Dirichlet posterior over each row of T (Zhang, Niu and Sugiyama, 2021)."""

import math

import chex
import jax
import jax.numpy as jnp
from jax import Array

from .counting import add_confusions
from .precision import exact
from .simplex import Scalar, normalize_rows, sample_class

SETTLED_COUNTS = 5120  # the authors' beta2 B / (1 - beta1)
_AUTHORS_MEMORY = 1000  # steps: 1 / (1 - beta1)


@exact
def sampled_confusion(key: Array, probs: Array, labels: Array, weights: Array | None = None) -> Array:
    """C[i, j] = #{n: z_n = i, y_n = j}, with z_n drawn from p_n (TV paper).

    Args:
        key: a PRNG key.
        probs: [B, K], the batch's predictions.
        labels: [B] or [B, A], the given labels.
        weights: like `labels`: what each counts for; 1 by default.

    Returns:
        [K, K], C.
    """
    chex.assert_rank(probs, 2)
    chex.assert_equal_shape_prefix([probs, labels], 1)
    batch_size, num_classes = probs.shape
    drawn = sample_class(key, probs)[:, None]
    counts = 1.0 if weights is None else weights.reshape(batch_size, -1)
    return add_confusions(
        jnp.zeros((num_classes, num_classes)), drawn, labels.reshape(batch_size, -1), counts
    )


@exact
def dirichlet_update(
    concentration: Array, confusion: Array, beta1: Scalar = 0.999, beta2: Scalar = 0.01
) -> Array:
    """A <- beta1 A + beta2 C (TV paper).

    Args:
        concentration: [K, K], A.
        confusion: [K, K], a batch's C.
        beta1: the share of A that is kept.
        beta2: the weight of the new counts.

    Returns:
        [K, K], the next A.
    """
    chex.assert_equal_shape([concentration, confusion])
    return beta1 * concentration + beta2 * confusion


@exact
def shrunk_share(counts: Array, total: Scalar, prior: Scalar, strength: Scalar) -> Array:
    """The mean of a Dirichlet posterior: (counts + s prior) / (total + s).

    Args:
        counts: any shape; how often each outcome was seen.
        total: how many outcomes were seen in all.
        prior: like `counts`, or one number; the shares that are expected before any is seen.
        strength: s, the number of outcomes that the prior is worth.

    Returns:
        Shares, shaped like `counts`.

    >>> shrunk_share(jnp.array([3.0, 0.0]), 3.0, jnp.array([0.0, 1.0]), 1.0).tolist()
    [0.75, 0.25]
    """
    return (counts + strength * prior) / (total + strength)


@exact
def dirichlet_mean(concentration: Array) -> Array:
    """T[i] = A[i] / sum(A[i]), the point estimate (TV paper). An empty row gives the identity's.

    Args:
        concentration: [K, K], A.

    Returns:
        [K, K], with rows that sum to 1.

    >>> dirichlet_mean(jnp.array([[3.0, 1.0], [0.0, 0.0]])).tolist()
    [[0.75, 0.25], [0.0, 1.0]]
    """
    chex.assert_rank(concentration, 2)
    return normalize_rows(concentration)


@exact
def dirichlet_sample(key: Array, concentration: Array) -> Array:
    """T[i] ~ Dirichlet(A[i]) (TV paper), drawn in log space so that tiny entries are safe.

    Args:
        key: a PRNG key.
        concentration: [K, K], A.

    Returns:
        [K, K], with rows that sum to 1.
    """
    chex.assert_rank(concentration, 2)
    floor = 1e-8 + 1e-4 * jnp.eye(len(concentration))  # an empty row draws the identity's
    return jax.nn.softmax(jax.random.loggamma(key, jnp.maximum(concentration, floor)))


def dirichlet_schedule(
    num_classes: int, steps: int, batch_size: int, prior: float = 30.0, memory: float = 0.1
) -> tuple[Array, Array, Array]:
    """TVD's constants for a run of any length. The published ones suit 4,000 steps of 512 rows alone.

    With m = memory x steps: beta1 = exp(-1 / m), beta2 = 5120 / (B m), and A starts at prior (1000 / m) I.
    A shorter memory counts faster, so the prior grows with it, and lasts until the network has learnt.

    Args:
        num_classes: K.
        steps: of the whole run.
        batch_size: B, over all devices.
        prior: the first diagonal, at the authors' memory of 1,000 steps.
        memory: the share of the run that the counts remember.

    Returns:
        The first A [K, K], and the `beta1` and `beta2` of `dirichlet_update`.
    """
    remembered = memory * steps
    first = prior * _AUTHORS_MEMORY / remembered * jnp.eye(num_classes)
    return (
        first,
        jnp.float32(math.exp(-1 / remembered)),
        jnp.float32(SETTLED_COUNTS / (batch_size * remembered)),
    )
