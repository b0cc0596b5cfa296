"""A verdict on each label, made where its logits lie. A host sees a few numbers of each of its own rows."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..core import CompactMatrix
from ..core.compact import Matrix
from ..core.precision import exact
from ..core.wide_rows import logits_at, top_classes
from ..errors import InputError
from ..rows.arrays import as_key
from .plan import host_generator

_DOUBT = 0.01  # the share of labels taken to be drawn at random, so that T = I does not clear them all
_LIKELIEST = 5


class OwnVerdicts(NamedTuple):
    row: np.ndarray
    given: np.ndarray
    suggested: np.ndarray
    error_probability: np.ndarray
    classes: np.ndarray  # [rows, 1 + S]: the label, and the network's likeliest classes
    probabilities: np.ndarray  # the network's, of those


def doubted(columns: Array) -> Array:
    """T[:, y], as [..., K]."""
    return (1 - _DOUBT) * columns + _DOUBT / columns.shape[-1]


@jax.jit
@exact
def _judged(matrix: Matrix, rows: Array, logits: Array, labels: Array) -> Array:
    """One array of integers, so that a row's numbers all lie on one device."""
    label = labels.clip(0)
    columns = jax.vmap(matrix.column)(label) if isinstance(matrix, CompactMatrix) else matrix.T[label]
    posterior = jax.nn.softmax(logits + jnp.log(doubted(columns)))
    error = jnp.sum(posterior * (jnp.arange(logits.shape[1]) != label[:, None]), 1)
    classes = jnp.column_stack([label, top_classes(logits, _LIKELIEST)])
    floats = jnp.column_stack([error, logits_at(jax.nn.softmax(logits), classes)]).astype(jnp.float32)
    integers = jnp.column_stack([rows, labels, posterior.argmax(1), classes]).astype(jnp.int32)
    return jnp.column_stack([integers, jax.lax.bitcast_convert_type(floats, jnp.int32)])


def own_verdicts(matrix: Matrix, rows: Any, logits: Any, labels: Any) -> OwnVerdicts:
    """Of this host's rows of a batch. A negative row number or label marks padding."""
    packed = _judged(matrix, rows, logits, labels)
    own = np.full(packed.shape, -1, np.int32)
    for shard in packed.addressable_shards:
        if shard.replica_id == 0:
            own[shard.index] = shard.data
    own = own[(own[:, :2] >= 0).all(1)]
    width = (own.shape[1] - 4) // 2
    floats = own[:, 3 + width :].view(np.float32)
    return OwnVerdicts(own[:, 0], own[:, 1], own[:, 2], floats[:, 0], own[:, 3 : 3 + width], floats[:, 1:])


def rows_to_check(key: Array | int, error_probability: Any, count: int) -> np.ndarray:
    """Rows whose true labels are worth getting: a fair sample, spread evenly from the best to the worst.

    Every row has the same chance, so the share that turns out wrong estimates the share in all rows. The
    worst rows alone would teach that most labels are wrong.

    Args:
        key: a PRNG key or a seed.
        error_probability: [N], from `Correction.judge`.
        count: how many rows.

    Returns:
        [count] row numbers.
    """
    doubts = np.asarray(error_probability)
    if doubts.ndim != 1 or not 0 < count <= len(doubts):
        raise InputError(f"give one error probability a row, and a count from 1 to {doubts.size}")
    generator = host_generator(as_key(key))
    order = np.lexsort((generator.random(len(doubts)), doubts))
    places = (np.arange(count) + generator.random()) * len(doubts) / count
    return generator.permutation(order[places.astype(int)])
