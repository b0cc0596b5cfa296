"""A user's folder of images as a data set that stays on disk, for training over several hosts."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from ...datasets.dataset import Dataset
from ...datasets.streams import ImageStream
from ...errors import InputError
from ...support.images import levels_of, open_image, square_pixels, unreadable_reason
from ..files.class_names import Classes, find_classes
from ..files.formats.image_folders import FOLDER_IMAGE, FOLDER_LABEL, read_image_folder
from ..files.sheets import ReaderOptions, Sheet, listed

_MOST_IMAGES = 20_000_000


def load_own_images(folder: Path, test: Path | None, size: int, tell: Callable[[str], object]) -> Dataset:
    """Only each file's header is read before training."""
    sheet = read_image_folder(folder, ReaderOptions(most_images=_MOST_IMAGES))
    classes = find_classes(sheet.text(FOLDER_LABEL), str(folder), as_classes=True)
    levels = levels_of(sheet.folder / name for name in sheet.text(FOLDER_IMAGE))

    def streamed(sheet: Sheet, classes: Classes) -> tuple[ImageStream, np.ndarray]:
        names = np.array(sheet.text(FOLDER_IMAGE))
        labels = classes.indices(sheet.text(FOLDER_LABEL))
        usable = (labels >= 0) & np.array([unreadable_reason(sheet.folder / name) is None for name in names])
        if not usable.all():
            sheet.notes.append(
                f"Unreadable or in no training class, and left out: {listed(names[~usable].tolist())}."
            )
        if not usable.any():
            raise InputError(f"{sheet.path} holds no readable image in a class's subfolder")
        for note in sheet.notes:
            tell(note)
        stream = ImageStream(
            lambda name: square_pixels(open_image(sheet.folder / name, size, levels), size),
            names[usable],
            (size, size, 3),
        )
        return stream, labels[usable]

    if levels:
        tell(
            f"Images of more than 8 bits are all scaled alike: {levels[0]:g} is black, and {levels[1]:g} "
            "white."
        )
    inputs, labels = streamed(sheet, classes)
    scored = inputs.subset(slice(0)), labels[:0]
    if test := test or sheet.test_part:
        scored = streamed(
            read_image_folder(test, ReaderOptions(for_training=False, most_images=_MOST_IMAGES)), classes
        )
    return Dataset(folder.name, inputs, labels, *scored, classes.names, clean=False)
