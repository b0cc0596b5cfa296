"""What encoders give and learners take."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError

DENSE = "dense"


class Features(NamedTuple):
    """Rows as numbers: one dense array, and by name any blocks that must stay sparse, such as word counts."""

    dense: np.ndarray
    sparse: Mapping[str, Any] = {}

    @property
    def num_rows(self) -> int:
        return len(self.dense)

    def require_shape(self, wanted: tuple[int, ...]) -> None:
        if (shape := tuple(self.dense.shape[1:])) != wanted:
            raise InputError(f"the model takes rows of shape {wanted}, not {shape}")

    def take(self, rows: Any) -> "Features":
        return Features(self.dense[rows], {name: block[rows] for name, block in self.sparse.items()})

    def flat(self) -> "Features":
        return self._replace(dense=self.dense.reshape(self.num_rows, -1).astype(np.float32, copy=False))

    def block(self, name: str) -> Any:
        return self.dense if name == DENSE else self.sparse[name]


class TestSet(NamedTuple):
    features: Features
    labels: Any  # an array of classes; or a `Tagged`
    numbers: np.ndarray  # of its rows in their file, from 1
    previews: Any = None  # what a pretrained encoder reads of them, until the run's state takes it
