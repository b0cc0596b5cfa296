"""The model that `auto` fits: a sum of terms, each of them linear in some function of the features.

The functions serve NumPy and JAX alike, so predicting need not wait for a compiler.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import numpy as np
from jax import Array

from ..runtime.arrays import PyTree
from ..runtime.features import DENSE, Features

SUM = "sum"

Basis = Mapping[str, Any]


def scaled(basis: Basis, values: Any) -> Any:
    return (values - basis["mean"]) / basis["deviation"]


def similarities(basis: Basis, values: Any) -> Any:
    """A Gaussian kernel between each row and each landmark."""
    rows, landmarks, xp = scaled(basis, values), basis["landmarks"], values.__array_namespace__()
    distances = (rows**2).sum(1, keepdims=True) - 2 * (rows @ landmarks.T) + (landmarks**2).sum(1)
    return xp.exp(-basis["sharpness"] * xp.maximum(distances, 0))


def hidden_layer(basis: Basis, values: Any) -> Any:
    return (scaled(basis, values) @ basis["kernel"] + basis["bias"]).clip(0)


BASES: dict[str, Callable[[Basis, Any], Any]] = {
    "plain": lambda basis, values: values,
    "scaled": scaled,
    "similarities": similarities,
    "hidden": hidden_layer,
    "outside": lambda basis, values: basis["predict"](values),  # another kind of model; only pickle stores it
}


class Term(NamedTuple):
    """Its logits are BASES[kind](basis, one block of the features) @ weights + bias."""

    kind: str
    basis: Basis
    weights: np.ndarray
    bias: np.ndarray
    block: str = DENSE


class Sum(nn.Module):
    terms: tuple[tuple[str, str], ...]  # each one's kind and block

    @nn.nowrap
    def logits(self, params: PyTree, features: Features) -> Any:
        total = params["bias"]
        for index, (kind, block) in enumerate(self.terms):
            own = params[f"term{index}"]
            total = total + BASES[kind](own, features.block(block)) @ own["weights"]
        return total

    def __call__(self, inputs: Array) -> Array:
        values: Any = jax.numpy.asarray(inputs, np.float32).reshape(len(inputs), -1)
        with jax.default_matmul_precision("highest"):
            return self.logits(self.variables["params"], Features(values))


def summed(terms: Iterable[tuple[float, Term]], bias: np.ndarray) -> tuple[Sum, PyTree]:
    """The module and variables of a weighted sum. Terms with one basis share it."""
    merged: dict[tuple[str, str, int], Term] = {}
    for share, term in terms:
        key = term.kind, term.block, id(term.basis)
        weights = share * term.weights + (merged[key].weights if key in merged else 0)
        merged[key], bias = term._replace(weights=weights), bias + share * term.bias
    params = {
        f"term{index}": {**term.basis, "weights": term.weights} for index, term in enumerate(merged.values())
    }
    stored = jax.tree.map(
        lambda leaf: np.array(leaf, np.float32) if hasattr(leaf, "dtype") else leaf, {**params, "bias": bias}
    )
    return Sum(tuple(key[:2] for key in merged)), {"params": stored}
