"""Images, by their paths or their bytes: as a frozen DINOv2's features, or as pixels."""

import contextlib
import functools
from collections.abc import Callable, Sequence

import jax
import numpy as np

from ..errors import InputError
from ..models import dinov2
from ..models.hub import Pretrained
from ..runtime.arrays import MAX_VALUES
from ..runtime.padding import pad_to
from ..runtime.progress import with_progress
from ..tables.image_folders import IMAGE_SUFFIXES
from ..tables.images import (
    SIXTEEN_BITS,
    Levels,
    Picture,
    UnreadableImage,
    levels_of,
    open_image,
    square_pixels,
)
from ..tables.limits import MAX_IMAGES
from ..tables.sheets import Sheet, cell_text
from .choosing import image_encoder
from .frozen import Computed, cached_features, content_key, on_every_device
from .interface import Column, Encoded, Encoder, Kind

_IMAGES_A_DEVICE = 8
_WEIGHT = 4.0  # the length of an image's features, where a numeric column's is about 1

Reader = Callable[[int], np.ndarray | None]  # a row -> its pixels, if it has any


def picture_of(sheet: Sheet, name: str, row: int) -> Picture:
    cell = sheet.cells[name][row]
    if isinstance(cell, bytes) or (isinstance(cell, dict) and cell.get("bytes")):
        return cell if isinstance(cell, bytes) else cell["bytes"]
    return sheet.folder / cell_text(cell).strip().replace("\\", "/")


def _pictures(column: Column) -> list[Picture]:
    sheet, encoding = column.sheet, column.encoding
    if len(sheet) > MAX_IMAGES or encoding.pixels * len(sheet) * 3 * encoding.image_size**2 > 10 * MAX_VALUES:
        raise InputError(
            f"{sheet.path} is past the limit of {MAX_IMAGES:,} images or 2 GB of pixels; take a sample"
        )
    return [picture_of(sheet, column.name, row) for row in range(len(sheet))]


def _holds_bytes(column: Column) -> bool:
    first = next((cell for cell in column.stored if cell is not None), None)
    if isinstance(first, bytes):
        with contextlib.suppress(UnreadableImage):
            return bool(open_image(first, 1))
    return isinstance(first, dict) and "bytes" in first


def _fit(column: Column) -> Encoder | None:
    held = _holds_bytes(column)
    if not held:
        if not (
            column.insisted or column.is_mostly(column.cells.str.lower().str.endswith(IMAGE_SUFFIXES).sum())
        ):
            return None
        paths = [picture_of(column.sheet, column.name, row) for row in column.cells.index[:200]]
        if not any(isinstance(path, bytes) or path.is_file() for path in paths):
            raise InputError(
                f"column {column.name!r} names images, but {paths[0]!s} does not exist; paths start from the "
                "table's folder; --ignore leaves the column out, and --kind reads it as something else"
            )
    settings = {"levels": levels_of(_pictures(column))}
    note = "images" if held else "paths of images"
    if column.encoding.pixels:
        return Encoder(column.name, "images", note, settings=settings)
    source = image_encoder(column.encoding.models)
    return Encoder(
        column.name, "images", f"{note}, through {source.name}", settings={**settings, "model": source}
    )


def embed(
    source: Pretrained, size: int, keys: Sequence[bytes | None], read: Reader
) -> list[np.ndarray | None]:
    """Features of length `_WEIGHT`, for the rows that have a key and pixels."""

    @functools.cache
    def forward() -> Callable[..., np.ndarray]:
        module, variables = dinov2.load_dinov2(source.tensors(), size)
        return on_every_device(module.apply, variables)

    def computed(rows: list[int]) -> Computed:
        count = jax.local_device_count() * min(_IMAGES_A_DEVICE, len(rows))
        for start in with_progress(range(0, len(rows), count), f"Encoding {len(rows):,} images"):
            if batch := {
                row: pixels for row in rows[start : start + count] if (pixels := read(row)) is not None
            }:
                yield list(batch), forward()(pad_to(np.stack(list(batch.values())), count))[: len(batch)]

    return [
        row if row is None else row * (_WEIGHT / max(float(np.linalg.norm(row)), 1e-9))
        for row in cached_features(keys, computed)
    ]


def _key(identity: object, picture: Picture) -> bytes | None:
    with contextlib.suppress(OSError):
        if isinstance(picture, bytes) or picture.is_file():
            return content_key(identity, picture if isinstance(picture, bytes) else picture.read_bytes())
    return None


def _levels(encoder: Encoder, column: Column, pictures: list[Picture]) -> Levels | None:
    """Training's, or these images' own where training had none so deep. Format 1 assumed 16 bits."""
    if "levels" not in encoder.settings:
        return SIXTEEN_BITS
    if levels := encoder.settings["levels"] or levels_of(pictures):
        column.notes.append(
            f"Images of more than 8 bits are all scaled alike: {levels[0]:g} is black, and {levels[1]:g} "
            "white."
        )
    return levels and (levels[0], levels[1])


def _encode(encoder: Encoder, column: Column) -> Encoded:
    pictures, size = _pictures(column), column.encoding.image_size
    levels, reasons = _levels(encoder, column, pictures), {}

    def read(row: int) -> np.ndarray | None:
        try:
            return square_pixels(open_image(pictures[row], size, levels), size)
        except UnreadableImage as error:
            reasons[row] = error.reason
            return None

    if column.encoding.pixels:
        rows = [read(row) for row in range(len(pictures))]
    else:
        source = Pretrained(*encoder.settings.get("model") or Pretrained.find(dinov2.REPOSITORY))
        source.require_unchanged()
        rows = embed(
            source, size, [_key((source.revision, size, levels), picture) for picture in pictures], read
        )
    sheet = column.sheet

    def name(row: int) -> str:
        return sheet.cell(column.name, row)[:200] or f"line {sheet.lines[row]}"

    unreadable = {
        row: f"{name(row)!r} ({reasons.get(row, 'no such file')})"
        for row, values in enumerate(rows)
        if values is None
    }
    if len(unreadable) == len(rows):
        raise InputError(f"none of the images of {sheet.path} can be read, starting with {unreadable[0]}")
    blank = np.zeros_like(next(row for row in rows if row is not None))
    return Encoded(np.stack([blank if row is None else row for row in rows]), unreadable=unreadable)


IMAGES = Kind(_fit, _encode, shown=None, picture=picture_of)
