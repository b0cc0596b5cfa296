"""Inputs that are not one array: a tree of arrays, or a source that reads one example at a time."""

import hashlib
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from ..errors import InputError
from .arrays import PyTree, check_inputs, digest

_LABEL_KEYS = ("label", "labels")
_ROWS_TO_DESCRIBE = 16


class Tree:
    """Arrays with a row an example, in a dict or a tuple. It has no one shape."""

    def __init__(self, arrays: PyTree) -> None:
        def checked(leaf: Any) -> np.ndarray:
            leaf = np.asarray(leaf)
            return leaf if leaf.dtype == bool else check_inputs(leaf[:, None], keep_integers=True)[:, 0]

        self.arrays = jax.tree.map(checked, arrays, is_leaf=lambda node: isinstance(node, list))
        if len(lengths := {len(leaf) for leaf in jax.tree.leaves(self.arrays)}) != 1:
            raise InputError(
                f"the inputs' arrays must all have a row an example, but have {sorted(lengths)} rows"
            )
        self.shape = (*lengths,)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> PyTree:
        return jax.tree.map(lambda leaf: leaf[rows], self.arrays)

    def description(self) -> str:
        return digest(*jax.tree.leaves(self.arrays))


def split_example(example: Any) -> tuple[PyTree, Any]:
    """A pair, or a dict with a label. One other entry is the input, and several stay a dict."""
    if isinstance(example, tuple | list) and len(example) == 2:
        return example[0], example[1]
    if isinstance(example, Mapping) and (
        name := next((each for each in _LABEL_KEYS if each in example), None)
    ):
        rest = {key: value for key, value in example.items() if key != name}
        return next(iter(rest.values())) if len(rest) == 1 else rest, example[name]
    raise InputError(
        'with no labels given, each element must be a pair (input, label), or a dict with a "label"'
    )


class Examples:
    """A Grain MapDataset, or anything else that gives example number i.

    Its rows are read as they are needed.
    """

    streams_from_disk = True

    def __init__(self, source: Any, holds_labels: bool) -> None:
        if len(source) > 2**40:
            raise InputError(
                "this data set repeats for ever; give it without .repeat(), as train makes the epochs"
            )
        self.source = source
        self.holds_labels = holds_labels
        first = self[np.zeros(1, int)]
        self.shape = (len(source), *getattr(first, "shape", (1,))[1:])

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, rows: Any) -> PyTree:
        examples = [self.source[int(row)] for row in rows]
        inputs = [split_example(each)[0] for each in examples] if self.holds_labels else examples
        return jax.tree.map(
            lambda *leaves: np.stack(leaves), *inputs, is_leaf=lambda node: isinstance(node, list)
        )

    def labels(self) -> np.ndarray:
        labels = np.array([split_example(self.source[row])[1] for row in range(len(self))])
        if labels.ndim > 1 and labels.shape[1:] == self.shape[1:2] and len(self.shape) > 2:
            raise InputError(
                "this data set is already in batches; give it without .batch(), or as an iterator"
            )
        return labels

    def description(self) -> str:
        some = self[np.linspace(0, len(self) - 1, _ROWS_TO_DESCRIBE).astype(int)]
        return hashlib.sha256(b"".join(leaf.tobytes() for leaf in jax.tree.leaves(some))).hexdigest()


def as_source(inputs: Any, keep_integers: bool, is_tree: bool | None = None) -> Any:
    """An array, or an object with a length and a shape that an array of row numbers indexes."""
    if isinstance(inputs, Tree | Examples):
        return inputs
    if isinstance(inputs, Mapping) or (is_tree and isinstance(inputs, tuple)):
        return Tree(dict(inputs) if isinstance(inputs, Mapping) else inputs)
    if hasattr(inputs, "__getitem__") and not (
        hasattr(inputs, "shape") or isinstance(inputs, list | tuple | str)
    ):
        return Examples(inputs, holds_labels=False)
    return check_inputs(inputs, keep_integers)
