"""True labels on some rows, which the user declares to be a random sample."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import chi2_contingency, mannwhitneyu

from ...errors import InputError
from ..files.class_names import with_new_names
from ..files.sheets import cell_text, listed
from ..files.voting import label_text
from ..inference.batches import told_apart
from ..inputs.labels import means_cannot_tell
from ..inputs.options import DataOptions
from .training_data import OwnData

_BY_CHANCE = 0.001
_LEAST_TO_TEST = 10


class Gold(NamedTuple):
    rows: np.ndarray
    labels: list[str]
    are_random: bool = True
    are_picked: bool = False  # for being wrong


def read_gold(data: OwnData, reading: DataOptions) -> Gold | None:
    if not reading.gold:
        return None
    if data.table is None:
        raise InputError("--gold names a column of a table; for arrays, answer the run's queue")
    task = data.voting.task
    cells = with_new_names(
        [
            label_text(cell).strip() if task.has_one_mark else cell_text(cell).strip()
            for cell in data.table.rows.cells[data.table.rows.require(reading.gold)]
        ],
        reading.renaming(),
    )
    rows = [
        row for row, cell in enumerate(cells) if cell and data.readable[row] and not means_cannot_tell(cell)
    ]
    if not rows:
        raise InputError(f"the column {reading.gold!r} holds no true label")
    labels = []
    for row in rows:
        parsed = task.parse_shown(cells[row], row)
        if parsed is None and "new classes" not in task.offers:
            raise InputError(
                f"{cells[row][:80]!r} in the column {reading.gold!r} cannot be read. "
                f"{task.wording.how_to_type}"
            )
        labels.append(cells[row] if parsed is None else task.format(parsed))
    if (task.codebook.indices(labels) < 0).all():
        raise InputError(
            f"the column {reading.gold!r} holds {listed(sorted(set(labels)))}, "
            f"and the labels are {listed(task.types)}"
        )
    return Gold(np.array(rows), labels)


def _differs_in(is_gold: np.ndarray, values: np.ndarray) -> bool:
    """By a chi-squared test. Values that the gold rows could hardly meet count as one."""
    _, place, sizes = np.unique(values, return_inverse=True, return_counts=True)
    table = pd.crosstab(is_gold, np.where(sizes[place] * is_gold.mean() >= 3, place, -1))
    return bool(chi2_contingency(table).pvalue < _BY_CHANCE)


def signs_of_picking(
    gold: Gold, given: np.ndarray, true: np.ndarray, doubts: np.ndarray, features: np.ndarray, seed: int
) -> Iterator[str]:
    """Each says how the gold rows are unlike the other labelled ones."""
    is_labelled = given >= 0
    is_gold = np.isin(np.arange(len(given)), gold.rows)[is_labelled]
    if min(is_gold.sum(), (~is_gold).sum()) < _LEAST_TO_TEST:
        return
    if (given[gold.rows] != true).all():
        yield "every one of them contradicts its label"
    if _differs_in(is_gold, given[is_labelled]):
        yield "their given labels are not spread as the others' are"
    if mannwhitneyu(doubts[is_labelled][is_gold], doubts[is_labelled][~is_gold]).pvalue < _BY_CHANCE:
        yield "the model doubts their labels more, or less, than the others'"
    if told_apart(features[is_labelled][~is_gold], features[is_labelled][is_gold], seed):
        yield "a model can tell them from the others"
