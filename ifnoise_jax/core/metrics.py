"""How far an estimated matrix is from the truth."""

import chex
import jax
from jax import Array

from .precision import exact
from .simplex import Label
from .total_variation import total_variation


@exact
def average_total_variation(estimate: Array, truth: Array) -> Array:
    """mean_i d_TV(estimate[i], truth[i]): the TV paper's error of a matrix.

    Args:
        estimate: [K, K].
        truth: [K, K].

    Returns:
        [], from 0 to 1.
    """
    chex.assert_equal_shape([estimate, truth])
    return jax.vmap(total_variation)(estimate, truth).mean()


@exact
def estimation_error(matrix: Array, true_label: Label, label: Label) -> Array:
    """1 - W[y*, y], for one example (IF paper, section 4.2).

    Args:
        matrix: [K, K], W.
        true_label: y*, the true class.
        label: y, the given label.

    Returns:
        [], from 0 to 1.
    """
    chex.assert_rank(matrix, 2)
    return 1 - matrix[true_label, label]
