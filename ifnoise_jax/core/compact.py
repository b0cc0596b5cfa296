"""A table of class against class whose size grows with K, for heads too large to hold K x K numbers."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from .counting import add_confusions
from .devices import all_rows, batch_size, batch_sum
from .precision import exact
from .simplex import Label, Scalar

RIVALS = 8
_SMALL = 4096  # entries


class CompactMatrix(NamedTuple):
    """A K x K matrix as its diagonal, a few likeliest confusions a row, and one value for the rest of a row.

    Attributes:
        kept: [K], the diagonal.
        spread: [K], the value of each entry off the diagonal, before `extra`.
        rivals: [K, M], the columns that get more. An unused place holds the row's own class.
        extra: [K, M], how much more each of them gets.

    >>> rivals, extra = jnp.array([[1], [1], [2]]), jnp.array([[0.25], [0.0], [0.0]])
    >>> matrix = CompactMatrix(jnp.array([0.5, 1, 1]), jnp.array([0.125, 0, 0]), rivals, extra)
    >>> matrix.dense()[0].tolist()
    [0.5, 0.375, 0.125]
    """

    kept: Array
    spread: Array
    rivals: Array
    extra: Array

    @exact
    def entries(self, rows: Label, columns: Label) -> Array:
        """matrix[rows, columns], for indices that broadcast."""
        is_listed = self.rivals[rows] == jnp.asarray(columns)[..., None]
        return jnp.where(
            rows == columns, self.kept[rows], self.spread[rows] + (self.extra[rows] * is_listed).sum(-1)
        )

    @exact
    def column(self, label: Label) -> Array:
        """matrix[:, label]."""
        return self.entries(jnp.arange(len(self.kept)), label)

    @exact
    def dense(self) -> Array:
        """[K, K], the matrix in full."""
        classes = jnp.arange(len(self.kept))
        return self.entries(classes[:, None], classes)

    def diagonal(self) -> Array:
        """[K], as of an array."""
        return self.kept

    @exact
    def sum(self, axis: int) -> Array:
        """[K], as of an array."""
        if axis in (1, -1):
            return self.kept + (len(self.kept) - 1) * self.spread + self.extra.sum(1)
        return jnp.asarray(self.kept + (self.spread.sum() - self.spread)).at[self.rivals].add(self.extra)


Matrix = Array | CompactMatrix


def empty_matrix(num_classes: int, compact: bool) -> Matrix:
    if not compact:
        return jnp.zeros((num_classes, num_classes))
    own = jnp.tile(jnp.arange(num_classes, dtype=jnp.int32)[:, None], min(RIVALS, num_classes - 1))
    return CompactMatrix(jnp.zeros(num_classes), jnp.zeros(num_classes), own, jnp.zeros(own.shape))


def compacted(matrix: Array) -> CompactMatrix:
    """With each row's sum, its diagonal and its largest other entries as they are."""
    size = len(matrix)
    others = matrix * (1 - jnp.eye(size))
    largest, rivals = jax.lax.top_k(others - jnp.eye(size), min(RIVALS, size - 1))
    spread = (others.sum(1) - largest.sum(1)) / max(size - 1 - RIVALS, 1)
    return CompactMatrix(matrix.diagonal(), spread, rivals, jax.nn.relu(largest - spread[:, None]))


def as_dense(matrix: Matrix) -> Array:
    return matrix.dense() if isinstance(matrix, CompactMatrix) else matrix


def scale_rows(matrix: Matrix, factors: Scalar, plus_diagonal: Scalar = 0.0) -> Matrix:
    """diag(factors) matrix + diag(plus_diagonal). Each is a number or [K]."""
    by_row = jnp.asarray(factors)[..., None]
    if not isinstance(matrix, CompactMatrix):
        return by_row * matrix + jnp.eye(len(matrix)) * plus_diagonal
    kept, spread, rivals, extra = matrix
    return CompactMatrix(factors * kept + plus_diagonal, factors * spread, rivals, by_row * extra)


def square_roots(matrix: Matrix) -> Matrix:
    if not isinstance(matrix, CompactMatrix):
        return jnp.sqrt(matrix)
    kept, spread, rivals, extra = matrix
    more = jnp.sqrt(spread[:, None] + extra) - jnp.sqrt(spread[:, None])
    return CompactMatrix(jnp.sqrt(kept), jnp.sqrt(spread), rivals, more)


def _with_newcomers(counts: CompactMatrix, rows: Array, columns: Array, weights: Array) -> CompactMatrix:
    """Each row's first unlisted column takes the place of its weakest rival, if that has faded below it."""
    kept, spread, rivals, extra = counts
    size = len(kept)
    places = jnp.arange(len(rows))
    weakest = extra[rows].argmin(1)
    lost = extra[rows, weakest]
    is_new = (rows != columns) & (rivals[rows] != columns[:, None]).all(1) & (weights > lost)
    first = jnp.full(size, len(rows)).at[rows].min(jnp.where(is_new, places, len(rows)))
    changed = jnp.where(first[rows] == places, rows, size)  # past the end: dropped
    return CompactMatrix(
        kept,
        spread.at[changed].add(lost / (size - 1), mode="drop"),
        rivals.at[changed, weakest].set(columns.astype(rivals.dtype), mode="drop"),
        extra.at[changed, weakest].set(0, mode="drop"),
    )


def add_counts(counts: Matrix, rows: Array, columns: Array, weights: Array, decay: Scalar) -> Matrix:
    """decay x counts, plus `weights` at [rows, columns]. Compact counts keep each row's sum exactly."""
    rows, columns, weights = (each.ravel() for each in jnp.broadcast_arrays(rows, columns, weights))
    if not isinstance(counts, CompactMatrix) and counts.size <= max(batch_size(len(rows)), _SMALL):
        return decay * counts + batch_sum(add_confusions(jnp.zeros_like(counts), rows, columns, weights))
    rows, columns, weights = all_rows((rows, columns, weights))  # fewer numbers than the table
    if not isinstance(counts, CompactMatrix):
        return add_confusions(decay * counts, rows, columns, weights)
    faded = counts._replace(
        kept=decay * counts.kept, spread=decay * counts.spread, extra=decay * counts.extra
    )
    kept, spread, rivals, extra = _with_newcomers(faded, rows, columns, weights)
    flipped = weights * (rows != columns)
    is_listed = rivals[rows] == columns[:, None]
    return CompactMatrix(
        kept.at[rows].add(weights - flipped),
        spread.at[rows].add(flipped * ~is_listed.any(1) / (len(kept) - 1)),
        rivals,
        extra.at[rows].add(flipped[:, None] * is_listed),
    )


def as_shares(counts: Matrix) -> Matrix:
    """Each row over its sum. An empty one keeps its own class."""
    is_empty = counts.sum(1) < 1e-18
    return scale_rows(counts, 1 / jnp.where(is_empty, jnp.inf, counts.sum(1)), is_empty)
