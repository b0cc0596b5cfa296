"""The rounds of format 3, each of which drew a sample of its own. They go on measuring, as frames."""

from collections.abc import Sequence

import numpy as np

from ..data.contents import cell_digests
from ..estimation.sampling import Frame
from ..files.class_names import class_key
from ..store.state import State
from .answers import AskedRound
from .log import Entry


def is_older_round(entry: Entry) -> bool:
    return "chance" in entry.get("round", ())


def _label_digests(state: State, labels: np.ndarray) -> np.ndarray:
    return cell_digests([f"class {class_key(name)}" for name in (*state.codebook.names, "")])[labels]


def table_digests(state: State, labels: np.ndarray) -> dict[str, str]:
    return state.contents.of_table(_label_digests(state, labels))


def is_of_table(entry: Entry, state: State, labels: np.ndarray) -> bool:
    return state.contents.is_table(entry["table"], _label_digests(state, labels))


def older_frame(
    entry: Entry, asked: AskedRound, num_sheets: int, known_before: Sequence[int], covers: np.ndarray
) -> Frame:
    """Each of its sheets was shown down to its last answer.

    Rows that were known before stand for themselves.
    """
    chance = np.array(entry["round"]["chance"])
    places = np.arange(len(chance))
    sheet = places % num_sheets
    last = np.full(num_sheets, -1)
    np.maximum.at(last, sheet[asked.was_shown], places[asked.was_shown])
    is_drawn = (chance > 0) & (places <= last[sheet]) & (asked.drawn.rows >= 0)
    count = int(is_drawn.sum())
    is_sampled = np.zeros(len(covers), bool)
    weights = covers * entry["round"]["open_rows"] / max(count, 1)
    if count:
        is_sampled[[*known_before, *asked.drawn.rows[is_drawn]]] = True
        weights[list(known_before)] = 1
        weights[asked.drawn.rows[is_drawn]] = (
            entry["round"]["open_rows"] / chance[is_drawn] / np.sum(1 / chance[is_drawn])
        )
    return Frame(is_sampled & covers, weights * covers, count)
