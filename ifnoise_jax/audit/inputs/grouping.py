"""Rows that belong together. Judged apart, each would vouch for the others' shared mistake."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from ...errors import InputError
from ...rows.labels import BLANK
from ..data.folds import NUM_FOLDS
from ..encoders.preprocessing import Applied, Preprocessing
from ..files.sheets import Sheet, folded
from ..files.voting import id_key

NO_GROUPS = "none"  # as the value of --group
VALUES_A_CLASS = 10  # with no more than this, a column that settles the label is a giveaway
_STRAYS = 0.01  # of the labels that the commonest class leaves unexplained
_NEAR = 0.4  # of the usual distance between two rows with one label
_TIME_NAME = re.compile(r"time|stamp|second|frame|^t$")


def _numbered(cells: Sequence[str]) -> np.ndarray:
    """In order of first appearance. Each blank stands alone."""
    values, distinct = pd.factorize(np.array(cells, object))
    keys = np.array([id_key(cell) for cell in distinct], object)[values]
    return pd.factorize(np.where(keys == "", np.arange(len(keys)), keys))[0]


def numbered_groups(cells: Sequence[str], name: str) -> np.ndarray:
    groups = _numbered(cells)
    if groups.max() + 1 < NUM_FOLDS:
        raise InputError(f"{name} has {groups.max() + 1} groups, and each of {NUM_FOLDS} folds needs one")
    return groups


def unexplained_share(values: np.ndarray, labels: np.ndarray) -> float:
    """The labels that are not their value's commonest, for each that is not the commonest of all."""
    missed = len(labels) - sparse.csr_array((np.ones(len(labels)), (values, labels))).max(1).sum()
    return float(missed / rest) if (rest := len(labels) - np.bincount(labels).max()) else 1.0


def grouping_column(sheet: Sheet, names: Collection[str], given: np.ndarray) -> tuple[str, np.ndarray] | None:
    """The coarsest column whose many values each have one label, with each row's group."""
    found = []
    labelled = given != BLANK
    for name in names:
        if isinstance(sheet.cells[name][0], list | np.ndarray | dict | bytes):
            continue
        values = pd.factorize(np.array(cells := sheet.text(name), object))[0]
        shared = labelled & (np.bincount(values, labelled)[values] > 1) & (np.array(cells, object) != "")
        is_many = len(np.unique(values[shared])) > VALUES_A_CLASS * len(np.unique(given[labelled]))
        if (
            is_many
            and 2 * shared.sum() > labelled.sum()
            and unexplained_share(values[shared], given[shared]) <= _STRAYS
        ):
            found.append((values.max(), name))
    return ((name := min(found)[1]), _numbered(sheet.text(name))) if found else None


def _stretches(moments: np.ndarray, values: np.ndarray, given: np.ndarray) -> np.ndarray | None:
    """Runs of neighbours in time that are near-copies with one label, if most neighbours are."""
    order = np.argsort(moments, kind="stable")
    values = values[order]
    given = given[order]
    shuffled = np.lexsort((np.random.default_rng(0).random(len(given)), given))
    steps, usual = (np.linalg.norm(np.diff(each, axis=0), axis=1) for each in (values, values[shuffled]))
    is_joined = (given[1:] == given[:-1]) & (steps < _NEAR * np.median(usual)) & (np.diff(moments[order]) > 0)
    if is_joined.mean() < 0.5:
        return None
    run = np.r_[0, np.cumsum(~is_joined)]
    # A class that is one long stretch must still reach every fold.
    longest = np.maximum(np.bincount(given + 1)[given + 1] // NUM_FOLDS, 1)
    part = (np.arange(len(run)) - np.searchsorted(run, run)) // longest
    return np.r_[0, np.cumsum((np.diff(run) != 0) | (np.diff(part) != 0))][np.argsort(order)]


def stretches_of_time(
    sheet: Sheet, preprocessing: Preprocessing, applied: Applied, given: np.ndarray
) -> tuple[str, np.ndarray] | None:
    """The column that orders the rows in time, with each row's stretch."""
    owner = np.repeat([each.column for each in preprocessing.used], applied.widths)
    for encoder in preprocessing.encoders if applied.features.dense.ndim == 2 and len(sheet) > 1 else ():
        name = encoder.column
        dense = applied.features.dense
        if encoder.kind in ("dates", "times"):
            moments = dense[:, np.argmax(owner == name)]
        elif _TIME_NAME.search(folded(name)):
            moments = pd.to_numeric(np.array(sheet.text(name), object), errors="coerce")
        else:
            continue
        if (
            np.any(owner != name)
            and (groups := _stretches(moments, dense[:, owner != name], given)) is not None
        ):
            return name, groups
    return None
