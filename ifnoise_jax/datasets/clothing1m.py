"""Clothing1M (Xiao et al., 2015), streamed from disk. Its authors give it out on request."""

from pathlib import Path

import numpy as np

from ..errors import InputError
from ..support.images import open_image, square_pixels
from .dataset import Dataset, checked_labels
from .streams import ImageStream

_CLASS_NAMES = (
    "T-Shirt", "Shirt", "Knitwear", "Chiffon", "Sweater", "Hoodie", "Windbreaker",
    "Jacket", "Downcoat", "Suit", "Shawl", "Dress", "Vest", "Underwear",
)  # fmt: skip
_TRAIN = ("noisy_train_key_list.txt", "noisy_label_kv.txt")
_TEST = ("clean_test_key_list.txt", "clean_label_kv.txt")
_SIZE = 224
_SIZE_BEFORE_CROP = 256


def _find_lists(data_dir: Path | None) -> tuple[Path, Path]:
    """The folder that the images' paths start from, and the one that holds the lists."""
    for root in (data_dir, data_dir / "clothing1m", data_dir / "clothing1M") if data_dir else ():
        for folder in (root, root / "annotations"):
            missing = [name for name in _TRAIN + _TEST if not (folder / name).is_file()]
            if not missing:
                return root, folder
            if len(missing) < 4:
                raise InputError(f"{folder / missing[0]} is missing; clothing1m needs it")
    raise InputError(
        f"clothing1m has no download: give as --data-dir the folder with {', '.join(_TRAIN + _TEST)}"
    )


def _read_split(root: Path, keys_path: Path, labels_path: Path) -> tuple[ImageStream, np.ndarray]:
    label_of = {}
    for number, line in enumerate(labels_path.read_text("utf-8-sig").splitlines(), 1):
        fields = line.strip().rsplit(maxsplit=1)
        if len(fields) == 2 and fields[1].isdecimal():
            label_of[fields[0]] = int(fields[1])
        elif fields:
            raise InputError(f"line {number} of {labels_path} is not `path label`; replace the file")
    keys = [line.strip() for line in keys_path.read_text("utf-8-sig").splitlines() if line.strip()]
    for key in keys:
        if key not in label_of:
            raise InputError(f"{labels_path} has no label for {key}, which {keys_path.name} lists")
        if not (root / key).is_file():
            raise InputError(f"{root / key} is missing; {keys_path.name} lists it")
    labels = checked_labels(
        np.array([label_of[key] for key in keys]), len(keys), len(_CLASS_NAMES), labels_path
    )

    def read(key: bytes) -> np.ndarray:
        return square_pixels(
            open_image(root / key.decode(), _SIZE_BEFORE_CROP), _SIZE, _SIZE / _SIZE_BEFORE_CROP
        )

    return ImageStream(read, np.array([key.encode() for key in keys]), (_SIZE, _SIZE, 3)), labels


def load_clothing1m(data_dir: Path | None) -> Dataset:
    root, lists = _find_lists(data_dir)
    train, test = (_read_split(root, lists / keys, lists / labels) for keys, labels in (_TRAIN, _TEST))
    return Dataset("clothing1m", *train, *test, _CLASS_NAMES, clean=False)
