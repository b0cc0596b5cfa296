"""A DINOv2, with its top blocks trained. What the others make of each image is computed once."""

import contextlib
import functools
import tempfile
from pathlib import Path

import numpy as np

from ...models.dinov2 import load_dinov2
from ...models.tuned import TunedImage
from ...rows.arrays import PyTree
from ...runtime.padding import pad_to
from ...support.images import Picture, UnreadableImage, open_image, square_pixels
from ...support.progress import with_progress
from ..encoders.frozen import on_every_device
from ..inputs.previews import Previews
from ..tasks.interface import Task
from .backbone import Backbone, lines_a_step
from .budget import TOP_BLOCKS, Reading
from .hub_folders import write_image_folder
from .sequences import Sequences


class ImageBackbone(Backbone):
    def __init__(self, reading: Reading, task: Task) -> None:
        super().__init__(reading, task)
        encoder, self._variables = load_dinov2(reading.source, reading.size)
        first = max(encoder.depth - TOP_BLOCKS, 0)
        trained = ["norm", *(f"block{index}" for index in range(first, encoder.depth))]
        self.pretrained = {name: self._variables["params"][name] for name in trained}
        self.module = TunedImage(encoder, self.outputs, first)

    def _pixels(self, picture: Picture) -> np.ndarray:
        """Black where it cannot be read. No such row is trained on or predicted."""
        size = self.reading.size
        with contextlib.suppress(UnreadableImage):
            return square_pixels(open_image(picture, size, self.reading.levels), size)
        return np.zeros((size, size, 3), np.uint8)

    def read(self, task: Task, previews: Previews) -> Sequences:
        pictures = previews.pictures[self.reading.columns[0]]
        encoder = self.module.encoder
        below = on_every_device(functools.partial(encoder.apply, below=self.module.first), self._variables)
        length = len(self._variables["params"]["positions"])
        with tempfile.TemporaryFile() as file:  # on disk, since an image takes 400 kB
            states = np.memmap(file, np.float32, "w+", shape=(len(pictures), length, encoder.width))
        size = lines_a_step()
        for start in with_progress(range(0, len(pictures), size), f"Reading {len(pictures):,} images"):
            pixels = np.stack([*map(self._pixels, pictures[start : start + size])])
            states[start : start + size] = below(pad_to(pixels, size))[: len(pixels)]
        starts = np.arange(len(pictures) + 1)
        return Sequences(
            np.full(len(pictures), length),
            states.__getitem__,
            lambda row: np.eye(1, length),
            starts,
            length,
            1,
        )

    def export(self, params: PyTree, folder: Path) -> None:
        write_image_folder(folder, self, params)
