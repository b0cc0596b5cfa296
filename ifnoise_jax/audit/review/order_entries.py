"""A stratum's order as an entry of the log, and back: in its own table, or in any that holds its rows."""

import base64
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...rows.arrays import digest
from ..data.contents import cell_digests
from ..estimation.sampling import Order
from ..files.class_names import class_key
from ..store.state import State
from .log import ORDER_TYPES, Entry, key_of


class FoundOrder(NamedTuple):
    order: Order | None  # None if some of its rows are gone, or their labels have changed
    splits: set[tuple[int, int]]  # a class, and a new one that has taken some of its rows


def _short(texts: Sequence[str]) -> np.ndarray:
    return pd.util.hash_array(cell_digests(texts)).astype(np.uint32)


def _name_digests(names: Sequence[str]) -> np.ndarray:
    return _short([f"class {class_key(name)}" for name in names])


def _rows(state: State, labels: np.ndarray, columns: Sequence[str]) -> pd.DataFrame:
    digests = _name_digests([*state.codebook.names, ""])[labels]
    return pd.DataFrame(
        {"contents": state.contents.combined(columns), "labels": digests, "ids": _short(state.keys)}
    )


def keyed(order: Order, state: State, labels: np.ndarray) -> Order:
    rows = _rows(state, labels, state.contents.shown).iloc[order.rows]
    return order._replace(key=key_of([digest(*(each.to_numpy() for _, each in rows.items())), order.purpose]))


def order_entry(order: Order, state: State, labels: np.ndarray, older_rounds: Sequence[str]) -> Entry:
    """`older_rounds`, of format 3, sampled the same rows."""
    rows = _rows(state, labels, state.contents.shown).iloc[order.rows].assign(sizes=order.sizes)
    packed = {
        name: base64.b64encode(rows[name].to_numpy(kind).tobytes()).decode()
        for name, kind in ORDER_TYPES.items()
    }
    about = {
        "columns": state.contents.shown,
        "types": list(state.task.types),
        "purpose": order.purpose,
        "name": order.name,
    }
    return {"key": order.key, **about, "older_rounds": list(older_rounds), "order": packed}


def unpacked(entry: Entry) -> pd.DataFrame:
    return pd.DataFrame(
        {
            name: np.frombuffer(base64.b64decode(entry["order"][name]), kind)
            for name, kind in ORDER_TYPES.items()
        }
    )


def _matched(recorded: pd.DataFrame, ours: pd.DataFrame) -> np.ndarray:
    """Each recorded row's own, or -1. Equal rows are told apart by label and id, as far as those go."""
    rows = np.full(len(recorded), -1)
    for fields in (["contents", "labels", "ids"], ["contents", "labels"], ["contents"]):
        if rows.min() >= 0:
            break
        left, right = (
            side[fields].assign(copy=side.groupby(fields).cumcount(), place=side.index)
            for side in (recorded[rows < 0], ours.drop(index=rows[rows >= 0]))
        )
        pairs = left.merge(right, on=[*fields, "copy"])
        rows[pairs["place_x"]] = pairs["place_y"]
    return rows


def found_order(entry: Entry, state: State, labels: np.ndarray, is_taken: np.ndarray) -> FoundOrder:
    """Of equal rows, those that another stratum has not taken come first."""
    if not set(entry["columns"]) <= state.contents.columns.keys():
        return FoundOrder(None, set())
    recorded = unpacked(entry)
    ours = _rows(state, labels, entry["columns"])
    rows = _matched(
        recorded, ours.iloc[np.argsort(is_taken, kind="stable")][lambda each: state.readable[each.index]]
    )
    then = recorded["labels"].to_numpy()[rows >= 0]
    now = ours["labels"].to_numpy()[rows[rows >= 0]]
    old_types = _name_digests(entry["types"])
    types = pd.Index(_name_digests(state.task.types)).drop_duplicates()
    is_new = np.isin(now, types) & ~np.isin(now, old_types)
    is_gone = np.isin(then, old_types) & ~np.isin(then, types)
    splits = set(
        zip(types.get_indexer(then[is_new]).tolist(), types.get_indexer(now[is_new]).tolist(), strict=True)
    )
    holds = rows.min() >= 0 and ((then == now) | is_new | is_gone).all()
    order = Order(entry["key"], rows, recorded["sizes"].to_numpy(), entry["purpose"], entry["name"])
    return FoundOrder(order if holds else None, {pair for pair in splits if pair[0] >= 0})
