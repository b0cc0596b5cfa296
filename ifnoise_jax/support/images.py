"""One image file, as pixels."""

import contextlib
import io
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from ..errors import InputError

MAX_PIXELS = 50_000_000
SIXTEEN_BITS = (0.0, 65535.0)

Picture = Path | bytes
Levels = tuple[float, float]  # the values of black and white, in an image of more than 8 bits


class UnreadableImage(InputError):
    def __init__(self, picture: Picture, reason: object) -> None:
        super().__init__(f"cannot read the image {'' if isinstance(picture, bytes) else picture} ({reason})")
        self.reason = str(reason)


@contextlib.contextmanager
def _opened(picture: Picture, size: int) -> Iterator[Image.Image]:
    if isinstance(picture, Path) and not picture.is_file():
        raise UnreadableImage(picture, "no such file")
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            Image.open(io.BytesIO(picture) if isinstance(picture, bytes) else picture) as stored,
        ):
            stored.draft("RGB", (size, size))  # a JPEG is then decoded small
            if stored.width * stored.height > MAX_PIXELS:
                raise ValueError(f"past the limit of {MAX_PIXELS:,} pixels")
            yield stored
    except Image.UnidentifiedImageError:
        raise UnreadableImage(picture, "not an image") from None
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        raise UnreadableImage(picture, getattr(error, "strerror", None) or error) from None


def _is_deep(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def unreadable_reason(picture: Picture) -> str | None:
    """From its header alone."""
    try:
        with _opened(picture, 1):
            return None
    except UnreadableImage as error:
        return error.reason


def levels_of(pictures: Iterable[Picture]) -> Levels | None:
    """One range for all the images of more than 8 bits, so that a darker one stays darker."""
    extremes = []
    for picture in pictures:
        with contextlib.suppress(UnreadableImage), _opened(picture, 1) as image:
            if _is_deep(image):
                values = np.nan_to_num(np.asarray(image), posinf=0, neginf=0)
                extremes += [float(values.min()), float(values.max())]
    return (min(0.0, *extremes), max(extremes)) if extremes else None


def open_image(picture: Picture, size: int, levels: Levels | None = None) -> Image.Image:
    """The picture, upright and in RGB, at no less than `size` pixels where it has them."""
    with _opened(picture, size) as image:
        image.load()
        with contextlib.suppress(Exception):  # Pillow raises many kinds of error on a malformed EXIF block
            ImageOps.exif_transpose(image, in_place=True)
        if _is_deep(image):  # Pillow would clip these to 8 bits, not scale them
            black, white = levels or SIXTEEN_BITS
            shades = np.nan_to_num((np.asarray(image, np.float32) - black) * (255 / (white - black or 1)))
            return Image.fromarray(shades.clip(0, 255).astype(np.uint8)).convert("RGB")
        if not image.has_transparency_data:
            return image.convert("RGB")
        page = Image.new("RGB", image.size, "white")
        clear = image.convert("RGBA")
        page.paste(clear, mask=clear)
        return page


def square_pixels(image: Image.Image, size: int, kept: float = 1.0) -> np.ndarray:
    """The central square, `kept` of the shorter side wide, at `size` pixels."""
    side = kept * min(image.size)
    left = (image.width - side) / 2
    top = (image.height - side) / 2
    return np.asarray(
        image.resize((size, size), Image.Resampling.BICUBIC, (left, top, left + side, top + side))
    )
