"""Each answer's features, and the pairs that belong together."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ....errors import InputError
from ...data.folds import NUM_FOLDS
from ...encoders.interface import UNUSED, Column, Encoder, Encoding
from ...encoders.text import TEXT
from ...files.sheets import Sheet
from .reading import TIE, PairTexts

ANSWER = "answer"
_LENGTH_WEIGHT = 3.0  # beside a text's features, whose total variance is about 13
_RELEVANCE_WEIGHT = 0.5
_LEANING = 0.001  # the p-value under which it is told


def _column(texts: Sequence[str], encoding: Encoding, notes: list[str]) -> Column:
    return Column(
        Sheet(Path(ANSWER), {ANSWER: texts}, range(len(texts))), ANSWER, encoding, notes, insisted=True
    )


def fit_answers(texts: PairTexts, encoding: Encoding, notes: list[str]) -> Encoder:
    encoder = TEXT.fit(_column(sorted({*texts.first, *texts.second}), encoding, notes))
    if encoder is None or encoder.kind == UNUSED:
        raise InputError("the answers share no word, so there is nothing to learn from")
    return encoder


def answer_differences(encoder: Encoder, texts: PairTexts, notes: list[str]) -> np.ndarray:
    """[N, D]: the first answer's features less the second's.

    They are its text, length and nearness to the prompt.
    """
    numbers, distinct = pd.factorize(np.array([*texts.prompts, *texts.first, *texts.second], object))
    vectors = TEXT.encode(encoder, _column(distinct.tolist(), Encoding(), notes)).dense
    lengths = np.log([10 + len(text) for text in distinct])
    prompt, first, second = numbers.reshape(3, -1)
    differences = vectors[first] - vectors[second]
    relevance = np.einsum("nd,nd->n", vectors[prompt], differences)
    return np.column_stack(
        [differences, _LENGTH_WEIGHT * (lengths[first] - lengths[second]), _RELEVANCE_WEIGHT * relevance]
    ).astype(np.float32)


def _components(*columns: Sequence[str]) -> np.ndarray:
    """Rows that are linked by a text that they share."""
    count = len(columns[0])
    texts = np.array([text for column in columns for text in column], object)
    rows = np.tile(np.arange(count), len(columns))[texts != ""]
    nodes = count + pd.factorize(texts[texts != ""])[0]
    size = count + len(texts)
    return pd.factorize(
        connected_components(sparse.coo_array((np.ones(len(rows)), (rows, nodes)), (size, size)))[1][:count]
    )[0]


def pair_groups(texts: PairTexts, notes: list[str]) -> np.ndarray | None:
    """Those that share a prompt or an answer, as far as that leaves enough groups for the folds."""
    for columns in (texts, texts[:1], texts[1:]):
        groups = _components(*columns)
        if groups.max() + 1 >= NUM_FOLDS and 2 * np.bincount(groups).max() <= len(groups):
            return groups
    notes.append(
        "Nearly all pairs are linked by their prompts and answers, "
        "so each is judged beside pairs that share some."
    )
    return None


def choice_findings(texts: PairTexts, choices: np.ndarray, has_order: bool) -> Iterator[str]:
    """`choices` [N] are by the file's own columns, whose order may tell nothing."""
    from scipy.stats import binomtest

    is_decided = (choices >= 0) & (choices != TIE)
    gaps = np.array([len(one) - len(other) for one, other in zip(texts.first, texts.second, strict=True)])
    leanings = {("longer", "shorter"): ((gaps > 0) == (choices == 0))[is_decided & (gaps != 0)]}
    leanings |= {("first", "second"): choices[is_decided] == 0} if has_order else {}
    for sides, wins in leanings.items():
        if len(wins) and binomtest(int(wins.sum()), len(wins)).pvalue < _LEANING:
            share = max(wins.mean(), 1 - wins.mean())
            yield (
                f"The {sides[int(wins.mean() < 0.5)]} answer wins {share:.0%} of the choices. "
                "Reviews can show whether that is merit or a leaning."
            )
    first, second = pd.factorize(
        np.array(
            [
                f"{prompt}\0{text}"
                for side in texts[1:]
                for prompt, text in zip(texts.prompts, side, strict=True)
            ],
            object,
        )
    )[0].reshape(2, -1)
    winner, loser = np.where(choices == 0, [first, second], [second, first])[:, is_decided]
    size = 2 * len(choices)
    component = connected_components(
        sparse.coo_array((np.ones(len(winner)), (winner, loser)), (size, size)), connection="strong"
    )[1]
    if in_cycles := int(np.sum((component[winner] == component[loser]) & (winner != loser))):
        yield (
            f"{in_cycles:,} choices lie on cycles, such as A over B, B over C and C over A. "
            "No ranking of the answers fits them all."
        )
