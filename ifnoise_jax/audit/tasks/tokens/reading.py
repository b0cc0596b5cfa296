"""Sentences and the votes on their words: from CoNLL, lists of tags, or spans of characters."""

import itertools
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ....errors import InputError
from ...files.character_spans import Offsets, offsets_in, spans_in_words
from ...files.class_names import Classes, find_types
from ...files.formats.conll import ConllSource
from ...files.sheets import OwnVotes, Sheet, cell_text, counted, listed
from ...files.tag_cells import listed_tags
from ...files.voting import require_votes
from ...files.word_tags import Span, scheme_of, spans_of, types_in
from ...inputs.labels import cells_in
from ..records import VoteSource

MAX_TYPES = 100
MAX_WORDS = 1_000_000
CHARACTERS = "characters"  # in place of a scheme of tags
_LABEL_NAMES = ("ner_tags", "tags", "labels", "label", "entities", "spans", "ner")
_WORD_NAMES = ("tokens", "words")
_TEXT_NAMES = ("text", "sentence", "content")


class Worded(NamedTuple):
    """Each row's words; and where they were cut from a text, that text and their places in it."""

    column: str
    words: list[list[str]]
    texts: list[str]
    offsets: list[Offsets]


def usual_label(sheet: Sheet, taken: Collection[str]) -> list[str]:
    """The column of tags, where --label names none. `taken` columns have other roles."""
    if not isinstance(sheet.source, ConllSource):
        found = (sheet.find(name) for name in _LABEL_NAMES)
        return (
            []
            if sheet.export and sheet.export.span_questions
            else [name for name in found if name and name not in taken][:1]
        )
    names = [name for name in sheet.cells if name.isdecimal() and name not in ("1", *taken)]
    if not names:
        raise InputError(f"{sheet.path} has no column of tags; each line must hold a word and then its tag")
    last = types_in(sheet.cells[names[-1]]) or set()
    if alike := [name for name in names[:-1] if last & (types_in(sheet.cells[name]) or set())]:
        raise InputError(
            f"the columns {listed([*alike, names[-1]])} of {sheet.path} hold tags of the same types; name "
            f"the given ones, as in --label {alike[0]}, or several for several annotators"
        )
    return names[-1:]


def _text_column(sheet: Sheet, taken: Collection[str]) -> str:
    texts = [
        name
        for name, cells in sheet.cells.items()
        if isinstance(cells[0], str) and name not in (*taken, sheet.id_column)
    ]
    found = [name for name in map(sheet.find, _TEXT_NAMES) if name] or texts
    if len(found) != 1 and not any(map(sheet.find, _TEXT_NAMES)):
        raise InputError(
            f"{sheet.path} must have a column called tokens or text, or only one that could be it; it has "
            f"{listed(list(sheet.cells))}"
        )
    return found[0]


def words_in(sheet: Sheet, by_characters: bool, taken: Collection[str] = ()) -> Worded:
    """A text whose words have a tag each is split at its spaces. For spans, signs are words of their own."""
    column = (
        "1"
        if isinstance(sheet.source, ConllSource)
        else next(filter(None, map(sheet.find, _WORD_NAMES)), None)
    )
    tokens = [listed_tags(cell) or cell_text(cell).split() for cell in sheet.cells[column]] if column else []
    has_offsets = any(each and isinstance(each[0], dict) for each in tokens)  # as Prodigy's have
    if column and not has_offsets and not (by_characters and any(map(sheet.find, _TEXT_NAMES))):
        words = [[*map(cell_text, each)] for each in tokens]
        texts = [" ".join(each) for each in words]
        ends = (itertools.accumulate(len(word) + 1 for word in each) for each in words)
        offsets = [[(start, end - 1) for start, end in itertools.pairwise([0, *each])] for each in ends]
    else:
        texts = sheet.text(column := _text_column(sheet, taken))
        offsets = [
            offsets_in(text) if by_characters else [each.span() for each in re.finditer(r"\S+", text)]
            for text in texts
        ]
        for row, own in enumerate(tokens if has_offsets else ()):
            pairs: list[Any] = [
                (each.get("start"), each.get("end")) for each in own if isinstance(each, dict)
            ]
            if pairs and all(isinstance(place, int) for pair in pairs for place in pair):
                offsets[row] = [(start, end) for start, end in pairs if texts[row][start:end].strip()]
        words = [[text[start:end] for start, end in own] for text, own in zip(texts, offsets, strict=True)]
    if not all(words):
        raise InputError(f"line {sheet.lines[words.index([])]} of {sheet.path} has no words; remove it")
    if sum(map(len, words)) > MAX_WORDS:
        raise InputError(f"{sheet.path} is past the limit of {MAX_WORDS:,} words; take a sample of it")
    return Worded(column, words, texts, offsets)


def word_answers(
    sheet: Sheet, labels: Sequence[str], annotator: str | None, notes: list[str]
) -> tuple[OwnVotes, Sequence[int], dict[str, Any]]:
    """By line, with the verified lines and the tags' spelling. A label is its list, and where that stands."""
    found, verified = cells_in(sheet, labels, annotator, notes, spans=True)
    cells = [
        each if (each := listed_tags(cell)) is not None else cell_text(cell).split() or None
        for cell in found.label
    ]
    first: Any = next((each[0] for each in cells if each), [])
    if isinstance(first, list | dict):
        spelling = {"form": CHARACTERS, "fields": list(first) if isinstance(first, dict) else []}
    else:
        cells = [[*map(cell_text, each)] if each else None for each in cells]
        spelling = {"form": scheme_of([each for each in cells if each], str(sheet.path))}
    kept = [
        (line, name, (cell, f"line {sheet.lines[line]} of {sheet.path}"))
        for line, name, cell in zip(found.row, found.annotator, cells, strict=True)
        if cell is not None
    ]
    return OwnVotes.of(kept), verified, spelling


def word_labels(
    found: OwnVotes, worded: Worded, source: VoteSource, form: str
) -> tuple[Sequence[str], OwnVotes]:
    """The types of span, and each answer as an array of its words' labels."""
    require_votes(found, len(worded.words), source.where)
    spans = []
    for row, (cell, place) in zip(found.row, found.label, strict=True):
        num_words = len(worded.words[row])
        if form == CHARACTERS:
            spans.append(spans_in_words(cell, worded.texts[row], worded.offsets[row], place))
        elif len(cell) == num_words:
            spans.append(spans_of(cell, form))
        else:
            raise InputError(f"{place} has {counted(len(cell), 'tag')} for {counted(num_words, 'word')}")

    typed = [name for own in spans for _, _, name in own]
    names, merged = find_types(typed, source.where, source.known, MAX_TYPES, "types of span")
    source.notes.extend(f"Merged the spellings {listed(each)} into one type." for each in merged)
    typed = sorted(set(typed))
    number = dict(zip(typed, Classes(names).indices(typed).tolist(), strict=True))
    labels = [
        labels_of_spans([(start, end, number[name]) for start, end, name in own], len(worded.words[row]))
        for own, row in zip(spans, found.row, strict=True)
    ]
    return names, found._replace(label=labels)


def labels_of_spans(spans: Sequence[tuple[int, int, int]], length: int) -> np.ndarray:
    labels = np.zeros(length, np.int16)
    for start, end, kind in spans:
        labels[start] = 2 * kind + 1
        labels[start + 1 : end] = 2 * kind + 2
    return labels


def bracketed_spans(text: str, words: Sequence[str]) -> list[Span] | None:
    """From `[Anne Murray](PER) sings`. None if it does not hold just these words."""
    rest = "".join(text.split())
    spans = []
    opened = None
    for place, word in enumerate("".join(word.split()) for word in words):
        if (
            opened is None
            and rest.startswith(f"[{word}")
            and (word != "[" or re.match(r"\[\[[^\[]*?\]\(", rest))
        ):
            rest = rest[1:]
            opened = place
        if not rest.startswith(word):
            return None
        rest = rest[len(word) :]
        if opened is not None and (closing := re.match(r"\]\(([^()]+(?:\([^()]*\))?)\)", rest)):
            spans.append((opened, place + 1, closing[1]))
            rest = rest[closing.end() :]
            opened = None
    return None if rest or opened is not None else spans


def sentence_source(data: Any) -> Path | pd.DataFrame:
    if isinstance(data, list | tuple | pd.Series):
        return pd.DataFrame({"text" if all(isinstance(each, str) for each in data) else "tokens": list(data)})
    if not isinstance(data, Path | pd.DataFrame):
        raise InputError("give sentences as a file, a data frame, or a list of texts or of lists of words")
    return data
