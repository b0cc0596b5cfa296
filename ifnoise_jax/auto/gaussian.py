"""Gaussian classes with one covariance, fitted by EM. Its logits are linear in the features too.

Where a softmax head learns only from labels, this also learns from where the rows cluster, which is worth
most when the rows are few and the labels bad.
"""

import jax
import jax.numpy as jnp
from jax import Array

from ..compiling import jit_for_tables

_EM_STEPS = 8


@jit_for_tables
def gaussian_weights(design: Array, trains: Array, likelihood: Array, shrinkage: Array) -> Array:
    """[D, N] with ones in row 0, each fit's rows [F, N], [K, N], [] -> [F, K, D] with the bias first."""
    values = design[1:]
    identity, width = jnp.eye(len(values)), jnp.maximum(jnp.sum(values.any(1)), 1)

    def fit(rows: Array) -> Array:
        moment = (values * rows) @ values.T

        def maximise(shares: Array) -> Array:
            sizes = (shares * rows).sum(1) + 1e-3
            means = (shares * rows) @ values.T / sizes[:, None]
            within = (moment - means.T * sizes @ means) / sizes.sum()
            floor = shrinkage * jnp.trace(within) / width + 1e-5
            slopes = jax.scipy.linalg.solve(
                (1 - shrinkage) * within + floor * identity, means.T, assume_a="pos"
            ).T
            return jnp.column_stack([jnp.log(sizes / sizes.sum()) - jnp.sum(slopes * means, 1) / 2, slopes])

        def improve(_: Array, weights: Array) -> Array:
            return maximise(jax.nn.softmax(weights @ design + jnp.log(likelihood), 0))

        return jax.lax.fori_loop(0, _EM_STEPS, improve, maximise(likelihood / likelihood.sum(0)))

    return jax.lax.map(fit, trains)
