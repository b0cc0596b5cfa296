"""A sum of terms as a Flax module."""

from collections.abc import Iterable
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from jax import Array

from ..rows.arrays import PyTree
from ..rows.features import Features
from .terms import Term, total_of


class Sum(nn.Module):
    terms: tuple[tuple[str, str], ...]  # each one's kind and block

    def __call__(self, inputs: Array) -> Array:
        values: Any = jax.numpy.asarray(inputs, np.float32).reshape(len(inputs), -1)
        with jax.default_matmul_precision("highest"):
            return total_of(self.terms, self.variables["params"], Features(values))


def summed(terms: Iterable[tuple[float, Term]], bias: np.ndarray) -> tuple[Sum, PyTree]:
    """The module and variables of a weighted sum. Terms with one basis share it."""
    merged: dict[tuple[str, str, int], Term] = {}
    for share, term in terms:
        key = term.kind, term.block, id(term.basis)
        weights = share * term.weights + (merged[key].weights if key in merged else 0)
        merged[key] = term._replace(weights=weights)
        bias = bias + share * term.bias
    params = {
        f"term{index}": {**term.basis, "weights": term.weights} for index, term in enumerate(merged.values())
    }
    stored = jax.tree.map(
        lambda leaf: np.array(leaf, np.float32) if hasattr(leaf, "dtype") else leaf, {**params, "bias": bias}
    )
    return Sum(tuple(key[:2] for key in merged)), {"params": stored}
