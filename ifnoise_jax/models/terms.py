"""The model that `auto` fits: a sum of terms, each of them linear in some function of the features.

The functions serve NumPy and JAX alike, so predicting need not wait for a compiler.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError
from ..rows.arrays import PyTree
from ..rows.features import DENSE, Features

SUM = "sum"
THRESHOLDS = "thresholds"  # among the parameters of a model of tags
_ROWS_AT_ONCE = 4096

Basis = Mapping[str, Any]


def unskewed(basis: Basis, values: Any) -> Any:
    bent = (values - basis["origin"]) / basis["reach"]
    return bent.__array_namespace__().asinh(bent)


def scaled(basis: Basis, values: Any) -> Any:
    values = unskewed(basis, values) if "reach" in basis else values
    return (values - basis["mean"]) / basis["deviation"]


def similarities(basis: Basis, values: Any) -> Any:
    """A Gaussian kernel between each row and each landmark."""
    rows = scaled(basis, values)
    landmarks = basis["landmarks"]
    xp = values.__array_namespace__()
    distances = (rows**2).sum(1, keepdims=True) - 2 * (rows @ landmarks.T) + (landmarks**2).sum(1)
    return xp.exp(-basis["sharpness"] * xp.maximum(distances, 0))


def hidden_layer(basis: Basis, values: Any) -> Any:
    return (scaled(basis, values) @ basis["kernel"] + basis["bias"]).clip(0)


def leaves(basis: Basis, values: Any) -> Any:
    """Each tree's value for each row. The trees are full, and their nodes are listed level by level."""
    xp = values.__array_namespace__()
    num_trees, num_splits = basis["columns"].shape
    columns, thresholds, ends = (
        xp.asarray(basis[name]).ravel() for name in ("columns", "thresholds", "leaves")
    )
    columns = columns.astype(int)
    trees = xp.arange(num_trees)
    node = xp.zeros((len(values), num_trees), int)
    for _ in range(num_splits.bit_length()):
        place = trees * num_splits + node
        node = 2 * node + 1 + (xp.take_along_axis(values, columns[place], 1) > thresholds[place])
    return ends[trees * (num_splits + 1) + node - num_splits]


BASES: dict[str, Callable[[Basis, Any], Any]] = {
    "plain": lambda basis, values: values,
    "scaled": scaled,
    "similarities": similarities,
    "trees": leaves,
    "hidden": hidden_layer,  # in models of format 2
    "outside": lambda basis, values: basis["predict"](values),  # another kind of model; only pickle stores it
}


class Term(NamedTuple):
    """Its logits are BASES[kind](basis, one block of the features) @ weights + bias."""

    kind: str
    basis: Basis
    weights: np.ndarray
    bias: np.ndarray
    block: str = DENSE

    def logits(self, features: Features) -> np.ndarray:
        params = {"bias": self.bias, "term0": {**self.basis, "weights": self.weights}}
        return logits_in_parts([(self.kind, self.block)], params, features)


def total_of(terms: Sequence[Sequence[str]], params: PyTree, features: Features) -> Any:
    """The logits. `terms` holds each one's kind and block."""
    total = params["bias"] + np.zeros((features.num_rows, 1), np.float32)  # there may be no term
    for index, (kind, block) in enumerate(terms):
        own = params[f"term{index}"]
        total = total + BASES[kind](own, features.block(block)) @ own["weights"]
    return total


def logits_in_parts(terms: Sequence[Sequence[str]], params: PyTree, features: Features) -> np.ndarray:
    if {block for _, block in terms} - {DENSE, *features.sparse}:
        raise InputError("this model reads text, so open it with load_run and give it the raw rows")
    parts = (slice(start, start + _ROWS_AT_ONCE) for start in range(0, features.num_rows, _ROWS_AT_ONCE))
    return np.concatenate([total_of(terms, params, features.take(part).flat()) for part in parts])
