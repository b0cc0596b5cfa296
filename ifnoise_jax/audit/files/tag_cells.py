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


def separator_in(cells: Sequence[Any]) -> str:
    """A comma may be part of a name, so it separates only where nothing else does."""
    text = "".join(cell for cell in cells if isinstance(cell, str) and listed_tags(cell) is None)
    return next((each for each in _SEPARATORS if each in text), _SEPARATORS[0])


def tags_in(cell: Any, separator: str) -> list[str]:
    if (found := listed_tags(cell)) is None:
        found = [] if folded(text := cell_text(cell)) == NO_TAGS else text.split(separator)
    return [name for name in (cell_text(each).strip() for each in found) if name]


def split_further(name: str, known: Collection[str]) -> list[str]:
    """Where one cell was typed with another separator than the rest. `known` are folded names."""
    parts = [part.strip() for part in re.split(f"[{_SEPARATORS}]", name) if part.strip()]
    return parts if parts and all(folded(part) in known for part in parts) else [name]
