"""Any scikit-learn classifier, as a learner."""

import functools
from typing import Any

import numpy as np
from scipy.special import log_softmax, softmax

from ...label_models.mixture import posterior_of
from ...models.terms import Term
from .interface import ALL_ROWS, Fit, Learner, TrainingSet, held_out_loss

_LEAST_PROBABILITY = 1e-3
_LEAST_SHARE = 0.1


def estimator_logits(estimator: Any, num_classes: int, values: np.ndarray) -> np.ndarray:

    if hasattr(estimator, "predict_proba"):
        scores = np.log(np.maximum(estimator.predict_proba(values), _LEAST_PROBABILITY))
    elif hasattr(estimator, "decision_function"):
        scores = estimator.decision_function(values)
        scores = log_softmax(np.column_stack([-scores, scores]) if scores.ndim == 1 else scores, axis=1)
    else:
        scores = np.where(estimator.predict(values)[:, None] == estimator.classes_, 0, -2.0)
    logits = np.full((len(values), num_classes), np.log(_LEAST_PROBABILITY), np.float32)
    logits[:, estimator.classes_] = scores
    return logits


def posterior_under(logits: np.ndarray, likelihood: np.ndarray) -> np.ndarray:
    """[N, K] each. It is 0 in a row without a label."""
    return (posterior_of(softmax(logits.T, axis=0), likelihood.T) * (np.ptp(likelihood, axis=1) > 0)).T


class EstimatorLearner(Learner):
    """It has no Forward loss, so it learns each row's posterior under the fit before: a step of EM.

    A fit's state is the trained estimators, one without each fold and one on all rows, and their logits.
    """

    def __init__(self, training: TrainingSet, estimator: Any) -> None:
        from sklearn.base import clone

        self.name = type(estimator).__name__
        self.training = training
        self.estimator = clone(estimator)
        self.inputs = training.features.dense
        # One against one gives a score for each pair of classes; the other shape is the same model.
        shapes = [name for name in self.estimator.get_params() if name.endswith("decision_function_shape")]
        self.estimator.set_params(**dict.fromkeys(shapes, "ovr"))

    def trained(self, weights: np.ndarray, posterior: np.ndarray) -> Any:
        """A row is given once for each of its likely classes, where the estimator takes weights."""
        from sklearn.base import clone
        from sklearn.utils.validation import has_fit_parameter

        weighs = has_fit_parameter(self.estimator, "sample_weight")
        least = np.minimum(posterior.max(1, keepdims=True), _LEAST_SHARE if weighs else 1)
        rows, classes = np.nonzero((posterior >= least) & (weights[:, None] * posterior > 0))
        if len(set(classes)) < 2:
            return None
        options = {"sample_weight": weights[rows] * posterior[rows, classes]} if weighs else {}
        return clone(self.estimator).fit(self.inputs[rows], classes, **options)

    def fit(self, likelihood: np.ndarray, start: Fit | None = None) -> Fit:
        # Each fit goes on from its own logits. Another's would bring it the labels of the fold that it lacks.
        training = self.training
        trained = []
        logits = []
        for fold, weights in enumerate(training.fit_weights()):
            before = start.state[1][fold] if start and start.state else 0 * likelihood
            trained.append(self.trained(weights, posterior_under(before, likelihood)))
            logits.append(self.term_of(trained[-1]).logits(training.features))
        held_out = np.array(logits, np.float32)[training.fold, np.arange(len(training.fold))]
        return Fit(held_out, held_out_loss(held_out, likelihood), (trained, logits))

    def term(self, fit: Fit, without: int = ALL_ROWS) -> Term:
        return self.term_of(fit.state[0][without])

    def term_of(self, trained: Any) -> Term:
        size = self.training.num_classes
        if trained is None:
            return Term("plain", {}, np.zeros((self.training.features.dense.shape[1], size)), np.zeros(size))
        return Term(
            "outside",
            {"predict": functools.partial(estimator_logits, trained, size)},
            np.eye(size),
            np.zeros(size),
        )
