"""Running a frozen network: on every device, and only on what its cache lacks."""

import collections
import contextlib
import functools
import hashlib
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from ...errors import InputError
from ...rows.arrays import PyTree
from ...runtime.cache import cache_folder
from ...runtime.compiling import options_for_encoders
from ...runtime.hardware import multiplies_in_bfloat16

# Some of the rows that were asked for, and their features.
Computed = Iterator[tuple[Sequence[int], Iterable[np.ndarray]]]


_AGREEMENT = 0.999  # the least cosine with float32's features


def _unit(features: np.ndarray) -> np.ndarray:
    return features / np.maximum(np.linalg.norm(features, axis=-1, keepdims=True), 1e-9)


def on_every_device(function: Callable[..., Any], variables: PyTree) -> Callable[..., np.ndarray]:
    """`function(variables, *arrays)`, with the arrays' rows split over the local devices."""
    mesh = Mesh(np.array(jax.local_devices()), ("rows",), axis_types=(AxisType.Auto,))
    whole = NamedSharding(mesh, PartitionSpec())
    split = NamedSharding(mesh, PartitionSpec("rows"))
    placed = jax.device_put(variables, whole)
    jitted = jax.jit(function, compiler_options=options_for_encoders())
    return lambda *arrays: np.asarray(jitted(placed, *jax.device_put(arrays, split)))


def two_at_a_time(work: Callable[[Any], Any], batches: Iterable[Any]) -> Iterator[Any]:
    """`map`, in order. One batch's products fill the cores that the other's serial steps leave idle."""
    with ThreadPoolExecutor(2) as threads:
        started: collections.deque[Future[Any]] = collections.deque()
        for batch in batches:
            started.append(threads.submit(work, batch))
            if len(started) > 2:
                yield started.popleft().result()
        yield from (each.result() for each in started)


def content_key(identity: object, content: bytes) -> bytes:
    """`identity` is all else that the features depend on: the model, its revision and any settings."""
    return hashlib.sha256(f"{identity!r}\0".encode() + content).digest()


def cached_features(
    keys: Sequence[bytes | None], compute: Callable[[list[int]], Computed]
) -> list[np.ndarray | None]:
    """A row gets None if it has no key, or if `compute` passes over it. Each batch is kept as it comes."""
    cache_folder().mkdir(parents=True, exist_ok=True)
    path = cache_folder() / "features.sqlite"
    found: dict[bytes | None, np.ndarray] = {}
    try:
        with contextlib.closing(sqlite3.connect(path, timeout=60)) as cache:
            cache.execute("PRAGMA synchronous = OFF")
            cache.execute("CREATE TABLE IF NOT EXISTS features (key BLOB PRIMARY KEY, value BLOB)")
            row_of = {key: row for row, key in enumerate(keys) if key}
            for key in row_of:
                if stored := cache.execute("SELECT value FROM features WHERE key = ?", (key,)).fetchone():
                    found[key] = np.frombuffer(stored[0], np.float32)
            missing = [row for key, row in row_of.items() if key not in found]
            for rows, features in compute(missing) if missing else ():
                if not all(np.isfinite(each).all() for each in features):
                    raise InputError(
                        "the encoder gives features that are no numbers; its weights may be damaged"
                    )
                new = {keys[row]: values for row, values in zip(rows, features, strict=True)}
                found |= new
                with cache:
                    pairs = ((key, values.tobytes()) for key, values in new.items())
                    cache.executemany("INSERT OR REPLACE INTO features VALUES (?, ?)", pairs)
    except sqlite3.DatabaseError as error:
        raise InputError(f"the feature cache {path} cannot be used ({error}); it is safe to delete") from None
    return [found.get(key) for key in keys]


def quickest_forward(
    forward_for: Callable[[Any], Callable[..., np.ndarray]],
    identity: object,
    is_long: bool,
    sample: Sequence[np.ndarray],
) -> Callable[..., np.ndarray]:
    """With bfloat16 products, if they are quicker here and give nearly float32's features.

    That is tried on the `sample` of a network's first run that `is_long` enough to repay it, and kept.
    """
    if not (is_long and multiplies_in_bfloat16()):
        return forward_for(jnp.float32)
    forward_for = functools.cache(forward_for)

    def least_cosine(rows: list[int]) -> Computed:
        half, full = (_unit(forward_for(products)(*sample)) for products in (jnp.bfloat16, jnp.float32))
        yield rows, [np.nan_to_num((half * full).sum(-1).min())]

    (cosine,) = cached_features([content_key(identity, b"bfloat16")], least_cosine)
    return forward_for(jnp.bfloat16 if np.all(np.asarray(cosine) >= _AGREEMENT) else jnp.float32)
