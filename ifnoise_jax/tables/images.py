"""Images that stay on disk until a batch asks for them."""

from pathlib import Path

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
