"""MNIST and Fashion-MNIST, from their IDX files."""

import gzip
import math
import zlib
from pathlib import Path

import numpy as np

from ..errors import InputError
from .dataset import Dataset, checked_labels
from .official_files import Download, OfficialFiles, locate

_NAMES = (
    "train-images-idx3-ubyte.gz",
    "train-labels-idx1-ubyte.gz",
    "t10k-images-idx3-ubyte.gz",
    "t10k-labels-idx1-ubyte.gz",
)


def _downloads(address: str, *checksums: str) -> tuple[Download, ...]:
    return tuple(Download(address + name, checksum) for name, checksum in zip(_NAMES, checksums, strict=True))


MNIST = OfficialFiles(
    "mnist",
    _NAMES,
    _downloads(
        "https://storage.googleapis.com/cvdf-datasets/mnist/",
        "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
        "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
        "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
        "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
    ),
    ("MNIST/raw",),
)
FASHION_MNIST = OfficialFiles(
    "fashion-mnist",
    _NAMES,
    _downloads(
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
        "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84",
        "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845",
        "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073",
        "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5",
    ),
    ("FashionMNIST/raw",),
    Path("/usr/share/datasets/fashion-mnist"),
)
_GARMENTS = (
    "T-shirt/top",
    "Trouser",
    "Pullover",
    "Dress",
    "Coat",
    "Sandal",
    "Shirt",
    "Sneaker",
    "Bag",
    "Ankle boot",
)


def _read_idx(path: Path, rank: int) -> np.ndarray:
    try:
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise InputError(f"{path} is truncated or damaged; replace the file") from None
    start = 4 + 4 * rank
    if len(content) < start or content[:4] != bytes([0, 0, 8, rank]):
        raise InputError(
            f"{path} is not an IDX file of {'images' if rank == 3 else 'labels'}; replace the file"
        )
    shape = np.frombuffer(content, ">u4", rank, 4).tolist()
    if len(content) - start != math.prod(shape):
        raise InputError(
            f"{path} is truncated or damaged: it holds {len(content) - start} of {math.prod(shape)} bytes; "
            "replace the file"
        )
    return np.frombuffer(content, np.uint8, offset=start).reshape(shape)


def _load(files: OfficialFiles, data_dir: Path | None, class_names: tuple[str, ...]) -> Dataset:
    paths = locate(files, data_dir)

    def split(images_path: Path, labels_path: Path) -> tuple[np.ndarray, np.ndarray]:
        images = _read_idx(images_path, 3)[..., None]
        return images, checked_labels(_read_idx(labels_path, 1), len(images), 10, labels_path)

    return Dataset(files.title, *split(paths[0], paths[1]), *split(paths[2], paths[3]), class_names)


def load_mnist(data_dir: Path | None) -> Dataset:
    return _load(MNIST, data_dir, tuple("0123456789"))


def load_fashion_mnist(data_dir: Path | None) -> Dataset:
    return _load(FASHION_MNIST, data_dir, _GARMENTS)
