"""scikit-learn's 8 x 8 digits, and SVHN's photographed ones."""

from pathlib import Path

import numpy as np

from ..errors import InputError
from .dataset import Dataset, checked_labels
from .official_files import Download, OfficialFiles, locate

_CLASS_NAMES = tuple("0123456789")
_SVHN_ADDRESS = "http://ufldl.stanford.edu/housenumbers/"
SVHN = OfficialFiles(
    "svhn",
    ("train_32x32.mat", "test_32x32.mat"),
    (
        Download(
            _SVHN_ADDRESS + "train_32x32.mat",
            "435e94d69a87fde4fd4d7f3dd208dfc32cb6ae8af2240d066de1df7508d083b8",
        ),
        Download(
            _SVHN_ADDRESS + "test_32x32.mat",
            "cdce80dfb2a2c4c6160906d0bd7c68ec5a99d7ca4831afa54f09182025b6a75b",
        ),
    ),
)


def load_digits(data_dir: Path | None) -> Dataset:
    """1,347 training and 450 test images, always the same ones."""
    from sklearn import datasets

    pixels, labels = datasets.load_digits(return_X_y=True)
    images = pixels.reshape(-1, 8, 8, 1).astype(np.uint8)
    labels = labels.astype(np.int32)
    # NumPy promises that the legacy generator's stream never changes.
    test, train = np.split(np.random.RandomState(0).permutation(len(labels)), [450])
    return Dataset("digits", images[train], labels[train], images[test], labels[test], _CLASS_NAMES)


def _read_svhn(path: Path) -> tuple[np.ndarray, np.ndarray]:
    from scipy.io import loadmat

    try:
        stored = loadmat(path)
        images = np.ascontiguousarray(stored["X"].transpose(3, 0, 1, 2))
        labels = stored["y"].ravel()
    except Exception as error:  # SciPy raises half a dozen kinds for a short file
        raise InputError(
            f"{path} is truncated or is not SVHN's cropped digits ({error}); replace the file"
        ) from None
    return images, checked_labels(np.where(labels == 10, 0, labels), len(images), 10, path)


def load_svhn(data_dir: Path | None) -> Dataset:
    train, test = locate(SVHN, data_dir)
    return Dataset("svhn", *_read_svhn(train), *_read_svhn(test), _CLASS_NAMES)
