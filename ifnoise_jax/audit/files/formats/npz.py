"""An npz file of arrays."""

import zipfile
import zlib
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ....errors import InputError, require_known
from ....rows.arrays import MAX_VALUES
from ....rows.labels import is_one_hot
from ..limits import require_file, require_unpacked, unpacked_limit
from ..sheets import cell_text


def is_arrays(path: object) -> bool:
    return isinstance(path, Path) and path.suffix.lower() == ".npz"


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

    def text_columns(self, name: str, num_rows: int, notes: list[str] | None = None) -> list[list[str]]:
        """Its columns as text. Among several annotators, -1 is a blank unless it is one of two classes."""
        array = self.require(name)
        if array.ndim not in (1, 2) or len(array) != num_rows:
            found = len(array) if array.ndim in (1, 2) else f"shape {array.shape} of"
            raise InputError(f"{self.path} has {num_rows} rows of features but {found} values in {name!r}")
        if array.dtype.kind in "biuf" and is_one_hot(array):
            array = array.argmax(1)
            ([] if notes is None else notes).append(f"Read {name!r} as one-hot: each row marks its class.")
        columns = (array.astype(str) if array.dtype.kind == "S" else array).reshape(num_rows, -1).T.tolist()
        has_gaps = len(columns) > 1 and len({cell for column in columns for cell in column} - {-1}) > 1
        return [["" if has_gaps and cell == -1 else cell_text(cell) for cell in column] for column in columns]


def read_arrays(path: Path) -> Arrays:
    require_file(path)
    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        require_unpacked(path, unpacked, unpacked_limit(path, 8 * MAX_VALUES, 2**28))
        with np.load(path, allow_pickle=False) as stored:
            return Arrays(path, {name: np.asarray(stored[name]) for name in stored.files})
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError) as error:
        raise InputError(
            f"{path} is damaged, or holds more than plain arrays of numbers and text ({error})"
        ) from None
