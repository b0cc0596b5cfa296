"""Capitals for an uncased encoder, which would otherwise miss the plainest sign of a name.

Each token gets a capitalised twin and an upper-case one, whose embeddings are its own plus a fixed shift. The
result is an ordinary cased tokenizer and table, so an exported model needs nothing special.
"""

import json
from typing import Any

import numpy as np

_SHIFT = 0.5  # of the embeddings' standard deviation


def _capitalised(piece: str) -> str:
    return piece[:1].upper() + piece[1:]


def with_capitals(tokenizer: Any, words: np.ndarray) -> tuple[Any, np.ndarray]:
    """The tokenizer and its embeddings [vocabulary, width]. All but an uncased WordPiece stay as they are."""
    spec = json.loads(tokenizer.to_str())
    normalizer = spec["normalizer"] or {}
    if spec["model"]["type"] != "WordPiece" or not normalizer.get("lowercase"):
        return tokenizer, words
    normalizer["lowercase"] = False
    normalizer["strip_accents"] = normalizer["strip_accents"] is not False  # None followed `lowercase`

    vocabulary = spec["model"]["vocab"]
    mark = spec["model"]["continuing_subword_prefix"]
    pieces = list(vocabulary.items())
    tables = [words]
    size = len(words)
    for period, recased in ((1, _capitalised), (2, str.upper)):
        originals: list[int] = []
        for token, number in pieces:
            prefix = mark if token.startswith(mark) else ""
            twin = prefix + recased(token.removeprefix(prefix))
            if twin not in vocabulary:
                vocabulary[twin] = size + len(originals)
                originals.append(number)
        signs = (-1) ** (np.arange(words.shape[1]) // period)
        tables.append(words[originals] + np.float32(_SHIFT * words.std() * signs))
        size += len(originals)
    return type(tokenizer).from_str(json.dumps(spec)), np.vstack(tables)
