"""The peak memory of two processes that train on a folder of images and rank its labels, at two sizes."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from PIL import Image

from ..papers.made_data import made_images
from ..store import load_figures, save_figures
from .measuring import IFNOISE, free_address, measure

_ROWS = (10_000, 100_000)
_CLASSES = 100
_PIXELS = 32


def _write_images(folder: Path, count: int) -> None:
    images, labels = made_images(count, _CLASSES, _PIXELS)
    for row, label in enumerate(labels):
        (folder / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(images[row]).save(folder / str(label) / f"{row}.bmp")


def _peaks(count: int) -> list[float]:
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(2) as pool:
        _write_images(Path(scratch, "images"), count)
        command = [*IFNOISE, "train", Path(scratch, "images"), "--out", Path(scratch, "run")]
        command += ["--method", "tv-if", "--model", "mlp", "--image-size", _PIXELS, "--epochs", 2]
        command += ["--coordinator", free_address(), "--processes", 2, "--process-id"]
        return list(pool.map(lambda host: measure(*command, host)["peak_gb"], (0, 1)))


def host_memory_sentence() -> str:
    small, large = (max(load_figures("hosts")[str(count)]) for count in _ROWS)
    growth = 1e9 * (large - small) / (_ROWS[1] - _ROWS[0])
    return (
        f"The larger process peaks at {small:.2f} GB with {_ROWS[0]:,} images in {_CLASSES} classes, "
        f"and at {large:.2f} GB with {_ROWS[1]:,}: {growth:,.0f} bytes for each further row.\n"
    )


if __name__ == "__main__":
    save_figures("hosts", {count: _peaks(count) for count in _ROWS})
