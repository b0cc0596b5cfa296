"""Text: sparse counts of words and characters, and dense features from the words and a pretrained encoder."""

from collections.abc import Sequence

import numpy as np
import regex

from ...models.hub import Pretrained, Unreachable
from ..files.character_spans import UNSPACED
from ..files.sheets import counted
from .categories import MAX_CATEGORIES
from .choosing import NONE, default_text_encoder, requested
from .counts import COUNTERS, MAX_CHARACTERS, fit_vocabulary, weighted
from .interface import Column, Encoded, Encoder, Kind

_WORDED = regex.compile(rf"\S\s+\S|[{UNSPACED}]{{3}}")
_SENTENCE = regex.compile(rf"(\S+\s+){{5}}|[{UNSPACED}]{{15}}")
_ROWS_TO_TRY = 500
_ROWS_FOR_VOCABULARY = 50_000
_TERMS_FOR_AXES = 15_000
# The dense part weighs as much as a few numeric columns: one would drown among them, hundreds drown them.
_WIDTH_ALONE = 256
_WIDTH_BESIDE_ENCODER = 128
_VARIANCE_ALONE = 8.0
_VARIANCE_BESIDE_ENCODER = 4.0
_ENCODER_LENGTH = 3.0
_FORMAT_1_TOKEN = r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]{2,}"


def _sample(cells: Sequence[object], count: int = _ROWS_TO_TRY) -> list[str]:
    return [cell for cell in cells[:: 1 + len(cells) // count] if isinstance(cell, str)]


def _is_text(column: Column) -> bool:
    sample = _sample(column.cells.tolist())
    distinct = column.cells.nunique()
    worded, sentences = (
        sum(bool(pattern.search(cell[:500])) for cell in sample) for pattern in (_WORDED, _SENTENCE)
    )
    varied = distinct > max(len(column.cells) / 2, 5) or distinct > MAX_CATEGORIES
    return 4 * worded > len(sample) and (varied or (2 * sentences > len(sample) and distinct > 20))


def _pretrained(column: Column) -> Pretrained | None:
    names = column.encoding.models
    if (source := requested(names, for_images=False)) or NONE in map(str.lower, names):
        return source
    # All of a table's prose decides, or a column of names or terms would pass for another language.
    prose = [
        cell
        for cells in column.sheet.cells.values()
        for cell in _sample(cells)
        if _SENTENCE.search(cell[:500])
    ]
    from .sentences import SentenceEncoder

    try:
        source = default_text_encoder(prose or _sample(column.cells.tolist()))
        SentenceEncoder(source).fetch()
    except Unreachable as error:
        column.notes.append(f"No pretrained text encoder, so only words and characters are used: {error}.")
        return None
    return source


def _fit(column: Column) -> Encoder | None:
    if column.cells.empty or not (column.insisted or _is_text(column)):
        return None
    from sklearn.utils.extmath import randomized_svd

    from .sentence_recipes import recipe_of

    texts = _sample(sorted(column.cells), _ROWS_FOR_VOCABULARY)
    source = _pretrained(column)
    fitted = {name: fit_vocabulary(counter, texts) for name, counter in COUNTERS.items()}
    if not all(vocabulary for vocabulary, _ in fitted.values()):
        return column.left_out("no word occurs in two rows")
    words, rarity = fitted["words"]
    counts = weighted(COUNTERS["words"](texts, words)[0], rarity)[:, :_TERMS_FOR_AXES]
    width, variance = (
        (_WIDTH_BESIDE_ENCODER, _VARIANCE_BESIDE_ENCODER) if source else (_WIDTH_ALONE, _VARIANCE_ALONE)
    )
    axes = randomized_svd(counts, min(width, *counts.shape), n_iter=2, random_state=0)[2].T
    axes *= np.sqrt(variance / max((counts @ axes).var(0).sum(), 1e-3))
    arrays = {f"{name}_rarity": rarity for name, (_, rarity) in fitted.items()} | {
        "axes": axes.astype(np.float32)
    }
    settings = {
        "vocabularies": {name: vocabulary for name, (vocabulary, _) in fitted.items()},
        "model": source,
        "recipe": source and recipe_of(source),
    }
    note = "text, as words and characters" + (f", and through {source.name}" if source else "")
    return Encoder(column.name, "text", note, (), arrays, settings)


def _encode_format_1(encoder: Encoder, texts: list[str]) -> Encoded:
    """To the last bit: its axes can outnumber the words' rank, and its models scale that rounding up."""
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.preprocessing import normalize

    counts = CountVectorizer(
        token_pattern=_FORMAT_1_TOKEN, vocabulary=encoder.words, dtype=np.float32
    ).transform(texts)
    counts.data = (1 + np.log(counts.data)) * encoder.arrays["rarity"][counts.indices]
    return Encoded(np.asarray(normalize(counts) @ encoder.arrays["axes"], np.float32))


def _encode(encoder: Encoder, column: Column) -> Encoded:
    texts = column.sheet.text(column.name)
    if not encoder.settings:
        return _encode_format_1(encoder, texts)
    counts = {
        name: weighted(COUNTERS[name](texts, vocabulary)[0], encoder.arrays[f"{name}_rarity"])
        for name, vocabulary in encoder.settings["vocabularies"].items()
    }
    if long := sum(len(text) > MAX_CHARACTERS for text in texts):
        column.notes.append(
            f"Only the first {MAX_CHARACTERS:,} characters of {counted(long, 'long text')} in column "
            f"{column.name!r} were read."
        )
    dense = [counts["words"][:, :_TERMS_FOR_AXES] @ encoder.arrays["axes"]]
    if encoder.settings["model"]:
        from .sentence_recipes import Recipe, recipe_of_format_2
        from .sentences import SentenceEncoder

        source = Pretrained(*encoder.settings["model"])
        source.require_unchanged()
        stored = encoder.settings.get("recipe")
        model = SentenceEncoder(source, Recipe(*stored) if stored else recipe_of_format_2(source))
        vectors, cut = model.encode(texts)
        dense.append(_ENCODER_LENGTH * vectors)
        if cut:
            column.notes.append(
                f"The encoder read only the first {model.max_tokens} tokens (words or parts of words) of "
                f"{cut:,} long texts in column {column.name!r}. Words and characters are counted further."
            )
    return Encoded(np.hstack(dense), counts)


TEXT = Kind(_fit, _encode, shown=0)
