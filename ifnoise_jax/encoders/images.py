"""Image files as pixels, or as a frozen encoder's features. Features are cached by each file's contents."""

import contextlib
import functools
import hashlib
import sqlite3
from collections.abc import Callable, Sequence
from pathlib import Path

import jax
import numpy as np
from tqdm import tqdm

from ..errors import InputError
from ..models import dinov2, pretrained
from ..runtime.cache import cache_folder
from ..runtime.padding import pad_to
from ..tables.images import open_image, square_pixels

_BATCH = 8

Rows = list[np.ndarray | None]  # None where the file is no readable image


def _pixels(path: Path, size: int) -> np.ndarray | None:
    try:
        return square_pixels(open_image(path, size), size) if path.is_file() else None
    except InputError:
        return None


def read_pixels(paths: Sequence[Path], size: int) -> Rows:
    return [_pixels(path, size) for path in paths]


def _content_key(path: Path, size: int) -> str | None:
    with contextlib.suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return f"{dinov2.REPOSITORY} {size} {hashlib.file_digest(file, 'sha256').hexdigest()}"
    return None


def _encoder(size: int) -> Callable[[np.ndarray], jax.Array]:
    module, variables = dinov2.load_dinov2(pretrained.hub_tensors(dinov2.REPOSITORY), size)
    return functools.partial(jax.jit(module.apply), jax.device_put(variables))


def embed_images(paths: Sequence[Path], size: int) -> Rows:
    cache_folder().mkdir(parents=True, exist_ok=True)
    keys, encoder = [_content_key(path, size) for path in paths], functools.cache(_encoder)
    with contextlib.closing(sqlite3.connect(cache_folder() / "image_features.sqlite", timeout=60)) as cache:
        cache.execute("CREATE TABLE IF NOT EXISTS features (key TEXT PRIMARY KEY, value BLOB)")

        def cached(key: str | None) -> np.ndarray | None:
            found = cache.execute("SELECT value FROM features WHERE key = ?", (key,)).fetchone()
            return found and np.frombuffer(found[0], np.float32)

        missing = list(
            {key: path for key, path in zip(keys, paths, strict=True) if key and cached(key) is None}.items()
        )
        for start in tqdm(range(0, len(missing), _BATCH), "encoding images", leave=False, disable=None):
            batch = {
                key: image
                for key, path in missing[start : start + _BATCH]
                if (image := _pixels(path, size)) is not None
            }
            if batch:
                features = np.asarray(encoder(size)(pad_to(np.stack(list(batch.values())), _BATCH)))
                with cache:
                    rows = zip(batch, map(np.ndarray.tobytes, features), strict=False)
                    cache.executemany("INSERT OR REPLACE INTO features VALUES (?, ?)", rows)
        return [cached(key) for key in keys]
