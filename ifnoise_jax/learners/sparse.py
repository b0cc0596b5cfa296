"""Logistic regression on a sparse block, such as word counts."""

import numpy as np
from scipy import sparse

from ..models.terms import Basis, Term
from .interface import Fit, Task
from .softmax import SoftmaxLearner, final_weights


class SparseLearner(SoftmaxLearner):
    is_dense = False

    def __init__(self, task: Task, block: str) -> None:
        values = task.features.sparse[block]
        design = sparse.hstack([np.ones((values.shape[0], 1), np.float32), values], "csr", np.float32).T
        super().__init__(block, design, np.asarray(design.multiply(design).sum(1)).ravel(), task.fold)
        self._basis: Basis = {}

    def term(self, fit: Fit) -> Term:
        weights = final_weights(fit).T
        return Term("plain", self._basis, weights[1:], weights[0], self.name)
