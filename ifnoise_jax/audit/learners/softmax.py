"""Multinomial logistic regression under the Forward loss. All folds' fits are one batch.

Only the loss is compiled. The products run in BLAS or SciPy, so no shape of features waits for a compiler.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import log_softmax

from ...runtime.compiling import jit_for_tables
from ...runtime.padding import bucket, pad_to
from ..data.folds import NUM_FOLDS
from .interface import Fit, Learner, TrainingSet, held_out_loss
from .lbfgs import minimize

_FIRST_PENALTY = 0.25
_PENALTY_STEP = 4.0  # a finer search takes more fits, and the held-out loss is flat near its best
_PENALTY_RANGE = (1e-4, 1e4)
_BIAS_PENALTY = 0.01
_CURVATURE = 0.05  # a typical p (1 - p)


@jit_for_tables
def _forward_losses_and_gradients(
    logits: Array, fit_weights: Array, likelihood: Array
) -> tuple[Array, Array]:
    """[F, units, K, N], [F, N], [units, K, N] -> each fit's loss [F], and its gradient by the logits.

    The gradient is the prediction less the posterior. Written out, it is several times quicker than JAX's.
    """
    odds = jnp.exp(logits - logits.max(2, keepdims=True))
    joint = odds * likelihood
    total = odds.sum(2, keepdims=True)
    evidence = jnp.maximum(joint.sum(2, keepdims=True), 1e-30)
    weights = fit_weights[:, None, None]
    losses = (weights * jnp.log(total / evidence)).sum((1, 2, 3))
    return losses, odds * (weights / total) - joint * (weights / evidence)


@jit_for_tables
def _cross_entropies_and_gradients(logits: Array, fit_weights: Array, targets: Array) -> tuple[Array, Array]:
    def loss(own: Array, weights: Array) -> Array:
        return -(weights * targets * jax.nn.log_softmax(own, 1)).sum()

    return jax.vmap(jax.value_and_grad(loss))(logits, fit_weights)


class SoftmaxLearner(Learner):
    """Linear in a `design` [D, N], dense or sparse, whose first row is ones.

    Its setting weighs half the squared norm against the summed loss, like scikit-learn's 1 / C. A fit's state
    is the weights [folds + 1, K, D].
    """

    def __init__(self, name: str, design: Any, squares: np.ndarray, training: TrainingSet) -> None:
        self.name = name
        self._design = design
        self._squares = squares
        self._fold = training.fold
        self._has_soft_targets = training.has_soft_targets
        self._rows_to_tune = training.rows_to_tune
        self._fit_weights = training.fit_weights()

    def _solve(self, likelihood: np.ndarray, penalty: float, start: np.ndarray | None) -> Fit:
        """On the first rows, as many as `likelihood` has."""
        num_rows = len(likelihood)
        share = len(likelihood) / len(self._fold)
        design = self._design[:, :num_rows] if share < 1 else self._design
        fold = self._fold[:num_rows]
        width = design.shape[0]
        size = bucket(num_rows, 256)
        by_unit = np.moveaxis(likelihood.reshape(num_rows, -1, likelihood.shape[-1]), 0, -1)
        shape = NUM_FOLDS + 1, likelihood[0].size
        fit_weights, padded = jax.device_put(
            (pad_to(self._fit_weights[:, :num_rows], size, -1), pad_to(by_unit, size, -1, fill=1))
        )
        penalties = np.array([_BIAS_PENALTY] + [penalty] * (width - 1), np.float32)
        buffer = np.zeros((NUM_FOLDS + 1, *padded.shape), np.float32)

        objective = (
            _cross_entropies_and_gradients if self._has_soft_targets else _forward_losses_and_gradients
        )

        def loss(logits: np.ndarray) -> tuple[float, np.ndarray]:
            buffer.reshape(-1, size)[:, :num_rows] = logits
            losses, gradients = objective(buffer, fit_weights, padded)
            return float(np.asarray(losses).sum()), np.asarray(gradients).reshape(-1, size)[:, :num_rows]

        first = np.zeros((*shape, width), np.float32) if start is None else start
        weights, logits = minimize(
            design, loss, penalties, _CURVATURE * share * self._squares + penalties, first.reshape(-1, width)
        )
        held_out = logits.reshape(*shape, num_rows)[fold, :, np.arange(num_rows)].reshape(likelihood.shape)
        if self._has_soft_targets:
            total = -np.vdot(likelihood, log_softmax(held_out, -1))
        else:
            total = held_out_loss(held_out, likelihood)
        return Fit(held_out, float(total), weights.reshape(first.shape), penalty)

    def refit(self, likelihood: np.ndarray, start: Fit) -> Fit:
        return self._solve(likelihood, start.setting or _FIRST_PENALTY, start.state)

    def fit(self, likelihood: np.ndarray, start: Fit | None = None) -> Fit:
        """Walks from `start`'s penalty in whichever direction lowers the out-of-fold loss."""
        if self._rows_to_tune and len(likelihood) > self._rows_to_tune:
            return self.refit(likelihood, self.fit(likelihood[: self._rows_to_tune], start))
        penalty = (start and start.setting) or _FIRST_PENALTY
        best = first = self._solve(likelihood, penalty, start.state if start else None)
        for factor in (1 / _PENALTY_STEP, _PENALTY_STEP):
            while _PENALTY_RANGE[0] < penalty * factor < _PENALTY_RANGE[1]:
                tried = self._solve(likelihood, penalty * factor, best.state)
                if not tried.loss < best.loss - 0.1:
                    break
                best = tried
                penalty = penalty * factor
            if best is not first:
                break
        return best
