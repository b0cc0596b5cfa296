"""The baselines' losses and rules that need no estimate of T."""

import chex
import jax
import jax.numpy as jnp
from jax import Array

from .devices import batch_sum
from .losses import cross_entropy, forward_loss
from .precision import exact
from .simplex import Label, Scalar


@exact
def label_smoothing_loss(logits: Array, label: Label, smoothing: Scalar = 0.1) -> Array:
    """Cross-entropy against (1 - eps) e_y + eps / K (Szegedy et al., 2016).

    Args:
        logits: [K], whose softmax is p.
        label: y, the given label.
        smoothing: eps.

    Returns:
        [], the loss.
    """
    return (1 - smoothing) * cross_entropy(logits, label) - smoothing * jax.nn.log_softmax(logits).mean()


@exact
def mae_loss(logits: Array, label: Label) -> Array:
    """||e_y - p||_1 = 2 (1 - p_y) (Ghosh et al., 2017).

    Args:
        logits: [K], whose softmax is p.
        label: y, the given label.

    Returns:
        [], the loss.

    >>> float(mae_loss(jnp.zeros(4), 0))
    1.5
    """
    return -2 * jnp.expm1(-cross_entropy(logits, label))


@exact
def gce_loss(logits: Array, label: Label, exponent: Scalar = 0.7) -> Array:
    """(1 - p_y^a) / a, in a form whose gradient survives p_y = 0 (Zhang and Sabuncu, 2018).

    Args:
        logits: [K], whose softmax is p.
        label: y, the given label.
        exponent: a.

    Returns:
        [], the loss.
    """
    return -jnp.expm1(-exponent * cross_entropy(logits, label)) / exponent


@exact
def dmi_loss(logits: Array, label_counts: Array) -> Array:
    """-log(|det U| + 1e-3), with U = sum_n e_y p^T over a whole batch (Xu et al., 2019).

    U is not divided by B, which would sink the determinant below the 1e-3. A batch that makes U
    singular, as one that lacks a class does, has loss 0 and no gradient.

    Args:
        logits: [B, K].
        label_counts: [B, K], the given labels, one-hot or as shares.

    Returns:
        [], the loss.
    """
    chex.assert_rank(logits, 2)
    chex.assert_equal_shape([logits, label_counts])
    joint = batch_sum(label_counts.T @ jax.nn.softmax(logits))
    size = len(joint)
    # slogdet's gradient is NaN at a singular matrix even when unused, so swap the matrix first.
    regular = jnp.linalg.slogdet(jax.lax.stop_gradient(joint))[1] > -10.0 * size
    log_det = jnp.linalg.slogdet(jnp.where(regular, joint, jnp.eye(size)))[1]
    return jnp.where(regular, -jnp.logaddexp(log_det, jnp.log(1e-3)), 0)


def _elr_probs(logits: Array) -> Array:
    # In half precision 1 - 1e-4 rounds to 1, and the logarithm in the loss to minus infinity.
    return jnp.clip(jax.nn.softmax(logits.astype(jnp.float32)), 1e-4, 1 - 1e-4)


@exact
def elr_target(target: Array, logits: Array, momentum: Scalar = 0.7) -> Array:
    """t <- beta t + (1 - beta) p, from t = 0 (Liu et al., 2020).

    Args:
        target: [K], t: the running mean of this example's predictions.
        logits: [K], whose softmax is p.
        momentum: beta.

    Returns:
        [K], the next t.
    """
    probs = jax.lax.stop_gradient(_elr_probs(logits))
    return momentum * target + (1 - momentum) * probs / probs.sum()


@exact
def elr_loss(logits: Array, label: Label, target: Array, strength: Scalar = 3.0) -> Array:
    """-log p_y + lambda log(1 - <t, p>), with t a constant (Liu et al., 2020).

    Args:
        logits: [K], whose softmax is p.
        label: y, the given label.
        target: [K], t: the running mean of this example's predictions.
        strength: lambda.

    Returns:
        [], the loss, which may be negative.
    """
    chex.assert_equal_shape([logits, target])
    agreement = jax.lax.stop_gradient(target) @ _elr_probs(logits)
    return cross_entropy(logits, label) + strength * jnp.log1p(-agreement)


@exact
def plc_relabel(mean_probs: Array, label: Label, threshold: Scalar) -> Array:
    """argmax p where p_y / max p < delta, else y (Zhang et al., 2021).

    An example with no recorded prediction keeps its label.

    Args:
        mean_probs: [K], the example's mean recent prediction.
        label: y, the given label.
        threshold: delta, from 0 to 1.

    Returns:
        [], the label to train on.
    """
    chex.assert_rank(mean_probs, 1)
    return jnp.where(mean_probs[label] < threshold * mean_probs.max(), mean_probs.argmax(), label)


@exact
def plc_loss(logits: Array, label: Label, mean_probs: Array, threshold: Scalar) -> Array:
    """Cross-entropy against the label that `plc_relabel` gives (Zhang et al., 2021).

    Args:
        logits: [K], whose softmax is p.
        label: y, the given label.
        mean_probs: [K], the example's mean recent prediction.
        threshold: delta, from 0 to 1.

    Returns:
        [], the loss.
    """
    return cross_entropy(logits, plc_relabel(mean_probs, label, threshold))


def _cores_class_losses(logits: Array) -> Array:
    # Without the 1e-8 the regulariser has no lower bound.
    return -jnp.logaddexp(jax.nn.log_softmax(logits), jnp.log(1e-8))


@exact
def cores_loss(logits: Array, label: Label, prior: Array, strength: Scalar = 2.0) -> Array:
    """-log p_y - beta sum_k prior_k (-log(p_k + 1e-8)) (Cheng et al., 2021).

    Args:
        logits: [K], whose softmax is p.
        label: y, the given label.
        prior: [K], the given labels' shares.
        strength: beta.

    Returns:
        [], the loss.
    """
    chex.assert_equal_shape([logits, prior])
    return cross_entropy(logits, label) - strength * prior @ _cores_class_losses(logits)


@exact
def cores_sieve(logits: Array, label: Label) -> Array:
    """-log p_y <= mean_k(-log(p_k + 1e-8)): whether to keep an example (Cheng et al., 2021).

    Args:
        logits: [K], whose softmax is p.
        label: y, the given label.

    Returns:
        [], a boolean.
    """
    return cross_entropy(logits, label) <= _cores_class_losses(logits).mean()


@exact
def ilfc_loss(logits: Array, label: Label, own_diagonal: Scalar, diagonal: Array, flips: Array) -> Array:
    """The Forward loss under T(x)[i, j] = (1 - d_i) flips[i, j], T(x)[i, i] = d_i (Berthon et al., 2021).

    Args:
        logits: [K], whose softmax is p.
        label: y, the given label.
        own_diagonal: d at the given label.
        diagonal: [K], d elsewhere.
        flips: [K, K], P(given = j | true = i, given != i).

    Returns:
        [], the loss.
    """
    chex.assert_shape(flips, (len(logits), len(logits)))
    return forward_loss(logits, ((1 - diagonal) * flips[:, label]).at[label].set(own_diagonal))
