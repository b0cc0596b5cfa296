"""Two answers and their prompt, as texts or as chat messages; and the ways in which people write a choice."""

import os
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from ....errors import InputError
from ...files.class_names import UNKNOWN, class_key
from ...files.sheets import Sheet, cell_text, listed
from ...files.tools.interface import nested

CHOSEN = ("chosen", "rejected")
TIE = 2
_USUAL_PAIRS = (
    CHOSEN,
    ("a", "b"),
    ("response_a", "response_b"),
    ("answer_a", "answer_b"),
    ("conversation_a", "conversation_b"),
)
_PROMPT_NAMES = ("prompt", "question", "instruction", "input", "query")
_SIDES = (("a", "first", "left", "model_a"), ("b", "second", "right", "model_b"))
_TIE = re.compile(r"tie\b.*|tied|draw|equal|same|both|neither|0[.,]5")
_SHARED_START = 20  # characters: two answers that begin alike for longer hold their prompt


class PairTexts(NamedTuple):
    prompts: list[str]
    first: list[str]
    second: list[str]


def pair_columns(sheet: Sheet, asked: Sequence[str]) -> list[str]:
    if len(asked) == 2:
        return [*map(sheet.require, asked)]
    found = [pair for pair in _USUAL_PAIRS if all(map(sheet.find, pair))]
    if asked or len(found) != 1:
        raise InputError(
            f"name the two columns of answers with --pair A B; {sheet.path} has {listed(list(sheet.cells))}"
        )
    return [*map(sheet.require, found[0])]


def prompt_column(sheet: Sheet) -> str | None:
    return next(filter(None, map(sheet.find, _PROMPT_NAMES)), None)


def _turns(cell: Any) -> list[str]:
    messages = nested(cell)
    if isinstance(messages, list) and messages and all(isinstance(each, dict) for each in messages):
        return [cell_text(each.get("content", each.get("value"))) for each in messages]
    return [cell_text(cell)]


def _split(first: Any, second: Any) -> tuple[str, str, str]:
    """What comes before the answers, and the two."""
    (*before, one), (*_, other) = _turns(first), _turns(second)
    shared = os.path.commonprefix([one, other]).rpartition("\n")[0] if one != other else ""
    if before or len(shared) < _SHARED_START:
        return "\n".join(before), one, other
    return shared.strip(), one[len(shared) :].strip(), other[len(shared) :].strip()


def pair_texts(sheet: Sheet, columns: Sequence[str]) -> PairTexts:
    prompts, first, second = map(
        list, zip(*map(_split, *(sheet.cells[sheet.require(name)] for name in columns)), strict=True)
    )
    if column := prompt_column(sheet):
        prompts = [
            "\n".join(_turns(cell)) or own for cell, own in zip(sheet.cells[column], prompts, strict=True)
        ]
    return PairTexts(prompts, first, second)


def choice_of(text: str, names: Sequence[str]) -> int:
    """0 for the first column, 1 for the second, or `TIE`; negative for none of them."""
    key = class_key(text)
    for choice, name in enumerate(names):
        if key == class_key(name):
            return choice
    for side, spellings in enumerate(_SIDES):
        if key.replace(" ", "_") in spellings:
            return side
    return TIE if _TIE.fullmatch(key) else UNKNOWN


def choice_names(labels: Sequence[str], columns: Sequence[str], where: str) -> list[str]:
    """The file's own word for each choice. Numbers count from 1 if there is a 2, and else from 0."""
    keys = {class_key(label): label.strip() for label in labels}
    by_number = ("1", "2", "0") if "2" in keys else ("0", "1")
    if {"0", "1", "2"} <= keys.keys():
        raise InputError(f"{where} holds 0, 1 and 2, of which any may be a tie; write a, b and tie")
    names = [*columns, "tie"]
    for key, label in sorted(keys.items()):
        choice = by_number.index(key) if key in by_number else choice_of(label, columns)
        if choice < 0:
            raise InputError(
                f"{where} holds {label!r}; a choice is {columns[0]}, {columns[1]} or tie. "
                "Name a word for no vote with --no-vote"
            )
        names[choice] = label
    return names
