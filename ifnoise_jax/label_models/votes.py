"""From votes to label models."""

from collections.abc import Callable

import numpy as np

from ..rows.labels import Votes
from .confusion import ConfusionModel
from .dawid_skene import DawidSkeneModel
from .interface import KnownLikelihood, LabelModel
from .vote_weights import vote_trust, vote_weights

NEVER = 1e-6  # the likelihood of a class that the evidence rules out


def label_model_for(votes: Votes, num_classes: int) -> ConfusionModel:
    """One confusion matrix for one annotator, and Dawid-Skene for several."""
    if not np.any(votes.annotator != votes.annotator[:1]):
        return ConfusionModel.of(votes, num_classes)
    trust = vote_trust(votes, vote_weights(votes, num_classes), num_classes)
    return DawidSkeneModel.of(votes, num_classes, trust)


def majority_likelihood(votes: Votes, trusted: np.ndarray, num_classes: int) -> np.ndarray:
    """[N, K]: the likelihood that takes each row's weighted majority for its true class."""
    weights = vote_weights(votes, num_classes)
    support = np.zeros((votes.num_rows, num_classes), np.float32)
    np.add.at(support, (votes.row, votes.label), weights)
    trust = np.bincount(votes.row, vote_trust(votes, weights, num_classes), votes.num_rows) + trusted
    deficit = 1 - support / np.maximum(support.max(1, keepdims=True), NEVER)
    return (NEVER ** (deficit * np.minimum(trust, 1)[:, None])).astype(np.float32)


def evidence_of(
    votes: Votes, trusted: np.ndarray, num_classes: int, model_for: Callable[[Votes], ConfusionModel]
) -> tuple[ConfusionModel, list[LabelModel]]:
    """The labels that may be wrong, and what is known: a `trusted` row's label is its true class."""
    is_known = trusted[votes.row]
    labels = model_for(votes.where(~is_known))
    if not is_known.any():
        return labels, []
    likelihood = majority_likelihood(votes.where(is_known), trusted, num_classes)
    return labels, [KnownLikelihood(np.log(likelihood.T))]
