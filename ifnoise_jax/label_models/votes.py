"""From votes to label models."""

import numpy as np

from ..rows.labels import Votes
from .confusion import ConfusionModel
from .dawid_skene import DawidSkeneModel
from .dependence import dependence_weights
from .vote_weights import vote_trust, vote_weights

NEVER = 1e-6  # the likelihood of a class that the evidence rules out


def label_model_for(votes: Votes, num_classes: int) -> ConfusionModel:
    """One confusion matrix for one annotator, and Dawid-Skene for several."""
    if not np.any(votes.annotator != votes.annotator[:1]):
        return ConfusionModel.of(votes, num_classes)
    trust = vote_trust(votes, vote_weights(votes, num_classes), num_classes)
    return DawidSkeneModel.of(votes, num_classes, trust * dependence_weights(votes))


def majority_likelihood(votes: Votes, trusted: np.ndarray, num_classes: int) -> np.ndarray:
    """[N, K]: the likelihood that takes each row's weighted majority for its true class."""
    weights = vote_weights(votes, num_classes)
    support = np.zeros((votes.num_rows, num_classes), np.float32)
    np.add.at(support, (votes.row, votes.label), weights * dependence_weights(votes))
    trust = np.bincount(votes.row, vote_trust(votes, weights, num_classes), votes.num_rows) + trusted
    deficit = 1 - support / np.maximum(support.max(1, keepdims=True), NEVER)
    return (NEVER ** (deficit * np.minimum(trust, 1)[:, None])).astype(np.float32)
