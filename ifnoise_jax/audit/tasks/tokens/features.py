"""Each word of a sentence in its context: the encoder's states, and the shapes of the words around it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ....models.hub import Pretrained
from ....rows.features import Features
from ...encoders.choosing import NONE, default_text_encoder, requested, require_used
from ...encoders.interface import Encoder

if TYPE_CHECKING:
    from .task import TokenTask

WORDS = "words"
_WORDS_TO_FIT = 20_000
_NEIGHBOUR_AXES = 48
_HASHED = 128
_SHAPE_WEIGHT, _NEIGHBOUR_WEIGHT = 3.0, 0.5  # beside states of unit variance


def _shape(word: str) -> list[bool]:
    """Most encoders fold letter case away, and it is what marks a name."""
    is_sign = not any(map(str.isalnum, word))
    inner = ("-" in word, "." in word, any(map(str.isdigit, word)))
    return [
        word[:1].isupper(),
        word.isupper(),
        word.islower(),
        is_sign,
        *(each > is_sign for each in inner),
        True,
    ]


def _shifted(values: np.ndarray, sentence: np.ndarray, steps: int) -> np.ndarray:
    """Those of the word `steps` before, or zeros."""
    return np.roll(values, steps, 0) * (np.roll(sentence, steps) == sentence)[:, None]


def _shapes(own: np.ndarray, sentences: TokenTask) -> np.ndarray:
    """A capital says little at the start of a sentence or in a headline, and much beside another."""
    sentence = sentences.row_of_unit
    around = {steps: _shifted(own, sentence, steps) for steps in range(-2, 3)}
    is_headline = np.add.reduceat(own[:, 2], sentences.starts[:-1])[sentence] == 0
    contexts = np.column_stack([is_headline, around[1][:, -1] == 0, around[1][:, 0], around[-1][:, 0]])
    return np.column_stack([*around.values(), is_headline, own[:, :1] * contexts]).astype(np.float32)


def _states(source: Pretrained | None, sentences: TokenTask, ids: Sequence[str]) -> np.ndarray:
    """With no encoder, each word gets a fixed random vector."""
    if source is None:
        digests = pd.util.hash_array(np.array([word.casefold() for word in sentences.words], object))
        mixed = [pd.util.hash_array(digests + np.uint64(part)) for part in range(_HASHED // 64)]
        return np.unpackbits(np.column_stack(mixed).view(np.uint8), axis=1).astype(np.float32)
    from ...encoders.word_states import word_states

    source.require_unchanged()
    return word_states(source, [sentences.words_of(row) for row in range(sentences.num_rows)], ids)


def _features(encoder: Encoder, sentences: TokenTask, states: np.ndarray) -> Features:
    arrays = encoder.arrays
    sentence = sentences.row_of_unit
    numbers, distinct = pd.factorize(np.array(sentences.words, object))
    states -= arrays["mean"]
    states /= arrays["deviation"]
    brief = states @ arrays["axes"]
    shapes = np.array([*map(_shape, distinct)], np.float32)[numbers]
    neighbours = (_NEIGHBOUR_WEIGHT * _shifted(brief, sentence, steps) for steps in (-1, 1))
    dense = np.hstack([states, *neighbours, _SHAPE_WEIGHT * _shapes(shapes, sentences)])
    return Features(dense)


def fit_words(
    column: str, sentences: TokenTask, ids: Sequence[str], models: Sequence[str]
) -> tuple[Encoder, Features]:
    """`models` are those that --encoder names."""
    source = requested(models, for_images=False)
    if source is None and NONE not in map(str.lower, models):
        rows = range(0, sentences.num_rows, 1 + sentences.num_rows // 500)
        source = default_text_encoder([" ".join(sentences.words_of(row)) for row in rows])
    require_used(models, [source] if source else [], [])
    states = _states(source, sentences, ids)
    step = 1 + len(sentences.words) // _WORDS_TO_FIT
    mean = states[::step].mean(0)
    deviation = states[::step].std(0)
    deviation = np.maximum(deviation, 0.1 * deviation.mean() or 1)  # a dead unit holds only rounding errors
    axes = np.linalg.eigh(np.cov((states[::step] / deviation).T, bias=True))[1][:, -_NEIGHBOUR_AXES:]
    arrays = {"mean": mean, "deviation": deviation, "axes": axes.astype(np.float32)}
    note = "words, with their shapes" + (f", and through {source.name}" if source else "")
    encoder = Encoder(column, WORDS, note, (), arrays, {"model": source})
    return encoder, _features(encoder, sentences, states)


def encode_words(encoder: Encoder, sentences: TokenTask, ids: Sequence[str]) -> Features:
    source = encoder.settings["model"] and Pretrained(*encoder.settings["model"])
    return _features(encoder, sentences, _states(source, sentences, ids))
