"""`KIND:RATE`: corrupting a data set's labels, and keeping the truth for scoring."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from .. import core
from ..core.simplex import sample_class
from ..errors import InputError, require_known
from ..rows.arrays import as_key, check_inputs
from ..rows.labels import check_labels
from .dataset import Dataset
from .human_labels import human_labels

_MATRICES = {
    "symm": core.symmetric_matrix,
    "pair": core.pair_matrix,
    "pair2": core.double_pair_matrix,
    "trid": core.tridiagonal_matrix,
}
_SLIDES_RATES = {"symm": 0.5, "pair": 0.4, "pair2": 0.44, "trid": 0.42, "rand": 0.5}
_INSTANCE_KINDS = ("idn", "idn-shared")
_ROWS_A_CHUNK = 1024


class NoisyLabels(NamedTuple):
    """`labels` are for training. The rest is the truth, for scoring alone.

    Attributes:
        labels: [N], as corrupted.
        true_labels: [N].
        matrix: [K, K], the generating T; for idn, the true rows averaged by class.
        rows: [N, K]; for idn, row y* of each example's T(x).
    """

    labels: np.ndarray
    true_labels: np.ndarray
    matrix: np.ndarray
    rows: np.ndarray | None = None

    @property
    def flipped_share(self) -> float:
        """The share of the labels that really changed."""
        return float(np.mean(self.labels != self.true_labels))


def parse_noise(noise: str) -> tuple[str, Any]:
    """The kind and its rate; for `human` and `file`, the kind and the text after the colon."""
    kind, colon, argument = noise.partition(":")
    kind = kind.strip().lower()
    require_known("noise", kind, ("none", *_INSTANCE_KINDS, *_SLIDES_RATES, "human", "file"))
    if kind in ("human", "file"):
        if not argument:
            raise InputError("name the labels after a colon, as in human:worst or file:labels.csv")
        return kind, argument
    if kind == "none":
        return kind, 0.0
    if not colon and kind in _SLIDES_RATES:
        return kind, _SLIDES_RATES[kind]
    try:
        rate = float(argument)
    except ValueError:
        rate = math.nan
    highest = 0.5 if kind == "trid" else 1
    if not 0 <= rate <= highest:
        raise InputError(
            f"the rate of {kind} noise must be from 0 to {highest}, as in {kind}:0.4, not {argument!r}"
        )
    return kind, rate


def _class_conditional(key: Array, kind: str, rate: float, num_classes: int) -> np.ndarray:
    matrix = (
        core.random_matrix(key, num_classes, rate) if kind == "rand" else _MATRICES[kind](num_classes, rate)
    )
    if not np.isfinite(matrix).all():
        raise InputError(f"{kind} noise cannot reach a rate of {rate} with {num_classes} classes; lower it")
    return np.maximum(np.asarray(matrix), 0)


def _instance_rows(
    key: Array, inputs: Any, labels: np.ndarray, num_classes: int, rate: float, shared: bool
) -> np.ndarray:
    rates_key, projection_key = jax.random.split(key)
    scores = np.empty((len(labels), num_classes), np.float32)
    for label in np.unique(labels):
        class_key = jax.random.fold_in(projection_key, 0 if shared else label)
        projection = np.asarray(jax.random.normal(class_key, (math.prod(inputs.shape[1:]), num_classes)))
        members = np.flatnonzero(labels == label)
        for rows in np.split(members, range(_ROWS_A_CHUNK, len(members), _ROWS_A_CHUNK)):
            scores[rows] = inputs[rows].reshape(len(rows), -1).astype(np.float32) @ projection
    rates = core.instance_flip_rates(rates_key, len(labels), rate)
    return np.asarray(jax.jit(jax.vmap(core.instance_noise_row))(scores, labels, rates))


def add_noise(
    key: Array | int, inputs: Any, labels: Any, noise: str, num_classes: int | None = None, cycle: Any = None
) -> NoisyLabels:
    """Corrupts labels on purpose, and keeps the truth for scoring.

    Args:
        key: a PRNG key or a seed.
        inputs: [N, ...]. `idn` projects them as they are, and the papers' are raw pixels.
        labels: [N] true class indices.
        noise: a kind and a rate, such as "pair:0.4".
        num_classes: K; by default one more than the largest label.
        cycle: the order in which a class-conditional kind passes through the classes.

    Returns:
        The noisy labels, the true ones and the matrix.
    """
    kind, rate = parse_noise(noise)
    if kind in ("human", "file"):
        raise InputError(
            f"{kind} labels are read, not drawn; add_noise takes a synthetic kind such as symm:0.2"
        )
    inputs = check_inputs(inputs)
    votes, num_classes = check_labels(labels, len(inputs), num_classes)
    if votes.shape[1] > 1 or votes.min() < 0:
        raise InputError("add_noise needs exactly one true label for each row")
    truth = votes[:, 0]
    if kind == "none":
        return NoisyLabels(truth, truth, np.eye(num_classes, dtype=np.float32))
    matrix_key, draw_key = jax.random.split(as_key(key))
    if kind in _INSTANCE_KINDS:
        rows = _instance_rows(matrix_key, inputs, truth, num_classes, rate, kind == "idn-shared")
        matrix = np.asarray(jax.jit(core.counted_transition)(truth, rows))
        return NoisyLabels(np.asarray(jax.jit(sample_class)(draw_key, rows)), truth, matrix, rows)
    place = np.argsort(range(num_classes) if cycle is None else cycle)
    matrix = _class_conditional(matrix_key, kind, rate, num_classes)[np.ix_(place, place)]
    return NoisyLabels(np.asarray(jax.jit(sample_class)(draw_key, matrix[truth])), truth, matrix)


def noisy_labels_of(
    key: Array,
    dataset: Dataset,
    noise: str,
    data_dir: Path | None,
    read_labels: Callable[[Path, Sequence[str], int], np.ndarray],
) -> NoisyLabels:
    """The training labels of a named set under any kind of `noise`, drawn or read.

    `read_labels` reads a user's file, given the class names and the number of rows.
    """
    kind, argument = parse_noise(noise)
    truth = dataset.train_labels
    if kind == "human":
        labels = human_labels(dataset, argument.lower(), data_dir)
    elif kind == "file":
        labels = read_labels(Path(argument), dataset.class_names, len(truth))
    elif dataset.clean or kind == "none":
        return add_noise(key, dataset.train_inputs, truth, noise, dataset.num_classes, dataset.cycle)
    else:
        raise InputError(
            f"{dataset.name}'s labels are already noisy and their truth is unknown; leave out --noise"
        )
    one_hot = jax.nn.one_hot(labels, dataset.num_classes)
    return NoisyLabels(labels, truth, np.asarray(core.counted_transition(jax.numpy.asarray(truth), one_hot)))
