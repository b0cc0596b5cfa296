"""Weighted majority voting: what each vote is worth, judged by the other votes alone."""

import numpy as np
from scipy.special import expit, logit

from ..rows.labels import Votes
from .dependence import copying_groups

_TYPICAL_LOG_ODDS = 2.0  # of a typical annotator's agreement, above chance
_MIN_WEIGHT = 0.01
_PRIOR_VOTES = 20.0  # more keeps a newcomer near the typical weight for longer


def _own_votes(keys: np.ndarray, group: np.ndarray, annotator: np.ndarray) -> np.ndarray | int:
    """[V]: the votes with the same key that cannot vouch for it: itself, and its annotator's copies'."""
    if (group == annotator).all():
        return 1
    _, same, sizes = np.unique(
        keys.astype(np.int64) * (group.max() + 1) + group, return_inverse=True, return_counts=True
    )
    return sizes[same]


def vote_weights(votes: Votes, num_classes: int) -> np.ndarray:
    """[V]: how far above chance the others agree with each vote's annotator, in log-odds.

    A learner cannot settle this at first. It has learnt the broadest rule, and would side with it in every
    dispute.
    """
    row = votes.row
    annotator = votes.annotator
    label = votes.label
    _, pair = np.unique(row.astype(np.int64) * num_classes + label, return_inverse=True)
    group = copying_groups(votes)[annotator]
    num_others = np.bincount(row)[row] - _own_votes(row, group, annotator)
    agreement = (np.bincount(pair)[pair] - _own_votes(pair, group, annotator)) / np.maximum(num_others, 1)
    label_counts = np.bincount(label, 1 / (num_others + 1), num_classes)
    label_shares = (label_counts + 1) / (len(np.unique(row)) + num_classes)
    typical = expit(logit(label_shares[label]) + _TYPICAL_LOG_ODDS)

    def annotator_total(values: np.ndarray | float) -> np.ndarray:
        return np.bincount(annotator, values * (num_others > 0))[annotator]

    compared = annotator_total(1.0)
    prior = (annotator_total(typical) + typical) / (compared + 1)
    accuracy = (annotator_total(agreement) + _PRIOR_VOTES * prior) / (compared + _PRIOR_VOTES)
    return np.maximum(_TYPICAL_LOG_ODDS + logit(accuracy) - logit(prior), _MIN_WEIGHT)


def vote_trust(votes: Votes, weights: np.ndarray, num_classes: int) -> np.ndarray:
    """[V]: the power on each vote's likelihood.

    It is 1, but for a rule that is both too broad and outdone by its peers. A rule gives one label, as a
    function of the features, so a learner learns its mistakes and cannot judge it. But one that fires on more
    rows than its class can hold is often wrong, whatever the learner says.
    """
    label = votes.label
    fired = np.bincount(votes.annotator)[votes.annotator]
    share_by_others = (np.bincount(label)[label] - fired) / np.maximum(len(label) - fired, 1)
    max_precision = np.maximum(share_by_others, 1 / num_classes) * votes.num_rows / fired
    # Its peers are the annotators of its label, averaged by weight and reach, so every class keeps its best.
    peer_weight = np.bincount(label, weights**2)[label] / np.bincount(label, weights)[label]
    trust = np.maximum(2 * weights / peer_weight, max_precision**3).clip(0, 1)
    return np.where(votes.by_rules(), trust, 1)
