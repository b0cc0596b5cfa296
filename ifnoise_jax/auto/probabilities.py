"""Verdicts on labels from predictions that were made elsewhere."""

from typing import Any

import numpy as np

from ..errors import InputError
from ..labels import Votes, check_labels
from ..noise.verdicts import Beliefs, LabelIssues, judge
from ..runtime.features import Features
from .policy import Labelled, fit_auto

_LEAST_PROBABILITY = 1e-4


def _check_probabilities(probabilities: Any) -> np.ndarray:
    values = np.asarray(probabilities)
    if values.ndim != 2 or values.dtype.kind not in "biuf" or values.size == 0:
        raise InputError(
            f"probabilities must be numbers of shape (rows, classes), not of shape {values.shape}"
        )
    valid = (values >= 0).all(1) & (np.abs(values.sum(1) - 1) < 0.02)
    if not valid.all():
        raise InputError(
            f"row {valid.argmin()} of the probabilities is negative, missing or does not sum to 1"
        )
    return values.astype(np.float32)


def beliefs_from_probabilities(seed: int, probabilities: np.ndarray, data: Labelled) -> Beliefs:
    """A model trained on wrong labels predicts T^T p. With its outputs as features, auto undoes that."""
    logits = np.log(np.maximum(probabilities, _LEAST_PROBABILITY))
    return fit_auto(seed, data._replace(features=Features(logits)), given_logits=logits).beliefs


def find_label_issues(probabilities: Any, labels: Any, *, random_state: int = 0) -> LabelIssues:
    """The noise matrix and the wrong labels, from predictions that you already have.

    Args:
        probabilities: [N, K], each row from a model that was not trained on it.
        labels: class indices [N], or [N, annotators] with -1 where an annotator gave none.
        random_state: the seed of the folds.

    Returns:
        A verdict on each row, in order.
    """
    values = _check_probabilities(probabilities)
    votes = Votes.from_columns(check_labels(labels, len(values), values.shape[1])[0])
    data = Labelled(Features(values), votes, values.shape[1])
    return judge(beliefs_from_probabilities(random_state, values, data), votes)
