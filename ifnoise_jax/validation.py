"""Checks on the host. On a device a bad label would be clamped or wrapped without a word."""

import hashlib
from typing import Any

import jax
import numpy as np
from jax import Array

from .errors import InputError
from .protocol import Labels

BLANK = -1
MAX_CLASSES = 5000
MAX_VALUES = 200_000_000  # rows x features of own data, which is held in memory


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


def check_inputs(inputs: Any) -> Any:
    """Arrays as uint8 or finite float32. A source that reads its rows on demand passes through."""
    if isinstance(inputs, np.memmap) or hasattr(inputs, "streams_from_disk"):
        return inputs
    array = np.asarray(inputs)
    if array.dtype.kind not in "biuf" or array.ndim < 2 or array.size == 0:
        raise InputError(
            f"inputs must be numbers of shape (rows, features...), not {array.dtype} of shape {array.shape}"
        )
    if array.dtype != np.uint8:
        array = array.astype(np.float32, copy=False)
        finite = np.isfinite(array).reshape(len(array), -1).all(1)
        if not finite.all():
            raise InputError(f"input row {finite.argmin()} holds NaN or infinity; fill it in or drop the row")
    return array


def check_labels(labels: Any, num_rows: int, num_classes: int | None = None) -> tuple[np.ndarray, int]:
    """Class indices [N] or [N, annotators] as an int32 [N, annotators], and the number of classes.

    With one label a row, a missing label is a masked entry of a NumPy masked array, so that a stray -1
    is refused. With several, -1 is missing too, as is usual for crowd labels.
    """
    missing = np.ma.getmaskarray(labels) if np.ma.isMaskedArray(labels) else None
    array = np.asarray(labels)
    if array.ndim not in (1, 2) or len(array) != num_rows:
        found = len(array) if array.ndim in (1, 2) else f"shape {array.shape} of"
        raise InputError(f"there are {num_rows} input rows but {found} labels; give one label a row")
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


def label_distributions(votes: np.ndarray) -> Labels:
    """[N, annotators] with -1 for missing, as each row's distinct labels and their shares."""
    ordered = np.sort(votes, axis=1)
    present = ordered != BLANK
    is_new = present & (np.diff(ordered, axis=1, prepend=BLANK) != 0)
    slot = np.cumsum(is_new, axis=1) - 1
    shape = (len(votes), max(1, slot.max() + 1))
    classes: Any = np.zeros(shape, np.int32)
    counts: Any = np.zeros(shape, np.float32)
    where = np.nonzero(present)[0], slot[present]
    classes[where] = ordered[present]
    np.add.at(counts, where, 1)
    return Labels(classes, counts / np.maximum(counts.sum(1, keepdims=True), 1))


def commonest(votes: np.ndarray) -> np.ndarray:
    """Each row's commonest label, the first given among equals; -1 where it has none."""
    backing = np.stack([(votes == column[:, None]).sum(1) * (column != BLANK) for column in votes.T], 1)
    return votes[np.arange(len(votes)), backing.argmax(1)]


def as_key(key: Array | int) -> Array:
    """A typed PRNG key from one of either kind, or from a seed."""
    if isinstance(key, int | np.integer):
        if not 0 <= key < 2**32:
            raise InputError(f"the seed must be from 0 to {2**32 - 1}, not {key}")
        return jax.random.key(np.uint32(key))
    if (
        isinstance(key, jax.Array)
        and key.shape == ()
        and jax.dtypes.issubdtype(key.dtype, jax.dtypes.prng_key)
    ):
        return key
    if getattr(key, "shape", None) == (2,) and key.dtype == np.uint32:
        return jax.random.wrap_key_data(key)
    raise InputError("the first argument must be a PRNG key, such as jax.random.key(0), or a seed")


def digest(*arrays: Any) -> str:
    """A fingerprint, by which a resumed run knows its data. A streamed source is known by its description."""
    summary = hashlib.sha256()
    for array in arrays:
        streamed = hasattr(array, "streams_from_disk")
        summary.update(str(array.shape).encode())
        summary.update(array.description().encode() if streamed else np.ascontiguousarray(array).data)
    return summary.hexdigest()[:16]
