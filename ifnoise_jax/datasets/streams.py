"""Images that stay on disk until a batch asks for them."""

import hashlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np


class ImageStream:
    """Looks like a uint8 array [N, ...] to the trainer, which reads its batches ahead through Grain."""

    streams_from_disk = True

    def __init__(
        self, read: Callable[[Any], np.ndarray], keys: np.ndarray, image_shape: Sequence[int]
    ) -> None:
        self.read = read
        self.keys = keys
        self.shape = (len(keys), *image_shape)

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
