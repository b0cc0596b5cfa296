"""From a table to the model's inputs, the same way in training and in prediction."""

import dataclasses
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from ..errors import InputError
from ..models.dinov2 import PATCH
from ..runtime.arrays import MAX_VALUES
from ..tables.sheets import Sheet, folded
from ..tables.values import Conventions
from .columns import IMAGES, UNUSED, Encoder, encode, fit_encoder, image_path
from .images import embed_images, read_pixels

MAX_IMAGES = 100_000
_IMAGE_WEIGHT = 4.0  # the length of an image's features, where a numeric column's is about 1


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    """`encoders` are in order of name, so that the order of the columns changes nothing."""

    encoders: tuple[Encoder, ...]
    image_size: int = 224
    pixels: bool = False

    @property
    def used(self) -> list[Encoder]:
        return [encoder for encoder in self.encoders if encoder.kind != UNUSED]

    def _images(self, sheet: Sheet, column: str) -> tuple[np.ndarray, np.ndarray]:
        if len(sheet) > MAX_IMAGES or self.pixels * len(sheet) * 3 * self.image_size**2 > 10 * MAX_VALUES:
            raise InputError(
                f"{sheet.path} is past the limit of {MAX_IMAGES:,} images or 2 GB of pixels; take a sample"
            )
        paths = [image_path(sheet, cell) for cell in sheet.text(column)]
        rows = (read_pixels if self.pixels else embed_images)(paths, self.image_size)
        found = [row for row in rows if row is not None]
        if not found:
            raise InputError(f"none of the images of {sheet.path} can be read, starting with {paths[0]}")
        values = np.stack([np.zeros_like(found[0]) if row is None else row for row in rows])
        if not self.pixels:
            values *= _IMAGE_WEIGHT / np.maximum(np.linalg.norm(values, axis=1, keepdims=True), 1e-9)
        return values, np.array([row is not None for row in rows])

    def apply(self, sheet: Sheet, conventions: Conventions) -> tuple[np.ndarray, np.ndarray]:
        """The inputs, and which rows have them: a row whose image cannot be read does not."""
        missing = [encoder.column for encoder in self.used if sheet.find(encoder.column) is None]
        if missing:
            raise InputError(
                f"{sheet.path} has no column {', '.join(map(repr, missing))}, which the model was trained on"
            )
        blocks, readable = [], np.ones(len(sheet), bool)
        for encoder in self.used:
            if encoder.kind == IMAGES:
                values, found = self._images(sheet, encoder.column)
                readable &= found
            else:
                values = encode(encoder, sheet, conventions)
            blocks.append(values)
            if not self.pixels and sum(block.size for block in blocks) > MAX_VALUES:
                raise InputError(
                    f"{sheet.path} is past the limit of {MAX_VALUES:,} rows x features; take a sample"
                )
        return np.concatenate(blocks, 1), readable

    def image_names(self, sheet: Sheet, rows: Iterable[int]) -> list[str]:
        columns = [encoder.column for encoder in self.used if encoder.kind == IMAGES]
        return [
            " or ".join(sheet.cell(column, row) for column in columns) or f"line {sheet.lines[row]}"
            for row in rows
        ]

    def stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """What goes into JSON, and the arrays."""
        columns = [{**encoder._asdict(), "arrays": list(encoder.arrays)} for encoder in self.encoders]
        arrays = {
            f"{index}/{name}": np.ascontiguousarray(array)
            for index, encoder in enumerate(self.encoders)
            for name, array in encoder.arrays.items()
        }
        return {"columns": columns, "image_size": self.image_size, "pixels": self.pixels}, arrays

    @classmethod
    def restored(cls, description: dict[str, Any], arrays: dict[str, np.ndarray]) -> "Preprocessing":
        encoders = tuple(
            Encoder(**{**column, "arrays": {name: arrays[f"{index}/{name}"] for name in column["arrays"]}})
            for index, column in enumerate(description["columns"])
        )
        return cls(encoders, description["image_size"], description["pixels"])


def fit_preprocessing(
    sheet: Sheet,
    left_out: Collection[str],
    conventions: Conventions,
    image_size: int | None = None,
    pixels: bool = False,
) -> Preprocessing:
    if image_size is not None and not (8 <= image_size <= 1024 and (pixels or image_size % PATCH == 0)):
        raise InputError(f"--image-size must be from 8 to 1024, and without --pixels a multiple of {PATCH}")
    columns = sorted((name for name in sheet.cells if name not in left_out), key=folded)
    encoders = tuple(fit_encoder(sheet, column, conventions) for column in columns)
    fitted = Preprocessing(encoders, image_size or (32 if pixels else 224), pixels)
    if not fitted.used:
        reasons = "; ".join(f"{encoder.column} was {encoder.note}" for encoder in encoders[:5])
        raise InputError(f"{sheet.path} has no column to learn from" + f" ({reasons})" * bool(reasons))
    if pixels and [encoder.kind for encoder in fitted.used] != [IMAGES]:
        raise InputError(
            "--pixels trains on one column of images and nothing else; --ignore the other columns"
        )
    return fitted
