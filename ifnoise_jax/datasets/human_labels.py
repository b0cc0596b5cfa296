"""The human labels of CIFAR-10N and CIFAR-100N (Wei et al., 2022), read without PyTorch."""

import codecs
import pickle
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError, require_known
from .dataset import Dataset, checked_labels
from .official_files import Download, OfficialFiles, locate


def _official(name: str, checksum: str) -> OfficialFiles:
    address = "https://github.com/UCSC-REAL/cifar-10-100n/raw/main/data/"
    return OfficialFiles("cifar-n", (name,), (Download(address + name, checksum),))


_FILES = {
    "cifar10": _official(
        "CIFAR-10_human.pt", "873e69c39cb9b5e97fb6bae2d60bb59b38a5cbc31d2b868f7903dcb2b9dd2310"
    ),
    "cifar100": _official(
        "CIFAR-100_human.pt", "bd2d80409754d420292d622e15e25248ba21e37d27429efac49c8da723f44394"
    ),
}
_LABEL_SETS = {
    "cifar10": {
        "worst": "worse_label",
        "aggregate": "aggre_label",
        **{f"random{number}": f"random_label{number}" for number in (1, 2, 3)},
        "clean": "clean_label",
    },
    "cifar100": {"noisy": "noisy_label", "fine": "noisy_label", "clean": "clean_label"},
}


class _Stored:
    """Stands in for NumPy's array and dtype, so that nothing in the file reaches NumPy's own unpickling."""

    state: Any

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def integers(self) -> np.ndarray:
        _, _, dtype, _, content = self.state
        if dtype.arguments[0][0] not in "iu":
            raise ValueError("its labels are not integers")
        return np.frombuffer(content, dtype.state[1] + dtype.arguments[0])


class _ArraysOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("_codecs", "encode"):
            return lambda text, _: codecs.latin_1_encode(text)[0]
        if module.split(".")[0] == "numpy" and name in ("_reconstruct", "ndarray", "dtype"):
            return _Stored
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}")


def _read(path: Path, keys: tuple[str, ...]) -> list[np.ndarray]:
    try:
        with zipfile.ZipFile(path) as archive:
            member = next(name for name in archive.namelist() if name.endswith("data.pkl"))
            stored = _ArraysOnly(archive.open(member)).load()
        values = [stored[key] for key in keys]
        return [value.integers() if isinstance(value, _Stored) else np.array(value, int) for value in values]
    except Exception as error:  # a damaged pickle can raise anything
        raise InputError(
            f"{path} is truncated or is not a CIFAR-N file ({error}); replace the file"
        ) from None


def check_label_set(dataset_name: str, label_set: str) -> None:
    if dataset_name not in _FILES:
        raise InputError(f"human labels exist for cifar10 and cifar100, not for {dataset_name}")
    require_known(f"set of human labels for {dataset_name}", label_set, _LABEL_SETS[dataset_name])


def human_labels(dataset: Dataset, label_set: str, data_dir: Path | None) -> np.ndarray:
    check_label_set(dataset.name, label_set)
    (path,) = locate(_FILES[dataset.name], data_dir)
    labels, clean = _read(path, (_LABEL_SETS[dataset.name][label_set], "clean_label"))
    labels = checked_labels(labels, len(dataset.train_labels), dataset.num_classes, path)
    if not np.array_equal(clean, dataset.train_labels):
        raise InputError(f"{path} does not match these images: they must be in the official order")
    return labels
