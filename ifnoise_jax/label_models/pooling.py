"""Logarithmic pooling of the posterior with the learners' predictions, for rows of several units.

    pooled(y) is proportional to posterior(y)^(1 - h) p(y | x)^h exp(w votes(y))

A learner learns the false spans and tags that annotators share, so to the label model nearly every error
looks like a miss. It keeps its say on how many labels are wrong, through w. Which ones is left mostly to the
predictions and the votes.
"""

import numpy as np
from scipy.special import softmax

from ..core.counting import add_confusions
from ..rows.labels import Votes

_MAX_POOLING_WEIGHT = 0.75  # h. More ranks false marks higher, and forgets which errors are usual
_DOUBT_CEILING = 0.45  # of a label that the label model believes
_MAX_VOTE_WEIGHT = 20.0  # w, in nats
_BISECTIONS = 12


def _pooling_weight(probs: np.ndarray, num_groups: int) -> float:
    """h. A learner that resolves none of the labels' variance has learnt no errors. A quarter is enough."""
    by_group = probs.reshape(-1, num_groups, probs.shape[1])
    shares = by_group.mean(0)
    resolution = by_group.var(0).sum() / max((shares * (1 - shares)).sum(), 1e-9)
    return _MAX_POOLING_WEIGHT * min(1, 4 * resolution)


def log_pooled(
    posterior: np.ndarray,
    probs: np.ndarray,
    votes: Votes,
    trusted: np.ndarray,
    num_groups: int = 1,
    given_odds: float = 1.0,
) -> np.ndarray:
    """[U, K] each. Unit u is in group u % `num_groups`, whose w keeps as many labels in doubt as before.

    The odds of each given label are then multiplied by `given_odds`.
    """
    given = votes.commonest()
    units = np.flatnonzero((given >= 0) & ~trusted)
    if not len(units):
        return posterior
    group = units % num_groups
    at_given = np.arange(len(units)), given[units]
    believed = posterior[units][at_given]
    counts = add_confusions(np.zeros(probs.shape), votes.row, votes.label, 1.0)[units].astype(np.float32)
    weight = _pooling_weight(probs, num_groups)
    logs = (1 - weight) * np.log(posterior[units] + 1e-12) + weight * np.log(probs[units] + 1e-12)

    wanted = np.bincount(group, believed)
    vote_weights = np.full(len(wanted), _MAX_VOTE_WEIGHT / 2, np.float32)
    for step in _MAX_VOTE_WEIGHT / 2 ** np.arange(2, 2 + _BISECTIONS):
        pooled = softmax(logs + vote_weights[group, None] * counts, axis=1)
        vote_weights += step * np.sign(wanted - np.bincount(group, pooled[at_given]))
    if given_odds != 1:
        pooled[at_given] *= given_odds
        pooled /= pooled.sum(1, keepdims=True)

    # A label that the label model believes may rise in the ranking, and is never overturned.
    doubt = 1 - pooled[at_given]
    ceiling = _DOUBT_CEILING + (0.5 - _DOUBT_CEILING) * doubt
    kept = np.where(believed > 0.5, np.minimum(ceiling / np.maximum(doubt, 1e-9), 1), 1)
    pooled *= kept[:, None]
    pooled[at_given] += 1 - kept

    result = posterior.copy()
    result[units] = pooled
    return result
