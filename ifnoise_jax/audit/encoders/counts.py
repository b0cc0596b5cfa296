"""Sparse counts of a text's words and of its runs of characters, in any script."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import regex
from scipy import sparse

from ..files.character_spans import UNSPACED

# A letter of a script without spaces, a word with its marks, or a sign.
_TOKEN = regex.compile(rf"[{UNSPACED}]\p{{M}}*|[\w--[{UNSPACED}]]+|[?!$%@#\p{{So}}]", regex.V1)
_MAX_TERMS = 50_000
MAX_CHARACTERS = 20_000

Counter = Callable[[Sequence[str], Sequence[str] | None], tuple[Any, Sequence[str]]]


def _matrix(rows: Sequence[Sequence[str]], vocabulary: Sequence[str] | None) -> tuple[Any, Sequence[str]]:
    terms = list(itertools.chain.from_iterable(rows))
    vocabulary = sorted(set(terms)) if vocabulary is None else vocabulary
    place = {term: index for index, term in enumerate(vocabulary)}
    columns = np.fromiter(map(place.get, terms, itertools.repeat(-1)), np.int32, len(terms))
    lines = np.repeat(np.arange(len(rows), dtype=np.int32), [len(row) for row in rows])
    known = columns >= 0
    entries = np.ones(known.sum(), np.float32), (lines[known], columns[known])
    return sparse.csr_array(entries, shape=(len(rows), len(vocabulary))), vocabulary


def count_words(texts: Sequence[str], vocabulary: Sequence[str] | None) -> tuple[Any, Sequence[str]]:
    """Words and pairs of words. A text's start counts as a word, since first words often tell the most."""
    tokens = (_TOKEN.findall(text[:MAX_CHARACTERS].casefold()) for text in texts)
    return _matrix(
        [row + [f"{a} {b}" for a, b in itertools.pairwise(["^", *row])] for row in tokens], vocabulary
    )


def count_characters(texts: Sequence[str], vocabulary: Sequence[str] | None) -> tuple[Any, Sequence[str]]:
    """Runs of 2 to 4 characters within what spaces divide. Each distinct piece is split up only once."""
    uses, pieces = _matrix([text[:MAX_CHARACTERS].casefold().split() for text in texts], None)
    padded = (f" {piece} " for piece in pieces)
    runs = [
        [piece[start : start + size] for size in (2, 3, 4) for start in range(len(piece) - size + 1)]
        for piece in padded
    ]
    counts, vocabulary = _matrix(runs, vocabulary)
    return uses @ counts, vocabulary


COUNTERS: dict[str, Counter] = {"words": count_words, "characters": count_characters}


def fit_vocabulary(counter: Counter, texts: Sequence[str]) -> tuple[list[str], np.ndarray]:
    """The commonest terms that occur in two texts, and each one's inverse document frequency."""
    counts, vocabulary = counter(texts, None)
    holders = np.bincount(counts.indices, minlength=len(vocabulary))
    kept = np.argsort(-holders, kind="stable")[: min(_MAX_TERMS, np.sum(holders > 1))]
    return [vocabulary[index] for index in kept], (1 + np.log((1 + len(texts)) / (1 + holders[kept]))).astype(
        np.float32
    )


def weighted(counts: Any, rarity: np.ndarray) -> Any:
    """TF-IDF with a logarithmic count, in rows of length 1."""
    counts.data = (1 + np.log(counts.data)) * rarity[counts.indices]
    lengths = np.sqrt(counts.multiply(counts).sum(1))
    counts.data /= np.repeat(np.asarray(lengths).ravel(), np.diff(counts.indptr))
    return counts.astype(np.float32)
