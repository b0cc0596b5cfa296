"""How far an estimated matrix is from the truth."""

import chex
import jax
from jax import Array

from .simplex import Label
from .total_variation import total_variation


def average_total_variation(estimate: Array, truth: Array) -> Array:
    """The slides' matrix error: d_TV between matching rows, averaged. [K, K] each -> []."""
    chex.assert_equal_shape([estimate, truth])
    return jax.vmap(total_variation)(estimate, truth).mean()


def estimation_error(matrix: Array, true_label: Label, label: Label) -> Array:
    """Section 4.2 of the IF paper: 1 - W[y*, y] for one example. [K, K], [], [] -> []."""
    chex.assert_rank(matrix, 2)
    return 1 - matrix[true_label, label]
