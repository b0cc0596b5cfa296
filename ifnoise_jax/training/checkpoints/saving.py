"""Atomic checkpoints, written while training goes on.

Leaves are stored as host arrays, so any device count opens them.
"""

import concurrent.futures
import contextlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from ...errors import InputError, TrainingError
from ...rows.arrays import PyTree
from ...support.paths import is_remote
from .format_1 import todays_settings
from .stores import OrbaxStore, RemoteStore

FORMAT_VERSION = 3


def require_same(stored: Mapping[str, Any], current: Mapping[str, Any], where: Path) -> None:
    """Refuses to continue a run under other data or settings, and names each difference."""
    current = json.loads(json.dumps(current))
    differences = [
        "the data differs"
        if name.endswith("digest")
        else f"{name} was {stored.get(name)}, now {current.get(name)}"
        for name in dict.fromkeys([*stored, *current])
        if stored.get(name) != current.get(name)
    ]
    if differences:
        raise InputError(f"cannot resume {where}: {'; '.join(dict.fromkeys(differences))}")


class Checkpoints:
    """The newest checkpoint in a folder. The one before is deleted only once the new one is whole."""

    def __init__(self, folder: Any, identity: Mapping[str, Any]) -> None:
        self.folder = folder
        self.identity = identity
        self._is_writer = jax.process_index() == 0
        self._store = (RemoteStore if is_remote(folder) else OrbaxStore)(folder, self._is_writer)
        self._writer = concurrent.futures.ThreadPoolExecutor(1)
        self._writing: concurrent.futures.Future[None] | None = None

    def _write(self, step: int, leaves: Mapping[str, list[np.ndarray]], record: Mapping[str, Any]) -> None:
        if step == self._store.latest_step():
            return
        # Orbax's cost is mostly by the array, so all leaves travel as one run of bytes.
        packed = np.concatenate([leaf.ravel().view(np.uint8) for group in leaves.values() for leaf in group])
        shapes = {name: [(leaf.dtype.name, leaf.shape) for leaf in group] for name, group in leaves.items()}
        header = {"format_version": FORMAT_VERSION, "identity": self.identity, "leaves": shapes, **record}
        try:
            self._store.write(step, packed, header)
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError
            raise TrainingError(
                f"could not write a checkpoint in {self.folder} ({str(error).splitlines()[0][:160]}); "
                "the last one is whole, so free some space and resume"
            ) from error

    def save(self, step: int, trees: Mapping[str, PyTree], record: Mapping[str, Any]) -> None:
        """`trees` are on the host. This waits only for the save before, and raises if that one failed."""
        self.close()
        if self._is_writer:
            leaves = {
                name: list(map(np.asarray, jax.tree.leaves(tree))) for name, tree in sorted(trees.items())
            }
            self._writing = self._writer.submit(self._write, step, leaves, record)

    def close(self) -> None:
        """Waits until the last save is whole."""
        writing = self._writing
        self._writing = None
        if writing:
            writing.result()

    def is_from_before_side_evidence(self) -> bool:
        """Release 0.3 trained on the votes' shares alone, and its unfinished fits go on as they began."""
        with contextlib.suppress(Exception):  # `load` says what is wrong with it
            step = self._store.latest_step()
            return step is not None and self._store.read(step)[1]["format_version"] < 3
        return False

    def load(self) -> tuple[dict[str, list[np.ndarray]], dict[str, Any]] | None:
        """Each tree's leaves and the record, or None where nothing was saved yet."""
        if (step := self._store.latest_step()) is None:
            return None
        try:
            packed, record = self._store.read(step)
        except Exception as error:  # Orbax raises a bare Exception for unreadable arrays
            raise InputError(
                f"the checkpoint in {self.folder} is damaged; delete it to start afresh"
            ) from error
        if record["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"the checkpoint in {self.folder} is from a newer ifnoise_jax; upgrade to open it"
            )
        require_same(todays_settings(record["identity"], self.identity), self.identity, self.folder)
        offset = 0
        leaves: dict[str, list[np.ndarray]] = {name: [] for name in record["leaves"]}
        for name in sorted(leaves):
            for dtype, shape in record["leaves"][name]:
                leaves[name].append(np.ndarray(shape, jax.numpy.dtype(dtype), packed, offset).copy())
                offset += leaves[name][-1].nbytes
        return leaves, record
