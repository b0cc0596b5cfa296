"""A costly learner on as many rows as its budget allows."""

from collections.abc import Callable

import numpy as np

from ...models.terms import Term
from ..data.folds import NUM_FOLDS
from .interface import ALL_ROWS, Fit, Learner, TrainingSet, held_out_loss


class SampledLearner(Learner):
    """Each other row gets its logits from the fit without its fold, so its copies and group stay unseen."""

    def __init__(self, training: TrainingSet, num_rows: int, build: Callable[[TrainingSet], Learner]) -> None:
        self.inner = build(training.first(num_rows))
        self._training = training
        self._num_rows = num_rows
        self.name = self.inner.name
        self.variant = self.inner.variant
        self.is_dense = self.inner.is_dense

    def _completed(self, fit: Fit, likelihood: np.ndarray) -> Fit:
        logits = np.zeros(likelihood.shape, np.float32)
        logits[: self._num_rows] = fit.held_out_logits
        for fold in range(NUM_FOLDS):
            rows = self._num_rows + np.flatnonzero(self._training.fold[self._num_rows :] == fold)
            if len(rows):
                logits[rows] = (
                    self.term(fit, fold)
                    .logits(self._training.features.take(rows))
                    .reshape(-1, *logits.shape[1:])
                )
        return fit._replace(held_out_logits=logits, loss=held_out_loss(logits, likelihood))

    def fit(self, likelihood: np.ndarray, start: Fit | None = None) -> Fit:
        fit = self.inner.fit(likelihood[: self._num_rows], start)
        return self._completed(fit, likelihood)

    def refit(self, likelihood: np.ndarray, start: Fit) -> Fit:
        return self._completed(self.inner.refit(likelihood[: self._num_rows], start), likelihood)

    def term(self, fit: Fit, without: int = ALL_ROWS) -> Term:
        return self.inner.term(fit, without)
