"""Bradley and Terry's model, with Davidson's ties: each answer gets a score, and the higher tends to win.

Its features are the first answer's less the second's, so swapping the two swaps its predictions exactly.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, logsumexp

from ...models.terms import Term
from ..data.folds import NUM_FOLDS
from .interface import ALL_ROWS, Fit, Learner, TrainingSet, held_out_loss

_PENALTIES = (256.0, 64.0, 16.0, 4.0, 1.0, 0.25)


class BradleyTerryLearner(Learner):
    """A fit's state is [folds + 1, D + 1]: the score's weights, and the logit of a tie."""

    name = "Bradley-Terry"

    def __init__(self, training: TrainingSet) -> None:
        self._design = training.features.dense
        self._fold = training.fold
        self._fit_weights = training.fit_weights()
        self._signs = np.array([0.5, -0.5, 0], np.float32)[: training.num_classes]

    def _logits(self, state: np.ndarray) -> np.ndarray:
        """[fits, N, K]."""
        scores = state[:, :-1].astype(np.float32) @ self._design.T
        return scores[..., None] * self._signs + state[:, -1, None, None] * (self._signs == 0)

    def _solve(self, likelihood: np.ndarray, penalty: float, start: np.ndarray | None) -> Fit:
        shape = NUM_FOLDS + 1, self._design.shape[1] + 1
        penalties = np.r_[np.full(shape[1] - 1, penalty), 0.01]

        def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
            state = flat.reshape(shape)
            log_probs = log_softmax(self._logits(state), -1)
            joint = log_probs + np.log(likelihood + 1e-12)
            marginal = logsumexp(joint, -1, keepdims=True)
            slopes = self._fit_weights[..., None] * (np.exp(log_probs) - np.exp(joint - marginal))
            gradient = np.c_[
                (slopes @ self._signs).astype(np.float32) @ self._design, slopes.sum(1) @ (self._signs == 0)
            ]
            return -np.vdot(self._fit_weights, marginal) + np.sum(penalties * state**2) / 2, (
                gradient + penalties * state
            ).ravel()

        first = np.zeros(shape) if start is None else start
        state = minimize(
            loss, first.ravel(), jac=True, method="L-BFGS-B", options={"maxiter": 100, "ftol": 1e-6}
        ).x.reshape(shape)
        held_out = self._logits(state)[self._fold, np.arange(len(self._fold))].astype(np.float32)
        return Fit(held_out, held_out_loss(held_out, likelihood), state, penalty)

    def fit(self, likelihood: np.ndarray, start: Fit | None = None) -> Fit:
        best = self._solve(likelihood, _PENALTIES[0], None)
        for penalty in _PENALTIES[1:]:
            if (tried := self._solve(likelihood, penalty, best.state)).loss >= best.loss:
                break
            best = tried
        return best

    def refit(self, likelihood: np.ndarray, start: Fit) -> Fit:
        return self._solve(likelihood, start.setting or _PENALTIES[0], start.state)

    def term(self, fit: Fit, without: int = ALL_ROWS) -> Term:
        state = fit.state[without]
        return Term("plain", {}, np.outer(state[:-1], self._signs), state[-1] * (self._signs == 0))
