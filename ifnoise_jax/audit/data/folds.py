"""Folds that neither the order of the rows nor their duplicates can leak through."""

import hashlib
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ...rows.features import Features
from ...rows.labels import BLANK, MAX_CLASSES, Votes

NUM_FOLDS = 5
_ROWS_TO_SAMPLE = 1000
_DISAGREEING = 0.1  # of the copied rows, and of all rows: past this, all copies were labelled one by one
_MAJORITY = 3


class Folds(NamedTuple):
    rows: np.ndarray  # the rows to fit, the labelled first, in an order that depends on their contents alone
    fold: np.ndarray  # the fold of each of those
    place: np.ndarray  # for each input row, its place in `rows`, which it shares with its copies
    votes: Votes  # of `rows`, with those of their copies
    trusted: np.ndarray


def _fingerprints(rows: np.ndarray, seed: int) -> np.ndarray:
    salt = seed.to_bytes(8)
    digests = b"".join(hashlib.blake2b(row.tobytes(), digest_size=8, salt=salt).digest() for row in rows)
    return np.frombuffer(digests, "<u8")


def _equal_rows_are_copies(features: np.ndarray, num_rows: int) -> bool:
    """False where the columns take so few values that different examples would coincide by chance."""
    sample = features[:_ROWS_TO_SAMPLE]
    shares = (np.unique(column, return_counts=True)[1] / len(sample) for column in sample.T)
    return len(features) >= 4 * NUM_FOLDS and sum(np.log(share @ share) for share in shares) < np.log(
        0.1 / num_rows
    )


def copy_numbers(features: Features, seed: int = 0) -> np.ndarray | None:
    """[N], by the rows' contents alone and equal for copies; None if equal rows are not copies."""
    values = features.dense.reshape(features.num_rows, -1)
    prints = _fingerprints(values, seed)
    for block in features.sparse.values():
        prints = prints ^ _fingerprints(block @ np.random.default_rng(0).random((block.shape[1], 1)), seed)
    _, first, numbers = np.unique(prints, return_index=True, return_inverse=True)
    return numbers if _equal_rows_are_copies(values[first[:_ROWS_TO_SAMPLE]], len(first)) else None


def _pooled_copies(unit: np.ndarray, signature: np.ndarray, labelled: np.ndarray) -> np.ndarray:
    """[N]: whether a row's copies were labelled one by one, so that each label is a vote.

    Otherwise equal labels were probably pasted, and a lone pair that differs may be two examples that
    coincide.
    """
    pairs, repeats = np.unique(np.column_stack([unit, signature])[labelled], axis=0, return_counts=True)
    size = np.bincount(unit[labelled], minlength=unit.max() + 1)
    top = np.zeros(unit.max() + 1, int)
    np.maximum.at(top, pairs[:, 0], repeats)
    disagrees = top < size
    if disagrees.sum() > max(2, _DISAGREEING * np.sum(size > 1)) and size[
        disagrees
    ].sum() > _DISAGREEING * len(unit):
        return np.ones(len(unit), bool)
    return (disagrees & (top >= _MAJORITY) & (2 * top > size))[unit]


def make_folds(
    features: Features,
    votes: Votes,
    trusted: np.ndarray,
    seed: int,
    groups: np.ndarray | None = None,
    has_copies: bool = True,
) -> Folds:
    """Stratified by label. Copies of a row share a fold, as do the rows of one of the `groups`."""
    labels = np.full(features.num_rows, BLANK, np.int32)
    signature = trusted.astype(np.int64)
    np.maximum.at(labels, votes.row, votes.label)
    lots = np.random.default_rng(0).integers(1, 2**31, (2, max(votes.num_annotators, MAX_CLASSES)))
    np.add.at(signature, votes.row, lots[0, votes.annotator] * lots[1, votes.label] >> 20)
    whole = _fingerprints(features.dense.reshape(features.num_rows, -1), seed)
    order = np.lexsort(
        (signature, whole ^ _fingerprints(np.column_stack([labels, trusted]), seed + 1), labels == BLANK)
    )
    if (unit := copy_numbers(features, seed) if has_copies else None) is None:
        unit = np.random.default_rng(seed).permutation(len(order))[np.argsort(order)]
    pooled = _pooled_copies(unit, signature, labels != BLANK)
    same = np.unique(np.column_stack([unit, signature * ~pooled]), axis=0, return_inverse=True)[1].ravel()
    rows = order[np.sort(np.unique(same[order], return_index=True)[1])]
    place = np.argsort(same[rows])[same]
    settled = np.isin(np.arange(len(rows)), place[trusted])
    counted = (pooled | (rows[place] == np.arange(len(place)))) & (trusted | ~settled[place])
    kept = votes.where(counted[votes.row])
    if groups is not None:
        nodes = len(rows) + groups.max() + 1
        links = sparse.coo_array((np.ones(len(unit)), (unit, len(rows) + groups)), (nodes, nodes))
        unit = connected_components(links, directed=False)[1][unit]
        # Copies can chain the groups together, which would leave one fold.
        if 2 * np.bincount(unit).max() > len(unit):
            unit = groups
    label_of_unit = np.full(unit.max() + 1, BLANK)
    np.maximum.at(label_of_unit, unit, labels)
    dealt = np.argsort(np.argsort(label_of_unit, kind="stable")) % NUM_FOLDS
    return Folds(
        rows, dealt[unit[rows]], place, kept._replace(row=place[kept.row], num_rows=len(rows)), settled
    )
