"""Softmax heads under the Forward loss. The five folds' and the one on all rows are fitted as one batch."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from ..compiling import jit_for_tables
from ..padding import bucket, pad_to
from .folds import NUM_FOLDS
from .gaussian import gaussian_weights
from .views import View

_MAX_STEPS, _TOLERANCE = 60, 5e-5
_PENALTY_STEP, _PENALTY_RANGE = 4.0, (1e-4, 1e4)
_SHRINKAGES = (0.05, 0.4, 0.8)
_BIAS_PENALTY = 0.01
_CURVATURE = 0.05  # a typical p (1 - p)


class Fit(NamedTuple):
    """`penalty` weighs half the squared norm against the summed loss, like scikit-learn's 1 / C."""

    penalty: float
    weights: Array  # [folds + 1, K, D + 1]: the bias is column 0, and the fit on all rows is the last
    held_out_logits: np.ndarray  # [N, K]
    loss: float  # summed over the rows, each out of fold
    gaussian: bool = False


def _row_losses(logits: Array, likelihood: Array) -> Array:
    odds = jnp.exp(logits - jax.lax.stop_gradient(logits.max(-2, keepdims=True)))
    return jnp.log(odds.sum(-2)) - jnp.log((odds * likelihood).sum(-2))


@jit_for_tables
def _minimize(
    start: Array, design: Array, fold: Array, likelihood: Array, penalties: Array, squares: Array
) -> tuple[Any, ...]:
    """Shapes: [F, K, D], [D, N], [N] (-1 for padding), [K, N], [D], [D] (the design's sums of squares)."""
    own_fold = fold == jnp.arange(len(start))[:, None]
    trains, num_rows = (fold >= 0) & ~own_fold, jnp.sum(fold >= 0)
    scale = jax.lax.rsqrt((_CURVATURE * squares + penalties) / num_rows)

    def logits_of(weights: Array) -> Array:
        return (weights.reshape(-1, len(design)) @ design).reshape(*start.shape[:2], -1)

    def loss(scaled: Array) -> Array:
        weights = scaled * scale
        fit = jnp.where(trains, _row_losses(logits_of(weights), likelihood), 0).sum(-1).sum()
        return (fit + jnp.sum(penalties * weights**2) / 2) / num_rows

    optimizer, value_and_grad = optax.lbfgs(memory_size=6), optax.value_and_grad_from_state(loss)

    def step(carry: tuple[Any, ...]) -> tuple[Any, ...]:
        point, state, pace, count = carry
        value, gradient = value_and_grad(point, state=state)
        updates, state = optimizer.update(gradient, state, point, value=value, grad=gradient, value_fn=loss)
        gain = 1 - optax.tree.get(state, "value") / value
        return point + updates, state, jnp.maximum(gain, pace / 3), count + 1

    first = (start / scale, optimizer.init(start), jnp.float32(30 * _TOLERANCE), 0)
    point = jax.lax.while_loop(lambda carry: (carry[2] > _TOLERANCE) & (carry[3] < _MAX_STEPS), step, first)[
        0
    ]
    held_out = jnp.where(own_fold[:, None], logits_of(point * scale), 0).sum(0)
    return point * scale, held_out, _row_losses(held_out, likelihood)


@jit_for_tables
def _tempered(weights: Array, design: Array, fold: Array, likelihood: Array) -> tuple[Array, Array, Array]:
    """The weights at the temperature that suits the held-out rows, with those rows' logits and loss."""
    logits = jnp.where((fold == jnp.arange(len(weights))[:, None])[:, None], weights @ design, 0).sum(0)
    factors = 2.0 ** jnp.arange(-6, 2, 0.5)
    losses = jax.lax.map(lambda factor: _row_losses(factor * logits, likelihood).sum(), factors)
    best = factors[losses.argmin()]
    return best * weights, best * logits, losses.min()


class Head:
    """Fits to one view. A `likelihood` [N, K] is P(the row's labels | true class), up to a factor a row."""

    def __init__(self, view: View, fold: np.ndarray) -> None:
        self._num_rows, width = view.values.shape
        design = np.zeros((16 * (width // 16 + 1), bucket(self._num_rows, 256)), np.float32)
        design[0, : self._num_rows], design[1 : width + 1, : self._num_rows] = 1, view.values.T
        self._design, self._fold = jnp.asarray(design), pad_to(fold, design.shape[1], fill=-1)
        self._squares = np.einsum("dn,dn->d", design, design)
        self.view = view._replace(values=view.values[:0].copy())

    def fit(self, likelihood: np.ndarray, penalty: float, start: Fit | None = None) -> Fit:
        width, size = self._design.shape
        blank = np.zeros((NUM_FOLDS + 1, likelihood.shape[1], width), np.float32)
        penalties = np.array([_BIAS_PENALTY] + [penalty] * (width - 1), np.float32)
        padded = pad_to(likelihood.T, size, -1, fill=1)
        weights, logits, losses = _minimize(
            start.weights if start else blank, self._design, self._fold, padded, penalties, self._squares
        )
        total = float(np.asarray(losses)[: self._num_rows].sum(dtype=np.float64))
        return Fit(penalty, weights, np.asarray(logits).T[: self._num_rows], total)

    def tune(self, likelihood: np.ndarray, start: Fit | None = None) -> Fit:
        """Walks from `start`'s penalty in whichever direction lowers the out-of-fold loss."""
        best = first = self.fit(likelihood, start.penalty if start else 0.25, start)
        for factor in (1 / _PENALTY_STEP, _PENALTY_STEP):
            while _PENALTY_RANGE[0] < best.penalty * factor < _PENALTY_RANGE[1]:
                tried = self.fit(likelihood, best.penalty * factor, best)
                if not tried.loss < best.loss - 0.1:
                    break
                best = tried
            if best is not first:
                break
        return best

    def fit_gaussian(self, likelihood: np.ndarray) -> Fit:
        """With the shrinkage of the covariance that is best out of fold, which takes the penalty's place."""
        padded = pad_to(likelihood.T, len(self._fold), -1, fill=1)
        trains = (self._fold >= 0) & (self._fold != np.arange(NUM_FOLDS + 1)[:, None])
        fits = []
        for shrinkage in _SHRINKAGES:
            weights = gaussian_weights(self._design, trains, padded, shrinkage)
            weights, logits, loss = _tempered(weights, self._design, self._fold, padded)
            fits.append(Fit(shrinkage, weights, np.asarray(logits).T[: self._num_rows], float(loss), True))
        return min(fits, key=lambda fit: np.nan_to_num(fit.loss, nan=np.inf))

    def unrotated(self, fit: Fit) -> tuple[np.ndarray, np.ndarray]:
        """The weights [raw features, K] and the bias [K] of the fit on all rows."""
        final = np.asarray(fit.weights)[-1].T.astype(np.float64)
        weights = self.view.projection @ final[1 : self.view.projection.shape[1] + 1]
        return weights, final[0] - self.view.centre @ weights
