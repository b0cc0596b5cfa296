"""Annotators who err together, as copies of one language model or of one rule do.

Dawid-Skene takes agreement for accuracy, so it would trust them without limit. A group's votes on a row share
the weight of one vote instead: a composite likelihood. From votes alone, two signs tell copying from skill:

- A pair hardly ever differs.
- Three or more agree far more with each other than with anyone else, and yet when one of them dissents, the
  others' annotators side with the dissenter about as often as with the rest. Among independent experts a lone
  dissenter is nearly always wrong.
"""

import itertools

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.stats import binomtest

from ..rows.labels import MAX_CLASSES, Votes

_MAX_ANNOTATORS = 300  # the busiest are compared
_MIN_SHARED_ROWS = 50
_MIN_SHARED_FIRINGS = 10  # of two rules
_COPY = 0.02  # of the disagreement that chance would give, or of the rows on which either rule fires
_BACKGROUND = 0.75  # of the votes. Who gives only such a class, as a tag's "no", need be no rule
_CLOSER = 0.5  # of the disagreement with outsiders
_DISSENTER_SHARE = 0.3  # of the outsiders' votes for either side. Independent experts' dissenters get less
_SIGNIFICANCE = 0.05


def _co_occurrence(keys: np.ndarray, annotator: np.ndarray, size: int) -> np.ndarray:
    """[size, size]: the distinct keys that each pair of annotators both have."""
    _, key = np.unique(keys, return_inverse=True)
    has = sparse.csr_array((np.ones(len(key)), (key, annotator)), (key.max() + 1, size)).sign()
    return (has.T @ has).toarray()


def _dissent_is_heeded(votes: Votes, is_member: np.ndarray) -> bool:
    members = votes.where(is_member[votes.annotator])
    outsiders = votes.where(~is_member[votes.annotator])
    classes, counts = map(np.asarray, members.counts())
    is_split = ((counts > 0).sum(1) == 2) & (counts == 1).any(1) & (counts.sum(1) > 2)
    on_split = outsiders.where(is_split[outsiders.row])
    support = (counts[on_split.row] * (classes[on_split.row] == on_split.label[:, None])).sum(1)
    with_dissenter, with_either = int(np.sum(support == 1)), int(np.sum(support > 0))
    if not with_either:
        return False
    return binomtest(with_dissenter, with_either, _DISSENTER_SHARE, "greater").pvalue < _SIGNIFICANCE


def _close_groups(disagreement: np.ndarray) -> list[np.ndarray]:
    """The single-linkage clusters of three or more that lie apart. NaN marks a pair with few rows."""
    found = []
    levels = np.unique(disagreement[np.isfinite(disagreement)])
    for level, following in itertools.pairwise(levels):
        if level < _CLOSER * following:
            _, cluster = connected_components(disagreement <= level, directed=False)
            found += [cluster == each for each in np.flatnonzero(np.bincount(cluster) > 2)]
    return found


def copying_groups(votes: Votes) -> np.ndarray:
    """[annotators]: a number that those who err together share."""
    groups = np.arange(votes.num_annotators)
    totals = np.bincount(votes.annotator, minlength=votes.num_annotators)
    busiest = np.argsort(-totals, kind="stable")[
        : min(_MAX_ANNOTATORS, np.sum(totals >= _MIN_SHARED_FIRINGS))
    ]
    if len(busiest) < 2:
        return groups
    place = np.full(votes.num_annotators, -1)
    place[busiest] = np.arange(len(busiest))
    votes = votes._replace(annotator=place[votes.annotator]).where(place[votes.annotator] >= 0)

    shared = _co_occurrence(votes.row, votes.annotator, len(busiest))
    agreeing = _co_occurrence(
        votes.row.astype(np.int64) * MAX_CLASSES + votes.label, votes.annotator, len(busiest)
    )
    habits = sparse.csr_array((np.ones(len(votes.row)), (votes.annotator, votes.label))).toarray()
    is_background = habits.sum(0) > _BACKGROUND * habits.sum()
    is_rule = ((habits > 0).sum(1) == 1) & ~habits[:, is_background].any(1)

    habits /= habits.sum(1, keepdims=True)

    is_comparable = (shared >= _MIN_SHARED_ROWS) & ~(is_rule | is_rule[:, None])
    np.fill_diagonal(is_comparable, False)
    disagreement = np.where(is_comparable, (shared - agreeing + 1).clip(1) / (shared + 1), np.nan)
    either_fires = shared.diagonal() + shared.diagonal()[:, None] - agreeing
    by_chance = shared * (1 - habits @ habits.T)
    is_linked = is_comparable & (_COPY * by_chance > (shared - agreeing).clip(1))

    is_linked |= is_rule & is_rule[:, None] & (agreeing >= (1 - _COPY) * either_fires)
    for is_member in _close_groups(disagreement):
        if _dissent_is_heeded(votes, is_member):
            is_linked |= is_member & is_member[:, None]

    _, cluster = connected_components(is_linked, directed=False)
    groups[busiest] = busiest[np.unique(cluster, return_index=True)[1]][cluster]
    return groups


def dependence_weights(votes: Votes) -> np.ndarray:
    """[V]: one over the number of annotators of the vote's group who voted on its row."""
    groups = copying_groups(votes)
    is_grouped = np.bincount(groups)[groups] > 1
    if not is_grouped.any():
        return np.ones(len(votes.row))
    keys = votes.row.astype(np.int64) * votes.num_annotators + groups[votes.annotator]
    _, key, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    return np.where(is_grouped[votes.annotator], 1 / sizes[key], 1)
