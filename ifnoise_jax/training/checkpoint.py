"""Atomic checkpoints through Orbax. Leaves are stored as host arrays, so any device count opens them."""

import contextlib
import json
import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from ..errors import InputError, TrainingError
from ..runtime.arrays import PyTree

FORMAT_VERSION = 1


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


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Orbax's failures reach the caller as exceptions, so its log would only repeat them."""
    logger = logging.getLogger("absl")
    before = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(before)


class Checkpoints:
    """The newest checkpoint in a folder. The one before is deleted only once the new one is whole."""

    @_quietly()
    def __init__(self, folder: Path, identity: Mapping[str, Any]) -> None:
        import orbax.checkpoint as orbax

        self._orbax, self.folder, self.identity = orbax, folder.resolve(), identity
        self._is_writer = jax.process_index() == 0
        self.folder.mkdir(parents=True, exist_ok=True)
        # The state is replicated, so each process acts alone and only the first writes.
        alone = orbax.options.MultiprocessingOptions(
            primary_host=jax.process_index(),
            active_processes={jax.process_index()},
            barrier_sync_key_prefix=f"process{jax.process_index()}",
        )
        self._manager = orbax.CheckpointManager(
            self.folder,
            options=orbax.CheckpointManagerOptions(
                max_to_keep=1,
                create=False,
                enable_async_checkpointing=False,
                cleanup_tmp_directories=self._is_writer,
                multiprocessing_options=alone,
            ),
        )

    @_quietly()
    def save(self, step: int, trees: Mapping[str, PyTree], record: Mapping[str, Any]) -> None:
        if not self._is_writer or step == self._manager.latest_step():
            return
        leaves = {
            name: [np.asarray(leaf) for leaf in jax.tree.leaves(tree)] for name, tree in sorted(trees.items())
        }
        # Orbax's cost is mostly by the array, so all leaves travel as one run of bytes.
        packed = np.concatenate([leaf.ravel().view(np.uint8) for group in leaves.values() for leaf in group])
        shapes = {name: [(leaf.dtype.name, leaf.shape) for leaf in group] for name, group in leaves.items()}
        header = {"format_version": FORMAT_VERSION, "identity": self.identity, "leaves": shapes, **record}
        arguments = self._orbax.args
        try:
            self._manager.save(
                step,
                args=arguments.Composite(
                    arrays=arguments.PyTreeSave({"packed": packed}), record=arguments.JsonSave(header)
                ),
            )
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError
            raise TrainingError(
                f"could not write a checkpoint in {self.folder} ({str(error).splitlines()[0][:160]}); "
                "the last one is whole, so free some space and resume"
            ) from error

    @_quietly()
    def load(self) -> tuple[dict[str, list[np.ndarray]], dict[str, Any]] | None:
        """Each tree's leaves and the record, or None where nothing was saved yet."""
        step = self._manager.latest_step()
        if step is None:
            return None
        arguments = self._orbax.args
        as_numpy = {"packed": self._orbax.RestoreArgs(restore_type=np.ndarray)}
        try:
            stored = self._manager.restore(
                step,
                args=arguments.Composite(
                    arrays=arguments.PyTreeRestore(restore_args=as_numpy), record=arguments.JsonRestore()
                ),
            )
        except Exception as error:  # Orbax raises a bare Exception for unreadable arrays
            raise InputError(
                f"the checkpoint in {self.folder} is damaged; delete it to start afresh"
            ) from error
        record = stored["record"]
        if record["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"the checkpoint in {self.folder} is from a newer ifnoise_jax; upgrade to open it"
            )
        require_same(record["identity"], self.identity, self.folder)
        packed, offset = stored["arrays"]["packed"], 0
        leaves: dict[str, list[np.ndarray]] = {name: [] for name in record["leaves"]}
        for name in sorted(leaves):
            for dtype, shape in record["leaves"][name]:
                leaves[name].append(np.ndarray(shape, jax.numpy.dtype(dtype), packed, offset).copy())
                offset += leaves[name][-1].nbytes
        return leaves, record
