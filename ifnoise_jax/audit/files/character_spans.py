"""Spans that are given by their characters, as labelling tools keep them."""

import itertools
from collections.abc import Sequence
from typing import Any

import regex

from ...errors import InputError
from .sheets import cell_text
from .word_tags import Span

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_WORD = regex.compile(rf"[\w--[{UNSPACED}]]+|(?=\S)\X", regex.V1)

Offsets = list[tuple[int, int]]  # of each word in its text


def offsets_in(text: str) -> Offsets:
    """A word is a run of letters and digits, or any other one character. Only spaces are left out."""
    return [match.span() for match in _WORD.finditer(text)]


def _parsed(span: Any, where: str) -> Span:
    match span:
        case (
            [int(start), int(end), name]
            | {"start": int(start), "end": int(end), "labels": [name]}
            | {"start": int(start), "end": int(end), "label": name}
            | {"start_offset": int(start), "end_offset": int(end), "label": name}
        ) if cell_text(name).strip():
            return start, end, cell_text(name).strip()
    raise InputError(f"{where} has {str(span)[:80]}, and a span must have a start, an end and one label")


def spans_in_words(spans: Sequence[Any], text: str, offsets: Offsets, where: str) -> list[Span]:
    """A space at either end of a span does not count."""
    firsts, lasts = ({pair[side]: place for place, pair in enumerate(offsets)} for side in (0, 1))
    found = {}
    for start, end, name in (_parsed(span, where) for span in spans):
        marked = text[start:end]
        if not (0 <= start < end <= len(text) and marked.strip()):
            raise InputError(
                f"on {where}, the span from {start} to {end} covers no word, or lies outside the text"
            )
        start, end = end - len(marked.lstrip()), start + len(marked.rstrip())
        if start not in firsts or end not in lasts:
            raise InputError(f"on {where}, the span {marked[:60]!r} cuts a word; mark whole words")
        found[firsts[start], lasts[end] + 1, name] = marked[:60]
    for one, other in itertools.pairwise(sorted(found)):
        if other[0] < one[1]:
            raise InputError(
                f"on {where}, the spans {found[one]!r} and {found[other]!r} overlap; a word can be in only "
                "one"
            )
    return sorted(found)


def spans_in_characters(
    spans: Sequence[Span], text: str, offsets: Offsets, fields: Sequence[str]
) -> list[Any]:
    """As objects with those of `fields` that can be known; with no fields, as lists."""
    written: list[Any] = []
    for first, after, name in spans:
        start = offsets[first][0]
        end = offsets[after - 1][1]
        known = {
            "start": start,
            "end": end,
            "start_offset": start,
            "end_offset": end,
            "text": text[start:end],
        }
        known |= {"label": name, "labels": [name]}
        written.append({each: known[each] for each in fields if each in known} or [start, end, name])
    return written
