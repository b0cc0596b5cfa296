"""The contents by which a run knows its rows again."""

import contextlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from ...rows.labels import Votes
from ...support.images import Picture
from ..data.contents import (
    FEATURES,
    VOTES,
    Contents,
    cell_digests,
    digest_of_bytes,
    row_digests,
)
from ..files.sheets import folded
from .previews import Previews
from .table_features import Table


def _picture_digest(picture: Picture) -> int:
    """By its bytes, since relabelling moves an image to another folder."""
    with contextlib.suppress(OSError, ValueError):
        if isinstance(picture, Path) and picture.is_file():
            picture = picture.read_bytes()
    return digest_of_bytes(picture if isinstance(picture, bytes) else str(picture).encode(errors="replace"))


def contents_of(
    cells: Mapping[str, Sequence[str]],
    pictures: Mapping[str, Sequence[Picture]],
    shown: Sequence[str],
    features: np.ndarray,
    ids: Sequence[str],
    votes: Votes,
) -> Contents:
    """Rows with nothing `shown` are known by their features, or else by their id and their votes."""
    columns = {folded(name): cell_digests(each) for name, each in cells.items()}
    columns |= {
        folded(name): np.array([*map(_picture_digest, each)], np.uint64) for name, each in pictures.items()
    }
    if shown:
        return Contents(columns, sorted(map(folded, shown)))
    if features.size:
        return Contents(columns | {FEATURES: row_digests(features)}, [FEATURES])
    signature = cell_digests(ids)
    np.add.at(
        signature, votes.row, row_digests(np.column_stack([votes.annotator, votes.label]).astype(np.int64))
    )
    return Contents(columns | {VOTES: signature}, [VOTES])


def table_contents(
    table: Table | None, features: np.ndarray, ids: Sequence[str], votes: Votes
) -> tuple[Previews, Contents]:
    """Without a table, the rows are arrays."""
    if table is None:
        return Previews(ids, pixels=features), contents_of({}, {}, [], features, ids, votes)
    previews = Previews.of_table(ids, table.rows, table.preprocessing)
    cells = {name: table.rows.text(name) for name in table.described_by if name not in previews.pictures}
    shown = [encoder.column for encoder in table.preprocessing.used]
    return previews, contents_of(cells, previews.pictures, shown, features, ids, votes)
