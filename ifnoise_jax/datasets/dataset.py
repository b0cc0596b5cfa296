"""A named data set in memory, or behind a stream."""

from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError


class Dataset(NamedTuple):
    """Images are uint8, [N, height, width, channels]; labels are class indices.

    Attributes:
        name: as `load_dataset` knows it.
        train_inputs: [N, height, width, channels], or a stream that an array of row numbers indexes.
        train_labels: [N].
        test_inputs: like `train_inputs`.
        test_labels: like `train_labels`.
        class_names: [K].
        clean: whether the training labels are the truth. Clothing1M's are not.
        cycle: the order in which pair-like noise passes through the classes, where it is not 0, 1, 2...
    """

    name: str
    train_inputs: Any
    train_labels: np.ndarray
    test_inputs: Any
    test_labels: np.ndarray
    class_names: tuple[str, ...]
    clean: bool = True
    cycle: tuple[int, ...] | None = None

    @property
    def num_classes(self) -> int:
        return len(self.class_names)


def checked_labels(labels: np.ndarray, num_images: int, num_classes: int, file: object) -> np.ndarray:
    if len(labels) != num_images or num_images == 0:
        raise InputError(f"{file} holds {len(labels)} labels for {num_images} images; replace the file")
    outside = (labels < 0) | (labels >= num_classes)
    if outside.any():
        raise InputError(
            f"{file} holds the label {labels[outside][0]}, outside 0 to {num_classes - 1}; replace the file"
        )
    return labels.astype(np.int32)
