"""Gaussian classes with one covariance, fitted by EM. Its logits are linear in the features too.

Where a softmax head learns only from labels, this also learns from where the rows cluster, which is worth
most when the rows are few and the labels bad.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..models.terms import Term
from ..runtime.compiling import jit_for_tables
from .folds import NUM_FOLDS
from .interface import Fit, Learner, row_losses
from .views import View

_EM_STEPS = 8
_SHRINKAGES = (0.05, 0.4, 0.8)


@jit_for_tables
def _gaussian_weights(design: Array, trains: Array, likelihood: Array, shrinkage: Array) -> Array:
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


@jit_for_tables
def _tempered(weights: Array, design: Array, fold: Array, likelihood: Array) -> tuple[Array, Array, Array]:
    """The weights at the temperature that suits the held-out rows, with those rows' logits and loss."""
    logits = jnp.where((fold == jnp.arange(len(weights))[:, None])[:, None], weights @ design, 0).sum(0)
    factors = 2.0 ** jnp.arange(-6, 2, 0.5)
    losses = jax.lax.map(lambda factor: row_losses(factor * logits, likelihood).sum(), factors)
    best = factors[losses.argmin()]
    return best * weights, best * logits, losses.min()


class GaussianLearner(Learner):
    """Its setting is how far the covariance is shrunk towards a sphere."""

    name = "Gaussian"

    def __init__(self, view: View) -> None:
        self.view = view

    def fit(self, likelihood: np.ndarray, start: Fit | None = None) -> Fit:
        view, padded = self.view, self.view.padded(likelihood)
        trains = (view.fold >= 0) & (view.fold != np.arange(NUM_FOLDS + 1)[:, None])
        fits = []
        for shrinkage in _SHRINKAGES:
            weights = _gaussian_weights(view.design, trains, padded, shrinkage)
            weights, logits, loss = _tempered(weights, view.design, view.fold, padded)
            fits.append(Fit(np.asarray(logits).T[: view.num_rows], float(loss), weights, shrinkage))
        return min(fits, key=lambda fit: np.nan_to_num(fit.loss, nan=np.inf))

    def term(self, fit: Fit) -> Term:
        return self.view.term(np.asarray(fit.state)[-1])
