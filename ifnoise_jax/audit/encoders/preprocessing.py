"""From a table to features, the same way in training and in prediction."""

import dataclasses
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ...errors import InputError
from ...models.hub import DINOV2_PATCH
from ...rows.arrays import MAX_VALUES
from ...rows.features import Features
from ..files.formats.image_folders import FOLDER_IMAGE
from ..files.sheets import Sheet, folded
from ..files.values import Conventions
from .choosing import NONE, require_used
from .interface import UNUSED, Column, Encoder, Encoding
from .kinds import KINDS, fit_encoder

_NAMES_TO_LIST = 10


class Applied(NamedTuple):
    features: Features
    readable: np.ndarray  # false, with features of zero, in a row whose image cannot be read
    notes: list[str]
    widths: list[int]  # of each used column, among the dense features


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    """`encoders` are in order of name, so that the order of the columns changes nothing."""

    encoders: tuple[Encoder, ...]
    image_size: int = 224
    pixels: bool = False

    @property
    def used(self) -> list[Encoder]:
        return [encoder for encoder in self.encoders if encoder.kind != UNUSED]

    @property
    def picture_columns(self) -> list[str]:
        return [encoder.column for encoder in self.used if KINDS[encoder.kind].picture]

    def as_trained(self, sheet: Sheet) -> Sheet:
        """A folder serves for a column of images of any name, and `text` for a tool's `Input.text`."""
        bare = {each.column: re.sub(r"^(Input|fields)\.", "", each.column) for each in self.used}
        found = {name: sheet.find(name) or sheet.find(bare[name]) for name in bare}
        if renamed := {name: sheet.cells[own] for name, own in found.items() if own and not sheet.find(name)}:
            return dataclasses.replace(sheet, cells=sheet.cells | renamed)
        if sheet.id_column != FOLDER_IMAGE or not len(self.used) == len(self.picture_columns) == 1:
            return sheet
        (name,) = self.picture_columns
        return dataclasses.replace(sheet, cells={name: sheet.cells[FOLDER_IMAGE]}, id_column=name)

    def apply(self, sheet: Sheet, conventions: Conventions) -> Applied:
        if missing := [encoder.column for encoder in self.used if sheet.find(encoder.column) is None]:
            raise InputError(
                f"{sheet.path} has no column {', '.join(map(repr, missing))}, which the model was trained on"
            )
        encoding = Encoding(conventions, self.image_size, self.pixels)
        blocks = []
        notes: list[str] = []
        for encoder in self.used:
            column = Column(sheet, sheet.require(encoder.column), encoding, notes)
            blocks.append(KINDS[encoder.kind].encode(encoder, column))
            if not self.pixels and sum(block.dense.size for block in blocks) > MAX_VALUES:
                raise InputError(
                    f"{sheet.path} is past the limit of {MAX_VALUES:,} rows x features; take a sample"
                )
        unreadable = {row: name for block in blocks for row, name in block.unreadable.items()}
        if unreadable:
            names = list(unreadable.values())[:_NAMES_TO_LIST]
            more = len(unreadable) - _NAMES_TO_LIST
            notes.append(
                f"Could not read, and left out: {', '.join(names)}" + f" and {more:,} more" * (more > 0) + "."
            )
        counts = {
            name: sparse.hstack([block.sparse[name] for block in blocks if name in block.sparse], "csr")
            for name in dict.fromkeys(name for block in blocks for name in block.sparse)
        }
        dense = np.concatenate(
            [block.dense for block in blocks] or [np.zeros((len(sheet), 0), np.float32)], 1
        )
        readable = ~np.isin(np.arange(len(sheet)), list(unreadable))
        return Applied(Features(dense, counts), readable, notes, [block.dense.shape[1] for block in blocks])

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


def encoding_of(
    conventions: Conventions, image_size: int | None, pixels: bool, models: Sequence[str]
) -> Encoding:
    if image_size is not None and not (
        8 <= image_size <= 1024 and (pixels or image_size % DINOV2_PATCH == 0)
    ):
        raise InputError(
            f"--image-size must be from 8 to 1024, and without --pixels a multiple of {DINOV2_PATCH}"
        )
    return Encoding(conventions, image_size or (32 if pixels else 224), pixels, models)


def fit_preprocessing(
    sheet: Sheet,
    left_out: Collection[str],
    encoding: Encoding,
    notes: list[str],
    kinds: Mapping[str, str] = {},
) -> Preprocessing:
    """`kinds` are those that the user named, by column."""
    names = sorted((name for name in sheet.cells if name not in left_out), key=folded)
    encoders = tuple(fit_encoder(Column(sheet, name, encoding, notes), kinds.get(name)) for name in names)
    fitted = Preprocessing(encoders, encoding.image_size, encoding.pixels)
    require_used(
        encoding.models, [*filter(None, (each.settings.get("model") for each in fitted.used))], notes
    )
    if encoding.pixels and not len(fitted.used) == len(fitted.picture_columns) == 1:
        raise InputError(
            "--pixels trains on one column of images and nothing else; --ignore the other columns"
        )
    return fitted


def fit_for_showing(sheet: Sheet, left_out: Collection[str], encoding: Encoding) -> Preprocessing:
    """Finds each column's kind, and loads no pretrained model."""
    names = sorted((name for name in sheet.cells if name not in left_out), key=folded)
    plain = encoding._replace(pixels=True, image_size=8, models=[NONE])
    return Preprocessing(tuple(fit_encoder(Column(sheet, name, plain, []), None) for name in names))


def nothing_to_learn(sheet: Sheet, fitted: Preprocessing) -> InputError:
    reasons = "; ".join(f"{encoder.column} was {encoder.note}" for encoder in fitted.encoders[:5])
    return InputError(
        f"{sheet.path} has no column to learn from" + f" ({reasons}); --kind overrides that" * bool(reasons)
    )
