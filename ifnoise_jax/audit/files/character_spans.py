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


class Unplaced(InputError):
    """A span that does not cover whole words of its text."""


def parsed_span(span: Any, where: str = "") -> Span:
    match span:
        case (
            [int(start), int(end), name]
            | {"start": int(start), "end": int(end), "labels": [name]}
            | {"start": int(start), "end": int(end), "label": name}
            | {"start": int(start), "end": int(end), "entity_group": name}
            | {"start_offset": int(start), "end_offset": int(end), "label": name}
            | {"startOffset": int(start), "endOffset": int(end), "label": name}
        ) if cell_text(name).strip():
            return start, end, cell_text(name).strip()
        case {"labels": [_, _, *_]}:
            raise Unplaced(f"on {where}, a span has several labels")
    raise InputError(f"{where} has {str(span)[:80]}, and a span must have a start, an end and one label")


def _units_before(text: str, counts_utf16: bool) -> Sequence[int]:
    """For each character, and the end. JavaScript counts an emoji as two."""
    if not counts_utf16 or text.isascii():
        return range(len(text) + 1)
    return [*itertools.accumulate((1 + (each > "\uffff") for each in text), initial=0)]


def _in_characters(span: Any, text: str, before: Sequence[int], where: str) -> Span:
    start, end, name = parsed_span(span, where)
    if not (
        start < end
        and start in before
        and end in before
        and (marked := text[before.index(start) : before.index(end)]).strip()
    ):
        raise Unplaced(f"on {where}, the span from {start} to {end} covers no word, or lies outside the text")
    stated = span.get("text") if isinstance(span, dict) else None
    if isinstance(stated, str) and stated.replace("\\n", " ").split() != marked.replace("\\n", " ").split():
        raise Unplaced(f"on {where}, the span {stated[:60]!r} has the offsets of {marked[:60]!r}")
    return before.index(end) - len(marked.lstrip()), before.index(start) + len(marked.rstrip()), name


def spans_in_words(
    spans: Sequence[Any], text: str, offsets: Offsets, where: str, counts_utf16: bool = False
) -> list[Span]:
    """A space at either end of a span does not count."""
    firsts, lasts = ({pair[side]: place for place, pair in enumerate(offsets)} for side in (0, 1))
    before = _units_before(text, counts_utf16)
    found = {}
    for start, end, name in (_in_characters(span, text, before, where) for span in spans):
        if start not in firsts or end not in lasts:
            raise Unplaced(f"on {where}, the span {text[start:end][:60]!r} cuts a word")
        found[firsts[start], lasts[end] + 1, name] = text[start:end][:60]
    for one, other in itertools.pairwise(sorted(found)):
        if other[0] < one[1]:
            raise Unplaced(f"on {where}, the spans {found[one]!r} and {found[other]!r} overlap")
    return sorted(found)


def spans_in_characters(
    spans: Sequence[Span], text: str, offsets: Offsets, fields: Sequence[str], counts_utf16: bool = False
) -> list[Any]:
    """As objects with those of `fields` that can be known; with no fields, as lists."""
    before = _units_before(text, counts_utf16)
    written: list[Any] = []
    for first, after, name in spans:
        start = offsets[first][0]
        end = offsets[after - 1][1]
        known = dict.fromkeys(("start", "start_offset", "startOffset"), before[start])
        known |= dict.fromkeys(("end", "end_offset", "endOffset"), before[end])
        named = {
            "text": text[start:end],
            "label": name,
            "labels": [name],
            "token_start": first,
            "token_end": after - 1,
        }
        own = known | named
        written.append(
            {each: own[each] for each in fields if each in own} or [before[start], before[end], name]
        )
    return written
