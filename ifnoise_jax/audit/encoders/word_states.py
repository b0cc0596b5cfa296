"""A pretrained encoder's state for each word of a sentence."""

import functools
import json
from collections.abc import Sequence

import numpy as np

from ...errors import InputError
from ...models.hub import Pretrained
from .frozen import cached_features, content_key
from .sentence_recipes import MOST_TOKENS
from .sentences import SentenceEncoder

_SENTENCES_AT_ONCE = 4096


def word_states(source: Pretrained, sentences: Sequence[Sequence[str]], ids: Sequence[str]) -> np.ndarray:
    """[words, width]: the mean over a word's pieces. Zeros where the tokenizer keeps none."""
    encoder = SentenceEncoder(source)
    positions = encoder.config.get("max_position_embeddings", MOST_TOKENS) - encoder.recipe.first_position
    longest = min(positions, MOST_TOKENS)
    encoder.tokenizer.no_truncation()
    pieces: list[list[int]] = []
    owners = []
    for start in range(0, len(sentences), _SENTENCES_AT_ONCE):
        # Some tokenizers know a word's start only by the space before it.
        spaced = [[f" {word}" for word in each] for each in sentences[start : start + _SENTENCES_AT_ONCE]]
        for each in encoder.tokenizer.encode_batch(spaced, is_pretokenized=True):
            if len(each.ids) > longest:
                raise InputError(
                    f"the sentence {ids[len(pieces)]} has {len(sentences[len(pieces)]):,} words in "
                    f"{len(each.ids):,} tokens, and the encoder reads at most {longest}; split it"
                )
            pieces.append(each.ids or [0])
            owners.append(np.array([-1 if word is None else word for word in each.word_ids or [None]]))

    def by_word(row: int, states: np.ndarray) -> np.ndarray:
        holds = (owners[row] == np.arange(len(sentences[row]))[:, None]).astype(np.float32)
        return (holds @ states / np.maximum(holds.sum(1, keepdims=True), 1)).ravel()

    keys = [content_key((source.revision, "words"), json.dumps(each).encode()) for each in sentences]
    found = cached_features(keys, functools.partial(encoder.computed, pieces, by_word, True))
    return np.concatenate(found).reshape(sum(map(len, sentences)), -1)  # type: ignore[arg-type]
