"""Images through a frozen DINOv2."""

import contextlib
from collections.abc import Callable, Iterator, Sequence

import jax
import numpy as np

from ...models import dinov2
from ...models.hub import Pretrained
from ...runtime.padding import pad_to
from ...support.images import Levels, Picture
from ...support.progress import with_progress
from .frozen import (
    Computed,
    cached_features,
    content_key,
    on_every_device,
    quickest_forward,
    two_at_a_time,
)

_IMAGES_A_CPU, _IMAGES_AN_ACCELERATOR = 4, 64  # in a batch: to stay in cache, and to keep it busy
_WEIGHT = 4.0  # the length of an image's features, where a numeric column's is about 1
_WORTH_TWO_PROGRAMS = 40  # images

Reader = Callable[[int], np.ndarray | None]  # a row -> its pixels, if it has any
Forward = Callable[[np.ndarray], np.ndarray]


def _forward_for(source: Pretrained, size: int, count: int, sample: np.ndarray) -> Forward:
    module, variables = dinov2.load_dinov2(source, size)
    return quickest_forward(
        lambda products: on_every_device(module.clone(products=products).apply, variables),
        (source.revision, size),
        count >= _WORTH_TWO_PROGRAMS,
        [sample],
    )


def _key(identity: object, picture: Picture) -> bytes | None:
    with contextlib.suppress(OSError):
        if isinstance(picture, bytes) or picture.is_file():
            return content_key(identity, picture if isinstance(picture, bytes) else picture.read_bytes())
    return None


def embed(
    source: Pretrained, size: int, levels: Levels | None, pictures: Sequence[Picture], read: Reader
) -> list[np.ndarray | None]:
    """Features of length `_WEIGHT`, for the rows that have pixels."""

    def batches(rows: list[int]) -> Iterator[tuple[list[int], Forward, np.ndarray]]:
        most = _IMAGES_A_CPU if jax.default_backend() == "cpu" else _IMAGES_AN_ACCELERATOR
        count = jax.local_device_count() * min(most, len(rows))
        forward = None
        for start in with_progress(range(0, len(rows), count), f"Encoding {len(rows):,} images"):
            if batch := {
                row: pixels for row in rows[start : start + count] if (pixels := read(row)) is not None
            }:
                padded = pad_to(np.stack(list(batch.values())), count)
                forward = forward or _forward_for(source, size, len(rows), padded)
                yield list(batch), forward, padded

    def encoded(batch: tuple[list[int], Forward, np.ndarray]) -> tuple[list[int], np.ndarray]:
        rows, forward, pixels = batch
        return rows, forward(pixels)[: len(rows)]

    def computed(rows: list[int]) -> Computed:
        return two_at_a_time(encoded, batches(rows))

    keys = [_key((source.revision, size, levels), picture) for picture in pictures]
    return [
        row if row is None else row * (_WEIGHT / max(float(np.linalg.norm(row)), 1e-9))
        for row in cached_features(keys, computed)
    ]
