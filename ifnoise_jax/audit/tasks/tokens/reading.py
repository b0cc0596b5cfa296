"""Sentences and the votes on their words: from CoNLL, lists of tags, or spans of characters."""

import collections
import contextlib
import itertools
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ....errors import InputError
from ...files.character_spans import Offsets, Unplaced, offsets_in, spans_in_words
from ...files.class_names import Classes, find_types
from ...files.formats.conll import ConllSource
from ...files.limits import MAX_WORDS
from ...files.sheets import OwnVotes, Sheet, cell_text, counted, listed
from ...files.tag_cells import listed_tags
from ...files.voting import require_votes
from ...files.word_tags import Span, scheme_of, spans_of, types_in
from ...inputs.labels import cells_in
from ..records import VoteSource

MAX_TYPES = 100
CHARACTERS = "characters"  # in place of a scheme of tags
_LABEL_NAMES = ("ner_tags", "tags", "labels", "label", "entities", "spans", "ner")
_BLANK_VALUES = 3  # a last column with no more holds remarks, and no tags
_WORD_NAMES = ("tokens", "words")
_TEXT_NAMES = ("text", "sentence", "content")
_MOST_UNPLACED = 0.25  # of the rows that have spans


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
    names = [name for name in sheet.cells if name.isdecimal() and name not in (sheet.source.words, *taken)]
    if not names:
        raise InputError(f"{sheet.path} has no column of tags; each line must hold a word and then its tag")
    if not (last := types_in(sheet.cells[names[-1]]) or set()) and len(names) > 1:
        tagged = [name for name in names if types_in(sheet.cells[name])]
        is_blank = len({cell for cells in sheet.cells[names[-1]] for cell in cells}) <= _BLANK_VALUES
        if len(tagged) == 1 and is_blank:
            return tagged
        if tagged or is_blank:
            raise InputError(
                f"any of the columns {listed(names)} of {sheet.path} may hold the tags; name one, "
                f"as in --label {(tagged or names)[0]}"
            )
    if alike := [name for name in names[:-1] if last & (types_in(sheet.cells[name]) or set())]:
        raise InputError(
            f"the columns {listed([*alike, names[-1]])} of {sheet.path} hold tags of the same types; name "
            f"the given ones, as in --label {alike[0]}, or several for several annotators"
        )
    return names[-1:]


def _only_column(sheet: Sheet, names: Sequence[str]) -> str | None:
    found = [*filter(None, map(sheet.find, names))]
    if any(sheet.text(name) != sheet.text(found[0]) for name in found[1:]):
        raise InputError(f"the words of {sheet.path} may be in {listed(found)}; name one with --words")
    return found[0] if found else None


def _text_column(sheet: Sheet, taken: Collection[str]) -> str:
    texts = [
        name
        for name, cells in sheet.cells.items()
        if isinstance(cells[0], str) and name not in (*taken, sheet.id_column)
    ]
    found = [*filter(None, [_only_column(sheet, _TEXT_NAMES)])] or texts
    if len(found) != 1:
        raise InputError(
            f"{sheet.path} has no column called tokens or text; "
            f"name one of {listed(list(sheet.cells))} with --words"
        )
    return found[0]


def words_in(
    sheet: Sheet, by_characters: bool, taken: Collection[str] = (), asked: str | None = None
) -> Worded:
    """A text whose words have a tag each is split at its spaces. For spans, signs are words of their own."""
    is_conll_file = isinstance(sheet.source, ConllSource)
    asked = sheet.source.words if is_conll_file else asked and sheet.require(asked)
    column = asked or _only_column(sheet, _WORD_NAMES)
    if (
        column
        and asked
        and by_characters
        and isinstance(sheet.cells[column][0], str)
        and listed_tags(sheet.cells[column][0]) is None
    ):
        column = None
    tokens = [listed_tags(cell) or cell_text(cell).split() for cell in sheet.cells[column]] if column else []
    has_offsets = any(each and isinstance(each[0], dict) for each in tokens)  # as Prodigy's have
    if column and not has_offsets and (asked or not (by_characters and any(map(sheet.find, _TEXT_NAMES)))):
        words = [[*map(cell_text, each)] for each in tokens]
        texts = [" ".join(each) for each in words]
        ends = (itertools.accumulate(len(word) + 1 for word in each) for each in words)
        offsets = [[(start, end - 1) for start, end in itertools.pairwise([0, *each])] for each in ends]
    else:
        texts = sheet.text(column := asked if asked and not has_offsets else _text_column(sheet, taken))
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
        spelling: dict[str, Any] = {
            "form": CHARACTERS,
            "fields": list(first) if isinstance(first, dict) else [],
        }
        spelling |= {"counts_utf16": bool(sheet.export and sheet.export.counts_utf16)}
    else:
        cells = [[*map(cell_text, each)] if each else None for each in cells]
        spelling = {"form": scheme_of([each for each in cells if each], str(sheet.path))}
    kept = [
        (line, name, (cell, f"line {sheet.lines[line]} of {sheet.path}"))
        for line, name, cell in zip(found.row, found.annotator, cells, strict=True)
        if cell is not None
    ]
    return OwnVotes.of(kept), verified, spelling


def _counts_utf16(found: OwnVotes, worded: Worded, by_default: bool) -> bool:
    """Whichever way places more of the spans that follow an emoji or the like."""
    placed = collections.Counter[bool]()
    for row, (cell, place) in zip(found.row, found.label, strict=True):
        for is_utf16 in (False, True) if max(worded.texts[row]) > "\uffff" else ():
            with contextlib.suppress(Unplaced):
                spans_in_words(cell, worded.texts[row], worded.offsets[row], place, is_utf16)
                placed[is_utf16] += 1
    return by_default if placed[True] == placed[False] else placed[True] > placed[False]


def _placed(
    found: OwnVotes, worded: Worded, source: VoteSource, is_utf16: bool
) -> tuple[OwnVotes, list[int]]:
    """The answers as spans of words; and the rows on which some span cannot be placed, which lose their
    answers.
    """
    spans = []
    faults: dict[int, str] = {}
    for row, (cell, place) in zip(found.row, found.label, strict=True):
        try:
            spans.append(spans_in_words(cell, worded.texts[row], worded.offsets[row], place, is_utf16))
        except Unplaced as fault:
            faults.setdefault(row, str(fault))
            spans.append([])
    marked = {row for row, (cell, _) in zip(found.row, found.label, strict=True) if cell}
    if len(faults) > _MOST_UNPLACED * len(marked):
        raise InputError(
            f"{len(faults):,} of {len(marked):,} rows have a span that cannot be placed: "
            f"{next(iter(faults.values()))}"
        )
    if faults:
        source.notes.append(
            f"Left {counted(len(faults), 'row')} unjudged and unchanged, for a span that cannot be placed: "
            f"{'; '.join([*faults.values()][:10])}."
        )
    votes = zip(found.row, found.annotator, spans, strict=True)
    return OwnVotes.of([vote for vote in votes if vote[0] not in faults]), list(faults)


def word_spans(
    found: OwnVotes, worded: Worded, source: VoteSource, spelling: dict[str, Any]
) -> tuple[OwnVotes, list[int]]:
    """Each answer as spans of words, and the rows that cannot be judged. It completes the `spelling`."""
    require_votes(found, len(worded.words), source.where)
    if spelling["form"] == CHARACTERS:
        spelling["counts_utf16"] = _counts_utf16(found, worded, spelling["counts_utf16"])
        return _placed(found, worded, source, spelling["counts_utf16"])
    for row, (cell, place) in zip(found.row, found.label, strict=True):
        if len(cell) != len(worded.words[row]):
            raise InputError(
                f"{place} has {counted(len(cell), 'tag')} for {counted(len(worded.words[row]), 'word')}"
            )
    return found._replace(label=[spans_of(cell, spelling["form"]) for cell, _ in found.label]), []


def word_labels(found: OwnVotes, worded: Worded, source: VoteSource) -> tuple[Sequence[str], OwnVotes]:
    """The types of span, and each answer as an array of its words' labels."""
    spans = found.label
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
