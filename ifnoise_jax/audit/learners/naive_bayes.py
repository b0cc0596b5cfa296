"""Multinomial naive Bayes on sparse counts. On few rows it beats a softmax, and it errs elsewhere."""

import numpy as np
from scipy import sparse

from ...models.terms import Basis, Term
from .interface import ALL_ROWS, Fit, Learner, TrainingSet, temperature_scaled

_SMOOTHINGS = (0.01, 0.05, 0.25)


class NaiveBayesLearner(Learner):
    """Its setting is the count that is added to each term.

    A fit's state is the weights [D, folds + 1, K] and the bias.
    """

    is_dense = False

    def __init__(self, training: TrainingSet, block: str) -> None:
        self.name = f"naive Bayes on {block}"
        self._block = block
        self._fold = training.fold
        self._values: sparse.csr_array = training.features.sparse[block]
        self._basis: Basis = {}
        self._fit_weights = training.fit_weights()

    def _solve(self, likelihood: np.ndarray, smoothing: float) -> Fit:
        fit_weights = (self._fit_weights * (np.ptp(likelihood, axis=1) > 0)).T[..., None]
        shares = (likelihood / likelihood.sum(1, keepdims=True))[:, None] * fit_weights
        counts = self._values.T @ shares.reshape(len(shares), -1) + np.float32(smoothing)
        weights = np.log(counts / counts.sum(0)).reshape(len(counts), *shares.shape[1:])
        weights -= weights.mean(2, keepdims=True)
        bias = np.log(shares.sum(0) + 1)
        logits = (self._values @ weights.reshape(len(weights), -1)).reshape(shares.shape) + bias
        held_out = logits[np.arange(len(logits)), self._fold]
        factor, loss = temperature_scaled(held_out, likelihood)
        return Fit(factor * held_out, loss, (factor * weights, factor * bias), smoothing)

    def fit(self, likelihood: np.ndarray, start: Fit | None = None) -> Fit:
        return min((self._solve(likelihood, each) for each in _SMOOTHINGS), key=lambda fit: fit.loss)

    def term(self, fit: Fit, without: int = ALL_ROWS) -> Term:
        weights, bias = fit.state
        return Term("plain", self._basis, weights[:, without], bias[without], self._block)
