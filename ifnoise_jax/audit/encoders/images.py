"""Images, by their paths or their bytes: as a frozen DINOv2's features, or as pixels."""

import base64
import contextlib
import re
import urllib.parse
from pathlib import Path

import numpy as np

from ...errors import InputError
from ...models import hub
from ...models.hub import Pretrained
from ...rows.arrays import MAX_VALUES
from ...support.images import (
    SIXTEEN_BITS,
    Levels,
    Picture,
    UnreadableImage,
    levels_of,
    open_image,
    square_pixels,
)
from ..files.formats.image_folders import IMAGE_SUFFIXES
from ..files.limits import MAX_IMAGES
from ..files.sheets import Sheet, cell_text
from .choosing import image_encoder
from .interface import Column, Encoded, Encoder, Kind

_INLINE = "data:image/"
_ADDRESS = re.compile(
    r"(\w+://[^/]*)?/data/(local-files/?\?d=|(?=upload/))|\w\w+://"
)  # Label Studio's, or a bucket's


def picture_of(sheet: Sheet, name: str, row: int) -> Picture:
    cell = sheet.cells[name][row]
    if isinstance(cell, bytes) or (isinstance(cell, dict) and cell.get("bytes")):
        return cell if isinstance(cell, bytes) else cell["bytes"]
    text = cell_text(cell).strip().replace("\\", "/")
    if text.startswith(_INLINE):
        with contextlib.suppress(ValueError):
            return base64.b64decode(text.partition(",")[2])
        return b""
    path = sheet.folder / text
    address = _ADDRESS.match(text)
    if address is None or path.is_file():
        return path
    # The user's copy of a tool's storage may start at any depth, so the longest ending that exists is taken.
    steps = urllib.parse.unquote(text[address.end() :]).split("/")
    endings = (sheet.folder.joinpath(*steps[start:]) for start in range(len(steps)))
    return next(filter(Path.is_file, endings), path)


def _pictures(column: Column) -> list[Picture]:
    sheet = column.sheet
    encoding = column.encoding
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
    return (
        first.startswith(_INLINE) if isinstance(first, str) else isinstance(first, dict) and "bytes" in first
    )


def _fit(column: Column) -> Encoder | None:
    held = _holds_bytes(column)
    if not held:
        if column.is_plain_numbers and not column.insisted:
            return None
        if not (
            column.insisted or column.is_mostly(column.cells.str.lower().str.endswith(IMAGE_SUFFIXES).sum())
        ):
            return None
        paths = [picture_of(column.sheet, column.name, row) for row in column.cells.index[:200]]
        if not any(isinstance(path, bytes) or path.is_file() for path in paths):
            raise InputError(
                f"column {column.name!r} names images, but {paths[0]!s} does not exist; paths start from the "
                "table's folder, or from --image-root; --ignore leaves the column out, and "
                "--kind reads it as something else"
            )
    settings = {"levels": levels_of(_pictures(column))}
    note = "images" if held else "paths of images"
    if column.encoding.pixels:
        return Encoder(column.name, "images", note, settings=settings)
    source = image_encoder(column.encoding.models)
    return Encoder(
        column.name, "images", f"{note}, through {source.name}", settings={**settings, "model": source}
    )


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
    pictures = _pictures(column)
    size = column.encoding.image_size
    levels = _levels(encoder, column, pictures)
    reasons = {}

    def read(row: int) -> np.ndarray | None:
        try:
            return square_pixels(open_image(pictures[row], size, levels), size)
        except UnreadableImage as error:
            reasons[row] = error.reason
            return None

    if column.encoding.pixels:
        rows = [read(row) for row in range(len(pictures))]
    else:
        from .image_features import embed

        source = Pretrained(*encoder.settings.get("model") or Pretrained.find(hub.DINOV2))
        source.require_unchanged()
        rows = embed(source, size, levels, pictures, read)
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
