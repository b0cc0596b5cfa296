"""Logistic regression on a sparse block, such as word counts."""

import numpy as np
from scipy import sparse

from ...models.terms import Basis, Term
from .interface import ALL_ROWS, Fit, TrainingSet
from .softmax import SoftmaxLearner

_MOST_WEIGHTS = 200_000  # terms x classes


class SparseLearner(SoftmaxLearner):
    is_dense = False

    def __init__(self, training: TrainingSet, block: str) -> None:
        values = training.features.sparse[block]
        self._width = training.features.sparse[block].shape[1]
        commonest = np.argsort(-np.bincount(values.indices, minlength=self._width), kind="stable")
        self._terms = np.sort(commonest[: _MOST_WEIGHTS // training.num_classes])
        values = values[:, self._terms]
        design = sparse.hstack([np.ones((values.shape[0], 1), np.float32), values], "csr", np.float32).T
        super().__init__(block, design, np.asarray(design.multiply(design).sum(1)).ravel(), training)
        self._basis: Basis = {}

    def term(self, fit: Fit, without: int = ALL_ROWS) -> Term:
        fitted = fit.state[without].T
        weights = np.zeros((self._width, fitted.shape[1]), np.float32)
        weights[self._terms] = fitted[1:]
        return Term("plain", self._basis, weights, fitted[0], self.name)
