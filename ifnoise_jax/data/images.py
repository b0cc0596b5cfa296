"""Images that stay on disk until a batch asks for them."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from ..errors import InputError


def open_image(path: str | Path, size: int) -> Image.Image:
    """The picture, upright and in RGB, at no less than `size` pixels where it has them."""
    try:
        with Image.open(path) as stored:
            stored.draft("RGB", (size, size))
            image = ImageOps.exif_transpose(stored)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(
            f"cannot read the image {path} ({getattr(error, 'strerror', None) or error})"
        ) from None
    if image.mode.startswith("I"):  # Pillow would clip 16 bits to 8, not scale them
        image = Image.fromarray((np.asarray(image) // 257).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def square_pixels(image: Image.Image, size: int, kept: float = 1.0) -> np.ndarray:
    """The central square, `kept` of the shorter side wide, at `size` pixels."""
    side = kept * min(image.size)
    left, top = (image.width - side) / 2, (image.height - side) / 2
    return np.asarray(
        image.resize((size, size), Image.Resampling.BICUBIC, (left, top, left + side, top + side))
    )


class ImageStream:
    """Looks like a uint8 array [N, ...] to the trainer, which reads its batches ahead through Grain."""

    streams_from_disk = True

    def __init__(
        self, read: Callable[[Any], np.ndarray], keys: np.ndarray, image_shape: Sequence[int]
    ) -> None:
        self.read, self.keys, self.shape = read, keys, (len(keys), *image_shape)

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, rows: Any) -> np.ndarray:
        return np.stack([self.read(key) for key in self.keys[rows]])

    def subset(self, rows: Any) -> "ImageStream":
        return ImageStream(self.read, self.keys[rows], self.shape[1:])

    def description(self) -> str:
        return hashlib.sha256(self.keys.tobytes()).hexdigest()


def subset(inputs: Any, rows: Any) -> Any:
    """Some rows of an array or of a stream, without reading the stream."""
    return inputs.subset(rows) if isinstance(inputs, ImageStream) else inputs[rows]
