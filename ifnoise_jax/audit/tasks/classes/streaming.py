"""One pass over predictions of any size, wherever they are, that keeps a shortlist of each row."""

import functools
import itertools
import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ....core.precision import exact
from ....errors import InputError
from ....label_models.shortlists import LIKELIEST, TopClasses, is_short, shortlist_of
from ....training.sharding import to_host

_VALUES_AT_ONCE = 2**19
_MOST_THREADS = 8
_ROUNDING = 0.02  # of a row's sum, in half precision or in a text file
_SHAPE = "probabilities must be numbers of shape (rows, classes), or blocks of such rows"


def _as_block(values: Any) -> Any:
    """Whatever has a shape and can be sliced is left where it is."""
    try:
        if hasattr(values, "to_numpy"):
            values = values.astype("float32").to_numpy() if hasattr(values, "iloc") else values.to_numpy()
        elif not hasattr(values, "shape") or _is_on_the_host(values):
            values = np.asarray(values)
    except (TypeError, ValueError) as error:
        raise InputError(f"{_SHAPE}: {error}") from None
    if len(values.shape) != 2 or not values.shape[1]:
        raise InputError(f"{_SHAPE}, not of shape {tuple(values.shape)}")
    return values


def _is_on_the_host(values: Any) -> bool:
    devices: Any = values.sharding.device_set if isinstance(values, jax.Array) else ()
    return [each.platform for each in devices] == ["cpu"]


def blocks_of(predictions: Any) -> tuple[Iterator[Any], int, list[Any]]:
    """The blocks, none of which is read yet, the number of classes, and their headings, if any."""
    is_one = hasattr(predictions, "shape") or not isinstance(predictions, Iterable)
    rest = iter([predictions] if is_one else predictions)
    first: Any = next(rest, [])
    headings = list(getattr(first, "columns", []))
    is_a_row = not is_one and len(getattr(first, "shape", None) or np.asarray(first, object).shape) == 1
    first = _as_block([first, *rest] if is_a_row else first)

    def in_that_order(block: Any) -> Any:
        own = list(getattr(block, "columns", headings))
        if headings and own != headings and set(own) != set(headings):
            raise InputError(f"a block of probabilities has the columns {own}, and the first has {headings}")
        return _as_block(block[headings] if headings and own != headings else block)

    return itertools.chain([first], map(in_that_order, rest)), first.shape[1], headings


def _probabilities(values: Any, are_logits: bool) -> tuple[Any, Any]:
    """With each row's sum, which is NaN where it holds what is no probability."""
    xp = values.__array_namespace__()
    if are_logits:
        values = xp.exp(values - values.max(1, keepdims=True))
        values = values / values.sum(1, keepdims=True)
    return values, xp.where(values.min(1) >= 0, values.sum(1), np.nan)


@functools.partial(jax.jit, static_argnames="are_logits")
@exact
def _on_devices(values: jax.Array, labels: jax.Array, are_logits: bool) -> tuple[TopClasses, jax.Array]:
    """Reductions alone, which leave each shard where it is. A sort or a gather might fetch them all."""
    probs, totals = _probabilities(values, are_logits)
    classes = jnp.arange(probs.shape[1])
    label_probs = jax.lax.map(lambda label: jnp.where(classes == label[:, None], probs, 0).sum(1), labels)
    if is_short(len(classes)):
        return TopClasses(None, probs.T, label_probs), totals

    def next_likeliest(last: Any, _: None) -> Any:
        index, value = (each[:, None] for each in last)
        left = jnp.where((probs < value) | ((probs == value) & (classes > index)), probs, -1)
        return ((left.argmax(1), left.max(1)),) * 2

    before = jnp.zeros(len(probs), int), jnp.full(len(probs), jnp.inf, probs.dtype)
    classes, chances = jax.lax.scan(next_likeliest, before, length=LIKELIEST)[1]
    return TopClasses(classes, chances, label_probs), totals


def _on_the_host(block: Any, labels: np.ndarray, are_logits: bool, rows: slice) -> tuple[TopClasses, Any]:
    try:
        values = np.asarray(block[rows], np.float32)
    except (TypeError, ValueError) as error:
        raise InputError(f"{_SHAPE}: {error}") from None
    with np.errstate(invalid="ignore"):
        probs, totals = _probabilities(values, are_logits)
    return shortlist_of(probs, labels[:, rows]), totals


def _pieces(block: Any, labels: np.ndarray, are_logits: bool) -> Iterator[tuple[TopClasses, Any]]:
    if isinstance(block, jax.Array):
        yield to_host(_on_devices(block, labels, are_logits=are_logits))
        return
    count = block.shape[0]
    size = 1 + _VALUES_AT_ONCE // block.shape[1]
    parts = (slice(start, min(start + size, count)) for start in range(0, count, size))
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as threads:
        yield from threads.map(functools.partial(_on_the_host, block, labels, are_logits), parts)


def _require_probabilities(totals: np.ndarray, first_row: int, are_logits: bool) -> None:
    if (is_valid := np.abs(totals - 1) < _ROUNDING).all():
        return
    row = first_row + is_valid.argmin()
    total = totals[is_valid.argmin()]
    if are_logits:
        raise InputError(f"row {row} of the logits holds NaN or infinity")
    fault = "is negative or missing" if np.isnan(total) else f"sums to {total:.3g}, not 1"
    raise InputError(
        f"row {row} of the probabilities {fault}. For logits, pass logits=True; for a sigmoid of each class, "
        "divide each row by its sum"
    )


def read_shortlist(
    blocks: Iterator[Any], labels: np.ndarray, num_classes: int, are_logits: bool
) -> TopClasses:
    """`labels` are [A, N]."""
    pieces = []
    done = 0
    wanted = labels.shape[1]
    for block in blocks:
        if block.shape[1] != num_classes:
            raise InputError(f"the block at row {done} has {block.shape[1]} classes, not {num_classes}")
        if (end := done + block.shape[0]) > wanted:
            done = end + sum(each.shape[0] for each in blocks)
            break
        for (classes, probs, label_probs), totals in _pieces(block, labels[:, done:end], are_logits):
            _require_probabilities(totals, done, are_logits)
            pieces.append((classes, probs / totals, label_probs / totals))
            done += len(totals)
    if done != wanted:
        raise InputError(f"there are {done} rows of probabilities but {wanted} labels; give one label a row")
    return TopClasses._make(
        None if each[0] is None else np.hstack(each) for each in zip(*pieces, strict=True)
    )
