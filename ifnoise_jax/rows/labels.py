"""Given labels, and their checks. On a device a bad label would be clamped or wrapped without a word."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..errors import InputError

if TYPE_CHECKING:  # reading a table needs no JAX, which is slow to import
    from jax import Array

BLANK = -1
MAX_CLASSES = 5000
_CELLS_AS_COLUMNS = 25_000_000


class Labels(NamedTuple):
    """Each row's distribution over its given labels, stored sparsely.

    A row's shares sum to 1, or to 0 for padding and blanks. Several annotators fill several slots.

    Attributes:
        classes: [B, A], class indices.
        shares: [B, A], each one's share of its row.
    """

    classes: Any
    shares: Any

    @property
    def weight(self) -> Array:
        """[B]: what each row counts for."""
        return self.shares.sum(-1)

    def take(self, rows: Any) -> Labels:
        """Those of some rows."""
        return Labels(self.classes[rows], self.shares[rows])

    def scaled(self, weights: Any) -> Labels:
        """With each row's shares multiplied by its weight [B]."""
        return self._replace(shares=self.shares * weights[..., None])

    def decided(self) -> Labels:
        """Each row's likeliest label alone, with its lead over the next as its share. [B, 1]."""
        import jax.numpy as jnp

        first = self.shares.argmax(-1, keepdims=True)
        others = jnp.where(jnp.arange(self.shares.shape[-1]) == first, 0, self.shares)
        lead = self.shares.max(-1, keepdims=True) - others.max(-1, keepdims=True)
        return Labels(jnp.take_along_axis(self.classes, first, -1), lead)

    def dense(self, num_classes: int) -> Array:
        """[B, K]: the distributions in full."""
        import jax

        return (jax.nn.one_hot(self.classes, num_classes) * self.shares[..., None]).sum(-2)

    def map(self, function: Callable[..., Array], logits: Array, *per_row: Any) -> Array:
        """[B, A]: `function(logits, label, *row)` of every label of every row."""
        import jax

        per_label = jax.vmap(function, (None, 0, *[None] * len(per_row)))
        return jax.vmap(per_label)(logits, self.classes, *per_row)

    def mean(self, function: Callable[..., Array], logits: Array, *per_row: Any) -> Array:
        """The weighted mean of `map`: how a one-example loss becomes the batch's."""
        return self.average(self.map(function, logits, *per_row))

    def average(self, values: Array) -> Array:
        """The mean of `values` [B, A], each weighted by its label's share."""
        import jax.numpy as jnp

        from ..core.devices import batch_sum

        total, weight = batch_sum((jnp.sum(self.shares * values), self.shares.sum()))
        return total / jnp.maximum(weight, 1e-12)


class SideEvidence(NamedTuple):
    """What else is known of some rows' `Labels`. None where nothing of that kind is."""

    truth: Any = None  # [B]: the true class, or -1
    annotators: Any = None  # [B, A]: who gave each label
    soft: Any = None  # [B], of any value: the shares are one soft label, and no count of votes

    def take(self, rows: Any) -> SideEvidence:
        return SideEvidence._make(None if each is None else each[rows] for each in self)


class Votes(NamedTuple):
    """Every label that was given, with its row and its annotator. Its size follows the votes alone."""

    row: np.ndarray  # [V]
    annotator: np.ndarray  # [V]
    label: np.ndarray  # [V]
    num_rows: int
    num_annotators: int = 1

    @classmethod
    def from_columns(cls, columns: np.ndarray) -> Votes:
        """From [N, annotators], with -1 where there is no label."""
        row, annotator = np.nonzero(columns != BLANK)
        return cls(row, annotator, columns[row, annotator], *columns.shape)

    def identity(self) -> tuple[np.ndarray, ...]:
        """The arrays by whose digest a resumed run knows its labels. Format 1 knew them as columns."""
        if self.num_rows * self.num_annotators > _CELLS_AS_COLUMNS:
            return self.row, self.annotator, self.label
        columns = np.full((self.num_rows, self.num_annotators), BLANK, np.int32)
        columns[self.row, self.annotator] = self.label
        return (columns,)

    def where(self, kept: np.ndarray) -> Votes:
        """Some of the votes, on the same rows."""
        return self._replace(row=self.row[kept], annotator=self.annotator[kept], label=self.label[kept])

    def take(self, rows: np.ndarray) -> Votes:
        """The votes of some distinct rows, which are numbered anew."""
        place = np.full(self.num_rows, -1)
        place[rows] = np.arange(len(rows))
        kept = self.where(place[self.row] >= 0)
        return kept._replace(row=place[kept.row], num_rows=len(rows))

    def by_rules(self) -> np.ndarray:
        """[V]: whether the vote's annotator gives one label only, as a labelling rule does."""
        pairs = np.unique(self.annotator.astype(np.int64) * MAX_CLASSES + self.label)
        return np.bincount(pairs // MAX_CLASSES)[self.annotator] == 1

    def counts(self, weights: np.ndarray | None = None) -> Labels:
        """Each row's distinct labels, with the number of votes for each in place of its share."""
        size = int(self.label.max(initial=0)) + 1
        pairs, pair = np.unique(self.row.astype(np.int64) * size + self.label, return_inverse=True)
        row, label = np.divmod(pairs, size)
        slot = np.arange(len(row)) - np.searchsorted(row, row)
        shape = (self.num_rows, slot.max(initial=0) + 1)
        classes: Any = np.zeros(shape, np.int32)
        counts: Any = np.zeros(shape, np.float32)
        classes[row, slot] = label
        counts[row, slot] = np.bincount(pair, weights)
        return Labels(classes, counts)

    def distributions(self) -> Labels:
        """What a method trains on: each row's labels and their shares."""
        classes, counts = self.counts()
        return Labels(classes, counts / np.maximum(counts.sum(1, keepdims=True), 1))

    def commonest(self) -> np.ndarray:
        """Each row's commonest label, or -1. A tie is drawn by the row's number, and favours no class."""
        classes, counts = map(np.asarray, self.counts())
        lots = np.random.default_rng(0).random(counts.shape) / 2
        winner = classes[np.arange(self.num_rows), (counts + lots).argmax(1)]
        return np.where(counts.any(1), winner, BLANK)


def check_transition(matrix: Any, num_classes: int) -> np.ndarray:
    """A user's T as a float32 array, if it is K x K and row-stochastic."""
    try:
        matrix = np.asarray(matrix, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"the transition matrix must hold only numbers: {error}") from None
    if matrix.shape != (num_classes, num_classes):
        raise InputError(f"the transition matrix must be {num_classes} x {num_classes}, not {matrix.shape}")
    if not (np.isfinite(matrix).all() and matrix.min() >= 0):
        raise InputError("the transition matrix has a negative or missing entry; each must be a probability")
    sums = matrix.sum(1)
    worst = int(np.abs(sums - 1).argmax())
    if abs(sums[worst] - 1) > 1e-3:
        hint = "; its columns do, so transpose it" if np.allclose(matrix.sum(0), 1, atol=1e-3) else ""
        raise InputError(
            f"row {worst} of the transition matrix sums to {sums[worst]:.4g}, "
            f"but each row (a true class) must sum to 1{hint}"
        )
    return (matrix / sums[:, None]).astype(np.float32)


def is_one_hot(array: np.ndarray) -> bool:
    """Whether [N, K] marks one class in every row. Annotators would not disagree so regularly."""
    return (
        array.ndim == 2
        and array.shape[1] > 1
        and bool(np.isin(array, (0, 1)).all() and (array.sum(1) == 1).all())
    )


def check_labels(labels: Any, num_rows: int, num_classes: int | None = None) -> tuple[np.ndarray, int]:
    """Class indices [N] or [N, annotators] as an int32 [N, annotators], and the number of classes.

    With one label a row, a missing label is a masked entry of a NumPy masked array, so that a stray -1
    is refused. With several, -1 is missing too, as is usual for crowd labels. One-hot rows are read as such.
    """
    missing = np.ma.getmaskarray(labels) if np.ma.isMaskedArray(labels) else None
    array = np.asarray(labels)
    if array.ndim not in (1, 2) or len(array) != num_rows:
        found = len(array) if array.ndim in (1, 2) else f"shape {array.shape} of"
        raise InputError(f"there are {num_rows} input rows but {found} labels; give one label a row")
    if missing is None and array.dtype.kind in "biuf" and is_one_hot(array):
        array, num_classes = array.argmax(1), num_classes or array.shape[1]
    if missing is None:
        missing = (array == BLANK) & (array.ndim == 2)
    given = array[~missing]
    if array.dtype.kind not in "biuf" or not np.isfinite(given).all() or (given % 1 != 0).any():
        raise InputError("labels must be whole class indices from 0; NoiseRobustClassifier takes class names")
    if given.size == 0:
        raise InputError("every label is missing")
    num_classes = int(given.max()) + 1 if num_classes is None else num_classes
    outside = ~missing & ((array < 0) | (array >= num_classes))
    if outside.any():
        row = int(np.argwhere(outside)[0, 0])
        raise InputError(
            f"label {array[outside][0]} in row {row} is out of range; labels run from 0 to {num_classes - 1}"
        )
    if not 2 <= num_classes <= MAX_CLASSES:
        raise InputError(f"there must be 2 to {MAX_CLASSES} classes, not {num_classes}")
    return np.where(missing, BLANK, array.astype(np.float64)).astype(np.int32).reshape(
        num_rows, -1
    ), num_classes
