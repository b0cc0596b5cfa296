"""Where a checkpoint's bytes and header go: through Orbax to a disk, or as two objects to a remote store."""

import contextlib
import json
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from ...support.paths import make_folder

Header = dict[str, Any]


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


class OrbaxStore:
    @_quietly()
    def __init__(self, folder: Path, is_writer: bool) -> None:
        import orbax.checkpoint as orbax

        self._orbax = orbax
        folder.mkdir(parents=True, exist_ok=True)
        # Every process holds the whole state on its host, so each acts alone and only the first writes.
        alone = orbax.options.MultiprocessingOptions(
            primary_host=jax.process_index(),
            active_processes={jax.process_index()},
            barrier_sync_key_prefix=f"process{jax.process_index()}",
        )
        self._manager = orbax.CheckpointManager(
            folder.resolve(),
            options=orbax.CheckpointManagerOptions(
                max_to_keep=1,
                create=False,
                enable_async_checkpointing=False,
                cleanup_tmp_directories=is_writer,
                multiprocessing_options=alone,
            ),
        )

    def latest_step(self) -> int | None:
        return self._manager.latest_step()

    @_quietly()
    def write(self, step: int, packed: np.ndarray, header: Header) -> None:
        kinds = self._orbax.args
        self._manager.save(
            step,
            args=kinds.Composite(arrays=kinds.PyTreeSave({"packed": packed}), record=kinds.JsonSave(header)),
        )

    @_quietly()
    def read(self, step: int) -> tuple[np.ndarray, Header]:
        kinds = self._orbax.args
        as_numpy = {"packed": self._orbax.RestoreArgs(restore_type=np.ndarray)}
        wanted = kinds.Composite(
            arrays=kinds.PyTreeRestore(restore_args=as_numpy), record=kinds.JsonRestore()
        )
        stored = self._manager.restore(step, args=wanted)
        return stored["arrays"]["packed"], stored["record"]


class RemoteStore:
    """Object stores cannot rename, so a mark, STEP.whole, is written last, and deleted first."""

    _PARTS = ("whole", "json", "bytes")

    def __init__(self, folder: Any, is_writer: bool) -> None:
        self._folder = folder
        if is_writer:
            make_folder(folder)

    def _steps(self, part: str) -> list[int]:
        self._folder.fs.invalidate_cache()
        names = [path.name for path in self._folder.iterdir()] if self._folder.exists() else []
        return [
            int(step)
            for name in names
            if (step := name.removesuffix(f".{part}")) != name and step.isdecimal()
        ]

    def latest_step(self) -> int | None:
        return max(self._steps("whole"), default=None)

    def write(self, step: int, packed: np.ndarray, header: Header) -> None:
        for part, content in zip(
            self._PARTS[::-1], (packed.tobytes(), json.dumps(header).encode(), b"\n"), strict=True
        ):
            (self._folder / f"{step}.{part}").write_bytes(content)
        for part in self._PARTS:
            for old in set(self._steps(part)) - {step}:
                (self._folder / f"{old}.{part}").unlink()

    def read(self, step: int) -> tuple[np.ndarray, Header]:
        packed, header = ((self._folder / f"{step}.{part}").read_bytes() for part in ("bytes", "json"))
        return np.frombuffer(packed, np.uint8), json.loads(header)
