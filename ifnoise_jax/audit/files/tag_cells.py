"""Several tags in one cell: a list, or names with a separator between them."""

import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from .sheets import cell_text, folded
from .tools.interface import nested

NO_TAGS = "(none)"
_SEPARATORS = "|;,"
_PRINTED_LIST = re.compile(r"""[\[{(](?:\s*(?:'[^']*'|"[^"]*")\s*,?)*\s*[\]})]""")  # as Python prints one


def listed_tags(cell: Any) -> list[Any] | None:
    """None for a cell that is no list."""
    cell = nested(cell.strip() if isinstance(cell, str) else cell)
    if isinstance(cell, str) and _PRINTED_LIST.fullmatch(cell):
        return [each[1:-1] for each in re.findall(r"""'[^']*'|"[^"]*\"""", cell)]
    return list(cell) if isinstance(cell, list | tuple | set | np.ndarray) else None


def separator_in(cells: Sequence[Any], known: Collection[str] = ()) -> str:
    """The one that leaves the fewest tags that are not `known`. A mark that only names hold leaves more.

    One that a few cells were typed with by mistake leaves more too, as it splits no others.
    """
    texts = {cell for cell in cells if isinstance(cell, str) and listed_tags(cell) is None}
    present = [each for each in _SEPARATORS if any(each in text for text in texts)]

    def unknown(separator: str) -> int:
        return len({folded(name) for text in texts for name in text.split(separator)} - {*map(folded, known)})

    return min(_SEPARATORS if known else present or _SEPARATORS[0], key=unknown)


def without_brackets(cells: Sequence[Any]) -> list[Any]:
    """`[bug, refund]`, as many programs print a list."""
    is_bracketed = [
        isinstance(cell, str)
        and bool(re.fullmatch(r"\[[^\[\]]+\]", cell.strip()))
        and listed_tags(cell) is None
        for cell in cells
    ]
    are_lists = all(
        has or not cell_text(cell).strip() or listed_tags(cell) is not None
        for cell, has in zip(cells, is_bracketed, strict=True)
    )
    return [
        tags_in(cell.strip()[1:-1], ",") if has and are_lists else cell
        for cell, has in zip(cells, is_bracketed, strict=True)
    ]


def tags_in(cell: Any, separator: str) -> list[str]:
    if (found := listed_tags(cell)) is None:
        found = [] if folded(text := cell_text(cell)) == NO_TAGS else text.split(separator)
    return [name for name in (cell_text(each).strip() for each in found) if name]


def split_further(name: str, known: Collection[str]) -> list[str]:
    """Where one cell was typed with another separator than the rest. `known` are folded names."""
    parts = [part.strip() for part in re.split(f"[{_SEPARATORS}]", name) if part.strip()]
    return parts if parts and all(folded(part) in known for part in parts) else [name]
