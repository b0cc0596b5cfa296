"""The part-dependent T(x) of Xia et al., 2020: factorisation, anchors and bases."""

import chex
import jax
import jax.numpy as jnp
from jax import Array

from .precision import exact
from .simplex import Scalar, normalize


@exact
def part_weights(features: Array, parts: Array, steps: int = 50) -> Array:
    """h(x) = argmin ||x - h Z|| over the simplex (Xia et al., 2020).

    Args:
        features: [D], x.
        parts: [R, D], Z.
        steps: the number of iterations.

    Returns:
        [R], summing to 1.
    """
    chex.assert_rank([features, parts], [1, 2])
    target = jax.nn.relu(parts @ features)
    gram = parts @ parts.T
    uniform = jnp.full(len(parts), 1 / len(parts))
    weights = jax.lax.fori_loop(0, steps, lambda _, h: h * target / (h @ gram + 1e-12), uniform)
    return normalize(weights, uniform)


@exact
def factorize_parts(key: Array, features: Array, num_parts: int, steps: int = 50) -> Array:
    """Non-negative parts Z with X ~ H Z, and H's rows on the simplex (Xia et al., 2020).

    Args:
        key: a PRNG key.
        features: [N, D], X, non-negative.
        num_parts: R.
        steps: the number of iterations.

    Returns:
        [R, D], Z.
    """
    chex.assert_rank(features, 2)
    weights_key, parts_key = jax.random.split(key)

    def improve(_: Array, factors: tuple[Array, Array]) -> tuple[Array, Array]:
        weights, parts = factors
        parts = parts * (weights.T @ features) / (weights.T @ weights @ parts + 1e-12)
        weights = weights * (features @ parts.T) / (weights @ (parts @ parts.T) + 1e-12)
        return normalize(weights, 1 / num_parts), parts

    start = (
        jax.random.uniform(weights_key, (len(features), num_parts)),
        jax.random.uniform(parts_key, (num_parts, features.shape[1])),
    )
    return jax.lax.fori_loop(0, steps, improve, start)[1]


def fit_bases(
    weights: Array,
    targets: Array,
    prior: Array,
    ridge: Scalar = 0.01,
    steps: int = 300,
    used: Array | None = None,
) -> Array:
    """Row i of every base, from class i's anchors. [M, R], [M, K], [K] -> [R, K], rows on the simplex.

    Minimises mean_m ||t_m - h_m P||^2 + ridge / R ||P - prior||^2. Anchors of one class have similar h,
    so the first term leaves most directions free; the second holds those at the class-level row `prior`.
    `used` [M] says which rows are anchors; by default all.
    """
    chex.assert_equal_shape_prefix([weights, targets], 1)
    num_parts = weights.shape[1]
    pull = ridge / num_parts
    means = weights.T / len(weights) if used is None else weights.T * used / used.sum()
    gram = means @ weights + pull * jnp.eye(num_parts)
    linear = means @ targets + pull * prior
    step_size = 1 / gram.sum(1).max()  # a row sum bounds the largest eigenvalue

    def improve(step: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        current, previous = carry
        ahead = current + step / (step + 3) * (current - previous)
        return jax.vmap(_project_to_simplex)(ahead - step_size * (gram @ ahead - linear)), current

    start = jnp.broadcast_to(prior, linear.shape)
    return jax.lax.fori_loop(0, steps, improve, (start, start))[0]


def _project_to_simplex(point: Array) -> Array:
    shifts = (jnp.cumsum(jnp.sort(point, descending=True)) - 1) / jnp.arange(1, len(point) + 1)
    return jax.nn.relu(point - shifts.max())


@exact
def part_dependent_bases(probs: Array, weights: Array, prior: Array, ridge: Scalar = 0.01) -> Array:
    """The bases P of T(x) = sum_r h_r(x) P[r], fitted to anchors (Xia et al., 2020; IF paper, eq. 25).

    A class's anchors are the 60% of its own rows with the largest p_i, whose median is the plain anchor.
    The authors' ten anchors are too few for as many unknown rows.

    Args:
        probs: [N, K], each row's prediction.
        weights: [N, R], each row's h(x).
        prior: [K, K], a class-level T.
        ridge: the pull towards `prior`.

    Returns:
        [R, K, K], P.
    """
    chex.assert_equal_shape_prefix([probs, weights], 1)
    num_rows, num_classes = probs.shape
    most = max(1, int(0.6 * num_rows / num_classes))  # a common class needs no more than an even one
    ranked = jax.lax.top_k(probs.T, most)[1]
    counts = jnp.maximum(0.6 * probs.sum(0), 1)

    def fit_class(own: tuple[Array, Array, Array]) -> Array:
        rows, count, prior_row = own
        return fit_bases(weights[rows], probs[rows], prior_row, ridge, used=jnp.arange(most) < count)

    return jax.lax.map(fit_class, (ranked, counts, prior), batch_size=16).swapaxes(0, 1)
