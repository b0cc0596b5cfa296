"""Columns that point at words of a text, as the two entities of a relation do."""

from collections.abc import Mapping, Sequence

from ..files.character_spans import offsets_in

MARKS = (("[", "]"), ("{", "}"), ("<", ">"))  # around the first term, the second and the third
_ROWS_TO_TRY = 300
_CHARACTERS_TO_TRY = 2000
_LEAST_FOUND = 0.8  # of the rows


def _span_of(term: str, text: str) -> tuple[int, int] | None:
    """Where it first stands as whole words, in any letter case."""
    wanted = [term[start:end].casefold() for start, end in offsets_in(term)]
    if not wanted or wanted[0] not in text.casefold():
        return None
    offsets = offsets_in(text)
    words = [text[start:end].casefold() for start, end in offsets]
    for first in range(len(words)):
        if words[first : first + len(wanted)] == wanted:
            return offsets[first][0], offsets[first + len(wanted) - 1][1]
    return None


def term_columns(cells: Mapping[str, Sequence[str]], text_column: str) -> list[str]:
    """Those whose cells nearly always stand in their own row's text."""
    texts = cells[text_column]
    rows = range(0, len(texts), -(-len(texts) // _ROWS_TO_TRY))

    def is_quoted(column: Sequence[str]) -> bool:
        spans = [_span_of(column[row][:_CHARACTERS_TO_TRY], texts[row][:_CHARACTERS_TO_TRY]) for row in rows]
        return sum(map(bool, spans)) >= _LEAST_FOUND * len(rows)

    return [name for name in cells if name != text_column and is_quoted(cells[name])][: len(MARKS)]


def marked(text: str, terms: Sequence[str]) -> str:
    """With entity markers. A term that the text lacks leaves no mark."""
    insertions = []
    for term, (opening, closing) in zip(terms, MARKS, strict=False):
        if span := _span_of(term, text):
            insertions += [(span[0], f"{opening} "), (span[1], f" {closing}")]
    for place, mark in sorted(insertions, reverse=True):
        text = text[:place] + mark + text[place:]
    return text
