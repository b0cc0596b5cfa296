"""CIFAR-10 and CIFAR-100, from the binary version."""

from pathlib import Path

import numpy as np

from ..errors import InputError
from .dataset import Dataset, checked_labels
from .official_files import Download, OfficialFiles, locate

_ADDRESS = "https://www.cs.toronto.edu/~kriz/"
CIFAR10 = OfficialFiles(
    "cifar10",
    (*(f"data_batch_{number}.bin" for number in range(1, 6)), "test_batch.bin"),
    (
        Download(
            _ADDRESS + "cifar-10-binary.tar.gz",
            "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd",
        ),
    ),
    ("cifar-10-batches-bin",),
)
CIFAR100 = OfficialFiles(
    "cifar100",
    ("train.bin", "test.bin", "fine_label_names.txt"),
    (
        Download(
            _ADDRESS + "cifar-100-binary.tar.gz",
            "58a81ae192c23a4be8b1804d68e518ed807d710a4eb253b1f2a199162a40d8ec",
        ),
    ),
    ("cifar-100-binary",),
)
_CIFAR10_NAMES = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")
# The total-variation paper passes pair-like noise between classes that look alike.
_CIFAR10_CYCLE = (0, 8, 1, 9, 2, 4, 6, 3, 5, 7)
_PIXELS = 3 * 32 * 32


def _read_records(path: Path, label_bytes: int, num_classes: int) -> np.ndarray:
    content = np.fromfile(path, np.uint8)
    size = label_bytes + _PIXELS
    if len(content) % size or len(content) == 0:
        raise InputError(
            f"{path} is truncated: {len(content)} bytes are not whole images of {size}; replace the file"
        )
    records = content.reshape(-1, size)
    checked_labels(records[:, label_bytes - 1], len(records), num_classes, path)
    return records


def _split(records: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    images = records[:, -_PIXELS:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
    return np.ascontiguousarray(images), records[:, -_PIXELS - 1].astype(np.int32)


def _require_official_sizes(paths: list[Path], parts: list[np.ndarray], sizes: tuple[int, ...]) -> None:
    """Catches a file that was cut between two images, where another shows that this is the full set."""
    if any(len(part) == size for part, size in zip(parts, sizes, strict=True)):
        for path, part, size in zip(paths, parts, sizes, strict=True):
            if len(part) != size:
                raise InputError(f"{path} holds {len(part)} images, not {size}; replace the file")


def load_cifar10(data_dir: Path | None) -> Dataset:
    paths = locate(CIFAR10, data_dir)
    batches = [_read_records(path, 1, 10) for path in paths]
    _require_official_sizes(paths, batches, (10_000,) * 6)
    train = _split(np.concatenate(batches[:5]))
    test = _split(batches[5])
    return Dataset("cifar10", *train, *test, _CIFAR10_NAMES, cycle=_CIFAR10_CYCLE)


def load_cifar100(data_dir: Path | None) -> Dataset:
    *paths, names_path = locate(CIFAR100, data_dir)
    train, test = parts = [_read_records(path, 2, 100) for path in paths]
    _require_official_sizes(paths, parts, (50_000, 10_000))
    names = tuple(names_path.read_text().split())
    if len(names) != 100:
        raise InputError(f"{names_path} holds {len(names)} names, not 100; replace the file")
    superclass = np.zeros(100, int)
    superclass[train[:, 1]] = train[:, 0]
    cycle = tuple(np.argsort(superclass, kind="stable").tolist())
    return Dataset("cifar100", *_split(train), *_split(test), names, cycle=cycle)
