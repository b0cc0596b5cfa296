"""Which labels are likely to be wrong."""

import dataclasses
from typing import Any

import numpy as np

from ..auto.fitting import Beliefs, fit_auto
from ..errors import InputError
from ..validation import BLANK, check_labels, commonest

NO_SIGNAL = "The features do not predict the labels, so no label can be judged and none is flagged."
_LEAST_PROBABILITY = 1e-4


@dataclasses.dataclass(frozen=True)
class LabelIssues:
    """A verdict on each row, in input order.

    Attributes:
        transition_matrix: T[i, j] = P(given = j | true = i).
        given_label: of several annotators' labels, the commonest; -1 where there is none.
        suggested_label: the likeliest true class, given the row's features and labels.
        error_probability: P(the given label is wrong); 0 where there is none.
        has_signal: false where nothing predicts the labels. Every `error_probability` is then 0.
    """

    transition_matrix: np.ndarray
    given_label: np.ndarray
    suggested_label: np.ndarray
    error_probability: np.ndarray
    has_signal: bool

    @property
    def flagged(self) -> np.ndarray:
        return self.error_probability > 0.5

    @property
    def ranking(self) -> np.ndarray:
        """Row numbers, worst first."""
        return np.argsort(-self.error_probability, kind="stable")


def judge(beliefs: Beliefs, votes: np.ndarray) -> LabelIssues:
    given, posterior = commonest(votes), beliefs.posterior
    # Summing the other classes keeps the order of tiny probabilities, which 1 - p would round away.
    doubt = np.where(np.arange(posterior.shape[1]) == given[:, None], 0, posterior).sum(1, dtype=np.float64)
    judged = (given != BLANK) & ~beliefs.trusted & beliefs.has_signal
    suggested = np.where(judged | (given == BLANK), posterior.argmax(1), given)
    return LabelIssues(
        beliefs.matrix, given, suggested, np.where(judged, doubt.clip(0, 1), 0), beliefs.has_signal
    )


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


def beliefs_from_probabilities(
    seed: int, probabilities: np.ndarray, votes: np.ndarray, verified: np.ndarray | None = None
) -> Beliefs:
    """A model trained on wrong labels predicts T^T p. With its outputs as features, auto undoes that."""
    logits = np.log(np.maximum(probabilities, _LEAST_PROBABILITY))
    return fit_auto(seed, logits, votes, logits.shape[1], verified, given_logits=logits).beliefs


def find_label_issues(probabilities: Any, labels: Any, *, random_state: int = 0) -> LabelIssues:
    """The noise matrix and the wrong labels, from predictions that you already have.

    Args:
        probabilities: [N, K], each row from a model that was not trained on it.
        labels: class indices [N], or [N, annotators] with -1 where an annotator gave none.
    """
    values = _check_probabilities(probabilities)
    votes, _ = check_labels(labels, len(values), values.shape[1])
    return judge(beliefs_from_probabilities(random_state, values, votes), votes)
