"""The named data sets, and the noise that is planted in them."""

from pathlib import Path

from ..errors import InputError, require_known
from .cifar import load_cifar10, load_cifar100
from .clothing1m import load_clothing1m
from .dataset import Dataset
from .digits import load_digits, load_svhn
from .mnist import load_fashion_mnist, load_mnist
from .tfds import load_tfds

DATASETS = {
    "digits": load_digits,
    "mnist": load_mnist,
    "fashion-mnist": load_fashion_mnist,
    "svhn": load_svhn,
    "cifar10": load_cifar10,
    "cifar100": load_cifar100,
    "clothing1m": load_clothing1m,
}


def is_named(name: str) -> bool:
    return name in DATASETS or name.startswith("tfds:")


def load_dataset(name: str, data_dir: str | Path | None = None) -> Dataset:
    """A named data set. Its files come from `data_dir`, the system, the cache or a download.

    Args:
        name: digits, mnist, fashion-mnist, svhn, cifar10, cifar100, clothing1m or `tfds:NAME`.
        data_dir: a folder that holds the official files.

    Returns:
        Its images and labels.
    """
    folder = None if data_dir is None else Path(data_dir)
    if folder and not folder.is_dir():
        raise InputError(f"the data folder {folder} does not exist")
    if name.startswith("tfds:"):
        return load_tfds(name.removeprefix("tfds:"), folder)
    require_known("data set", name, [*DATASETS, "tfds:NAME"])
    return DATASETS[name](folder)
