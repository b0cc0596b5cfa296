"""What lets a person judge a row: its cells, and its pictures."""

import contextlib
import dataclasses
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from PIL import Image
from pyarrow import parquet

from ...support.images import Levels, Picture, UnreadableImage, open_image
from ..encoders.kinds import KINDS
from ..encoders.preprocessing import Preprocessing
from ..files.sheets import Sheet

THUMBNAIL = 96
_CELLS_TO_KEEP = 30


def _encoded(image: Image.Image, size: int) -> bytes:
    image.thumbnail((size, size))
    stored = io.BytesIO()
    image.save(stored, "JPEG", quality=80 if size <= THUMBNAIL else 92)
    return stored.getvalue()


def _as_image(pixels: np.ndarray) -> Image.Image | None:
    if pixels.ndim < 2 or pixels.shape[2:] not in ((), (1,), (3,)):
        return None
    stretched = (255.0 * (pixels - pixels.min()) / (np.ptp(pixels) or 1)).astype(np.uint8)
    return Image.fromarray(stretched[..., 0] if pixels.shape[2:] == (1,) else stretched)


def _readable(cell: str) -> str:
    """A float32 of 0.57 is stored as 0.5699999928474426."""
    return f"{float(cell):.7g}" if re.fullmatch(r"-?\d{1,6}\.\d{10,}", cell) else cell


@dataclasses.dataclass
class Previews:
    ids: Sequence[str]
    cells: dict[str, Sequence[str]] = dataclasses.field(default_factory=dict)  # text first
    pictures: dict[str, Sequence[Picture]] = dataclasses.field(default_factory=dict)
    levels: Levels | None = None
    pixels: np.ndarray | None = None  # where the rows are arrays
    thumbnails: dict[int, list[bytes]] = dataclasses.field(default_factory=dict)  # outlive the files

    @classmethod
    def of_table(cls, ids: Sequence[str], sheet: Sheet, preprocessing: Preprocessing) -> "Previews":
        examples = cls(ids)
        for encoder in sorted(preprocessing.used, key=lambda encoder: KINDS[encoder.kind].shown or 0):
            kind = KINDS[encoder.kind]
            name = encoder.column
            if kind.picture:
                found = (kind.picture(sheet, sheet.require(name), row) for row in range(len(sheet)))
                examples.pictures[name] = [
                    each.absolute() if isinstance(each, Path) else each for each in found
                ]
                examples.levels = encoder.settings.get("levels")
            elif kind.shown is not None and len(examples.cells) < _CELLS_TO_KEEP:
                examples.cells[name] = sheet.text(name)
        return examples

    def cells_of(self, row: int, count: int, characters: int) -> list[tuple[str, str]]:
        filled = [(name, _readable(column[row])) for name, column in self.cells.items() if column[row]]
        return [(name, cell[:characters] + "…" * (len(cell) > characters)) for name, cell in filled[:count]]

    @property
    def pictures_a_row(self) -> int:
        return len(self.pictures) or int(self.pixels is not None and _as_image(self.pixels[0]) is not None)

    def picture(self, row: int, index: int, size: int) -> bytes | None:
        """As a JPEG of at most `size` pixels a side; the stored thumbnail if the file has gone."""
        kept = self.thumbnails.get(row, [])[index : index + 1]
        if not (kept and size <= THUMBNAIL):
            with contextlib.suppress(UnreadableImage):
                if self.pictures:
                    return _encoded(
                        open_image([*self.pictures.values()][index][row], size, self.levels), size
                    )
                if self.pixels is not None and (image := _as_image(self.pixels[row])):
                    return _encoded(image, size)
        return kept[0] if kept else None

    def keep_thumbnails(self, rows: Iterable[int]) -> None:
        for row in rows if self.pictures else ():
            self.thumbnails[row] = [
                each for index in range(len(self.pictures)) if (each := self.picture(row, index, THUMBNAIL))
            ]

    def save(self, path: Path) -> None:
        columns: dict[str, Any] = {"id": pa.array(self.ids, pa.large_string())}
        columns |= {f"cell {name}": pa.array(cells, pa.large_string()) for name, cells in self.cells.items()}
        for name, pictures in self.pictures.items():
            columns[f"path {name}"] = pa.array(
                [str(each) if isinstance(each, Path) else None for each in pictures], pa.string()
            )
            columns[f"bytes {name}"] = pa.array(
                [each if isinstance(each, bytes) else None for each in pictures], pa.large_binary()
            )
        columns["thumbnails"] = pa.array(
            map(self.thumbnails.get, range(len(self.ids))), pa.list_(pa.binary())
        )
        parquet.write_table(pa.table(columns), path)

    @classmethod
    def load(cls, path: Path, levels: Levels | None, pixels: np.ndarray | None) -> "Previews":
        with parquet.ParquetFile(path) as stored:
            columns = stored.read().to_pydict()
        examples = cls(columns["id"], levels=levels, pixels=pixels)
        examples.thumbnails = {row: kept for row, kept in enumerate(columns["thumbnails"]) if kept}
        for heading, values in columns.items():
            kind, _, name = heading.partition(" ")
            if kind == "cell":
                examples.cells[name] = values
            elif kind == "path":
                examples.pictures[name] = [
                    held or Path(each or "")
                    for each, held in zip(values, columns[f"bytes {name}"], strict=True)
                ]
        return examples
