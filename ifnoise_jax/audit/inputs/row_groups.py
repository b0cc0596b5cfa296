"""The groups that --by names, and the items that they share."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...errors import require_known
from ..files.class_names import find_types
from ..files.sheets import folded

_MOST_GROUPS = 20
_SHARED = (
    0.8  # of the rows: a column names items if so many have a partner in another group, and none in theirs
)


class RowGroups(NamedTuple):
    column: str
    names: list[str]
    group: np.ndarray  # [N]; -1 for a blank
    item: np.ndarray  # [N]
    paired_by: str | None


def _names_items(items: np.ndarray, group: np.ndarray) -> bool:
    is_alone_in_group = ~pd.DataFrame({"item": items, "group": group}).duplicated(keep=False).to_numpy()
    return bool(np.mean(is_alone_in_group & (np.bincount(items)[items] > 1)) >= _SHARED)


def row_groups(columns: Mapping[str, Sequence[str]], by: str, ids: Sequence[str]) -> RowGroups:
    """`columns` are those that may name the groups or the items."""
    column = next((name for name in columns if folded(name) == folded(by)), by)
    require_known("column for --by:", column, columns)
    classes = find_types(columns[column], f"the column {column!r}", (), _MOST_GROUPS, "groups for --by")
    group = classes.indices(columns[column])
    for name, cells in {"id": ids, **columns}.items():
        items = pd.factorize(np.array(cells, object))[0]
        if name != column and _names_items(items, group):
            return RowGroups(column, list(classes.names), group, items, name)
    return RowGroups(column, list(classes.names), group, np.arange(len(group)), None)
