"""The baselines' losses and rules that need no estimate of T."""

import chex
import jax
import jax.numpy as jnp
from jax import Array

from .losses import cross_entropy, forward_loss
from .simplex import Label, Scalar


def label_smoothing_loss(logits: Array, label: Label, smoothing: Scalar = 0.1) -> Array:
    """Szegedy et al., 2016: cross-entropy against (1 - eps) e_y + eps / K."""
    return (1 - smoothing) * cross_entropy(logits, label) - smoothing * jax.nn.log_softmax(logits).mean()


def mae_loss(logits: Array, label: Label) -> Array:
    """Ghosh et al., 2017: ||e_y - p||_1 = 2 (1 - p_y).

    >>> float(mae_loss(jnp.zeros(4), 0))
    1.5
    """
    return -2 * jnp.expm1(-cross_entropy(logits, label))


def gce_loss(logits: Array, label: Label, exponent: Scalar = 0.7) -> Array:
    """Zhang and Sabuncu, 2018: (1 - p_y^a) / a, in a form whose gradient survives p_y = 0."""
    return -jnp.expm1(-exponent * cross_entropy(logits, label)) / exponent


def dmi_loss(logits: Array, label_counts: Array) -> Array:
    """Xu et al., 2019: -log(|det U| + 1e-3), U = sum_n e_y p^T, over a whole batch. [B, K] each -> [].

    U is not divided by B, which would sink the determinant below the 1e-3. A batch that makes U
    singular, as one that lacks a class does, has loss 0 and no gradient.
    """
    chex.assert_rank(logits, 2)
    chex.assert_equal_shape([logits, label_counts])
    joint = label_counts.T @ jax.nn.softmax(logits)
    size = len(joint)
    # slogdet's gradient is NaN at a singular matrix even when unused, so swap the matrix first.
    regular = jnp.linalg.slogdet(jax.lax.stop_gradient(joint))[1] > -10.0 * size
    log_det = jnp.linalg.slogdet(jnp.where(regular, joint, jnp.eye(size)))[1]
    return jnp.where(regular, -jnp.logaddexp(log_det, jnp.log(1e-3)), 0)


def _elr_probs(logits: Array) -> Array:
    # In half precision 1 - 1e-4 rounds to 1, and the logarithm in the loss to minus infinity.
    return jnp.clip(jax.nn.softmax(logits.astype(jnp.float32)), 1e-4, 1 - 1e-4)


def elr_target(target: Array, logits: Array, momentum: Scalar = 0.7) -> Array:
    """Liu et al., 2020: the running mean of an example's predictions, which starts at 0. [K], [K] -> [K]."""
    probs = jax.lax.stop_gradient(_elr_probs(logits))
    return momentum * target + (1 - momentum) * probs / probs.sum()


def elr_loss(logits: Array, label: Label, target: Array, strength: Scalar = 3.0) -> Array:
    """Liu et al., 2020: cross-entropy + lambda log(1 - <t, p>), with t a constant. It may be negative."""
    chex.assert_equal_shape([logits, target])
    agreement = jax.lax.stop_gradient(target) @ _elr_probs(logits)
    return cross_entropy(logits, label) + strength * jnp.log1p(-agreement)


def plc_relabel(mean_probs: Array, label: Label, threshold: Scalar) -> Array:
    """Zhang et al., 2021: the predicted class where p_y / max p < delta, else the label.

    An example with no recorded prediction keeps its label.
    """
    chex.assert_rank(mean_probs, 1)
    return jnp.where(mean_probs[label] < threshold * mean_probs.max(), mean_probs.argmax(), label)


def plc_loss(logits: Array, label: Label, mean_probs: Array, threshold: Scalar) -> Array:
    """Cross-entropy against the label that `plc_relabel` gives."""
    return cross_entropy(logits, plc_relabel(mean_probs, label, threshold))


def _cores_class_losses(logits: Array) -> Array:
    # Without the 1e-8 the regulariser has no lower bound.
    return -jnp.logaddexp(jax.nn.log_softmax(logits), jnp.log(1e-8))


def cores_loss(logits: Array, label: Label, prior: Array, strength: Scalar = 2.0) -> Array:
    """Cheng et al., 2021: cross-entropy - beta sum_k prior_k (-log(p_k + 1e-8))."""
    chex.assert_equal_shape([logits, prior])
    return cross_entropy(logits, label) - strength * prior @ _cores_class_losses(logits)


def cores_sieve(logits: Array, label: Label) -> Array:
    """Cheng et al., 2021: whether to keep an example, its loss being at most the mean over classes."""
    return cross_entropy(logits, label) <= _cores_class_losses(logits).mean()


def ilfc_loss(logits: Array, label: Label, own_diagonal: Scalar, diagonal: Array, flips: Array) -> Array:
    """Berthon et al., 2021: the forward loss under T(x)[i, j] = (1 - d_i) flips[i, j], T(x)[i, i] = d_i.

    d is `own_diagonal` at the given label and the class-level `diagonal` [K] elsewhere.
    `flips` [K, K] is P(given = j | true = i, given != i).
    """
    chex.assert_shape(flips, (len(logits), len(logits)))
    return forward_loss(logits, ((1 - diagonal) * flips[:, label]).at[label].set(own_diagonal))
