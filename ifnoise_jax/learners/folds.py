"""Folds that neither the order of the rows nor their duplicates can leak through."""

import hashlib
from typing import NamedTuple

import numpy as np

from ..labels import BLANK, MAX_CLASSES, Votes

NUM_FOLDS = 5
_ROWS_TO_SAMPLE = 1000


class Folds(NamedTuple):
    rows: np.ndarray  # the rows to fit, in an order that depends on their contents alone
    fold: np.ndarray  # the fold of each of those
    place: np.ndarray  # for each input row, its place in `rows`, which it shares with its copies


def _fingerprints(rows: np.ndarray, seed: int) -> np.ndarray:
    salt = seed.to_bytes(8)
    digests = b"".join(hashlib.blake2b(row.tobytes(), digest_size=8, salt=salt).digest() for row in rows)
    return np.frombuffer(digests, "<u8")


def _equal_rows_are_copies(features: np.ndarray) -> bool:
    """False where the columns take so few values that different examples would coincide by chance."""
    sample = features[:_ROWS_TO_SAMPLE]
    shares = (np.unique(column, return_counts=True)[1] / len(sample) for column in sample.T)
    return len(features) >= 4 * NUM_FOLDS and sum(np.log(share @ share) for share in shares) < np.log(
        0.1 / len(features)
    )


def make_folds(features: np.ndarray, votes: Votes, trusted: np.ndarray, seed: int) -> Folds:
    """Stratified by label. Copies of a row count once, and stay in one fold even under different labels."""
    features, (classes, counts) = features.reshape(len(features), -1), map(np.asarray, votes.counts())
    labels = np.where(counts > 0, classes + MAX_CLASSES * (counts - 1), BLANK).astype(np.int32)
    inputs = _fingerprints(features, seed)
    whole = inputs ^ _fingerprints(np.column_stack([labels, trusted]), seed + 1)
    _, first, group = np.unique(inputs, return_index=True, return_inverse=True)
    if _equal_rows_are_copies(features[first[:_ROWS_TO_SAMPLE]]):
        _, rows, place = np.unique(whole, return_index=True, return_inverse=True)
        group = group[rows]
    else:
        rows = np.argsort(whole, kind="stable")
        place, group = np.argsort(rows), np.random.default_rng(seed).permutation(len(rows))
    label_of_group = np.full(group.max() + 1, BLANK)
    np.maximum.at(label_of_group, group, np.where(counts > 0, classes, BLANK).max(1)[rows])
    dealt = np.argsort(np.argsort(label_of_group, kind="stable")) % NUM_FOLDS
    return Folds(rows, dealt[group], place)
