"""Values that repeat, one-hot. An unseen one is all zeros."""

import numpy as np

from ..files.escaping import escaped
from ..files.sheets import folded, listed, spelling_key
from .interface import MOSTLY, Column, Encoded, Encoder, Kind

MAX_CATEGORIES = 200


def _fit(column: Column) -> Encoder:
    cells = column.cells
    if cells.empty:
        return column.left_out("empty")
    typed = cells.value_counts().sort_index()
    keys = typed.index.map(spelling_key)
    counts = typed.groupby(keys).sum().sort_values(ascending=False, kind="stable")
    if len(counts) == 1 and len(cells) == len(column.sheet):
        return column.left_out("the same in every row")
    kept = sorted(counts[counts > (not column.insisted)].index[:MAX_CATEGORIES])
    if not kept or (len(counts) > max(MOSTLY * len(cells), 5) and not column.insisted):
        return column.left_out("looks like an id")
    if len(counts) < len(typed):
        merged = listed(list(typed.index[keys.duplicated(keep=False)]))
        column.notes.append(f"In column {column.name!r}, merged spellings of one value: {merged}.")
    rare = [key[:30] for key in counts.index.difference(kept)]
    note = f"{len(kept)} categories" + f", and {len(rare)} too rare to learn ({listed(rare)})" * bool(rare)
    return Encoder(column.name, "categories", note, kept)


def _encode(encoder: Encoder, column: Column) -> Encoded:
    place = {word: index for index, word in enumerate(encoder.words)}
    cells = column.sheet.text(column.name)

    def place_of(cell: str) -> int:
        """Format 1 kept a value's apostrophe and its last stop."""
        return next(
            (place[key] for key in (folded(cell), spelling_key(cell), folded(escaped(cell))) if key in place),
            -1,
        )

    known = {cell: place_of(cell) for cell in set(cells)}
    return Encoded(np.eye(len(place) + 1, len(place), dtype=np.float32)[[known[cell] for cell in cells]])


CATEGORIES = Kind(_fit, _encode)
