"""T(x) as a mixture of row-stochastic matrices (eq. 25); a class-level T is the mixture of one."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from .precision import exact
from .simplex import Label


class Transition(NamedTuple):
    """One example's T(x) = sum_l weights[l] bases[l], with T[i, j] = P(given = j | true = i).

    Map over `weights` alone: `column` and `push` then never build a matrix for each example.

    Attributes:
        bases: [R, K, K], each row-stochastic.
        weights: [R], summing to 1.
    """

    bases: Array
    weights: Array

    @exact
    def column(self, label: Label) -> Array:
        """T(x)[:, y]."""
        return self.weights @ self.bases[:, :, label]

    @exact
    def push(self, probs: Array) -> Array:
        """T(x)^T p, the distribution of the given label."""
        return jnp.outer(self.weights, probs).ravel() @ self.bases.reshape(-1, len(probs))

    @exact
    def matrix(self) -> Array:
        """T(x) in full."""
        return jnp.tensordot(self.weights, self.bases, 1)
