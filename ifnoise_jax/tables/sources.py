"""A user's file or folder, opened: a table, a folder of images, or an npz file of arrays."""

import zipfile
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..encoders.columns import IMAGE_SUFFIXES
from ..encoders.preprocessing import MAX_IMAGES
from ..errors import InputError, require_known
from ..runtime.arrays import MAX_VALUES
from .sheets import TABLE_SUFFIXES, Sheet, cell_text, read_sheet, require_file

FOLDER_IMAGE, FOLDER_LABEL = "image", "label"


def read_image_folder(folder: Path) -> tuple[Sheet, list[str]]:
    """A row an image, labelled by its top subfolder; and the other files, hidden ones aside."""
    images: list[Path] = []
    others: list[Path] = []
    for path in folder.rglob("*"):
        relative = path.relative_to(folder)
        if not path.is_dir() and not any(part.startswith((".", "__MACOSX")) for part in relative.parts):
            (images if path.suffix.lower() in IMAGE_SUFFIXES else others).append(relative)
        if len(images) > MAX_IMAGES:
            raise InputError(f"{folder} is past the limit of {MAX_IMAGES:,} images; take a sample of it")
    if not images:
        raise InputError(f"{folder} holds no images ({', '.join(IMAGE_SUFFIXES)})")
    images.sort()
    cells = {
        FOLDER_IMAGE: [path.as_posix() for path in images],
        FOLDER_LABEL: [path.parts[0] if len(path.parts) > 1 else "" for path in images],
    }
    return Sheet(folder, dict(cells), range(1, len(images) + 1)), sorted(map(Path.as_posix, others))


def read_table(path: Path, wanted: Collection[str], sheet_name: str | None) -> tuple[Sheet, list[str]]:
    """A table or a folder, and the files that were passed over."""
    if path.is_dir():
        return read_image_folder(path)
    require_file(path)
    require_known("kind of file", path.suffix.lower(), (*TABLE_SUFFIXES, ".npz"))
    return read_sheet(path, wanted, sheet_name), []


def is_arrays(path: Path) -> bool:
    return path.suffix.lower() == ".npz"


class Arrays(NamedTuple):
    path: Path
    named: dict[str, np.ndarray]

    def require(self, name: str) -> np.ndarray:
        require_known(f"array in {self.path.name}:", name, self.named)
        return self.named[name]

    def part(self, test: bool) -> "Arrays":
        """The arrays with "test" in their names, or the others."""
        return Arrays(
            self.path, {name: array for name, array in self.named.items() if ("test" in name.lower()) == test}
        )

    def features_name(self, left_out: Collection[str], num_rows: int | None = None) -> str:
        found = [name for name, array in self.named.items() if array.ndim > 1 and name not in left_out]
        found = [name for name in found if len(self.named[name]) == num_rows] or found
        if len(found) != 1:
            raise InputError(
                f"{self.path} must hold one array of features, with a row an example, but holds "
                + (f"{', '.join(found)}; leave the others out with --ignore" if found else "none")
            )
        return found[0]

    def text_columns(self, name: str, num_rows: int) -> list[list[str]]:
        """The array's columns as text. Where there are several, as there are annotators, -1 is a blank."""
        array = self.require(name)
        if array.ndim not in (1, 2) or len(array) != num_rows:
            found = len(array) if array.ndim in (1, 2) else f"shape {array.shape} of"
            raise InputError(f"{self.path} has {num_rows} rows of features but {found} values in {name!r}")
        columns = (array.astype(str) if array.dtype.kind == "S" else array).reshape(num_rows, -1).T.tolist()
        return [
            ["" if cell == -1 and len(columns) > 1 else cell_text(cell) for cell in column]
            for column in columns
        ]


def read_arrays(path: Path) -> Arrays:
    require_file(path)
    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        if unpacked > 8 * MAX_VALUES:
            raise InputError(f"{path} unpacks to more than the limit of {8 * MAX_VALUES // 10**6:,} MB")
        with np.load(path, allow_pickle=False) as stored:
            return Arrays(path, {name: np.asarray(stored[name]) for name in stored.files})
    except InputError:
        raise
    except (zipfile.BadZipFile, ValueError, EOFError) as error:
        raise InputError(
            f"{path} is damaged, or holds more than plain arrays of numbers and text ({error})"
        ) from None
