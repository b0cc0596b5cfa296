"""A penalised softmax under the Forward loss. The five folds and the fit on all rows are one batch."""

import abc
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from ..models.terms import Term
from ..runtime.compiling import jit_for_tables
from .folds import NUM_FOLDS
from .interface import Fit, Learner, row_losses
from .views import View

_MAX_STEPS, _TOLERANCE = 60, 5e-5
_FIRST_PENALTY, _PENALTY_STEP, _PENALTY_RANGE = 0.25, 4.0, (1e-4, 1e4)
_BIAS_PENALTY = 0.01
_CURVATURE = 0.05  # a typical p (1 - p)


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
        fit = (
            jnp.where(trains, jax.vmap(row_losses, (0, None))(logits_of(weights), likelihood), 0)
            .sum(-1)
            .sum()
        )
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
    return point * scale, held_out, row_losses(held_out, likelihood)


class PenalisedLearner(Learner):
    """Its setting weighs half the squared norm against the summed loss, like scikit-learn's 1 / C."""

    @abc.abstractmethod
    def solve(self, likelihood: np.ndarray, penalty: float, start: Any) -> Fit:
        """From the `state` of an earlier fit, or from None."""

    def refit(self, likelihood: np.ndarray, start: Fit) -> Fit:
        return self.solve(likelihood, start.setting or _FIRST_PENALTY, start.state)

    def fit(self, likelihood: np.ndarray, start: Fit | None = None) -> Fit:
        """Walks from `start`'s penalty in whichever direction lowers the out-of-fold loss."""
        penalty = (start and start.setting) or _FIRST_PENALTY
        best = first = self.solve(likelihood, penalty, start.state if start else None)
        for factor in (1 / _PENALTY_STEP, _PENALTY_STEP):
            while _PENALTY_RANGE[0] < penalty * factor < _PENALTY_RANGE[1]:
                tried = self.solve(likelihood, penalty * factor, best.state)
                if not tried.loss < best.loss - 0.1:
                    break
                best, penalty = tried, penalty * factor
            if best is not first:
                break
        return best


class SoftmaxLearner(PenalisedLearner):
    """Linear in a view. A fit's state is the weights [folds + 1, K, D], with the fit on all rows last."""

    def __init__(self, name: str, view: View) -> None:
        self.name, self.view = name, view

    def solve(self, likelihood: np.ndarray, penalty: float, start: Any) -> Fit:
        view, width = self.view, len(self.view.design)
        if start is None:
            start = np.zeros((NUM_FOLDS + 1, likelihood.shape[1], width), np.float32)
        penalties = np.array([_BIAS_PENALTY] + [penalty] * (width - 1), np.float32)
        weights, logits, losses = _minimize(
            start, view.design, view.fold, view.padded(likelihood), penalties, view.squares
        )
        total = float(np.asarray(losses)[: view.num_rows].sum(dtype=np.float64))
        return Fit(np.asarray(logits).T[: view.num_rows], total, weights, penalty)

    def term(self, fit: Fit) -> Term:
        return self.view.term(np.asarray(fit.state)[-1])
