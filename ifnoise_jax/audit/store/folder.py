"""The run folder. `metrics.json` is written last, so a folder that has it holds a whole run."""

import contextlib
import itertools
import os
import shutil
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import filelock
import jax
from jax.experimental import multihost_utils

from ...errors import InputError
from ...support.paths import is_remote
from ...training.checkpoints.format_1 import todays_settings
from ...training.checkpoints.saving import require_same
from ..files.run_files import (
    CONFIG,
    FORMAT_VERSION,
    METRICS,
    OF_EVERY_RUN,
    package_versions,
    read_json,
    write_json,
)
from .format_2 import todays_metrics
from .ownership import (
    Owned,
    digest_of,
    is_a_runs_config,
    is_edited,
    is_whole,
    owned_files,
    record,
)

_SCRATCH, _LOCK = ".ifnoise-writing", ".ifnoise-lock"


class Busy(InputError):
    """Another process holds the folder."""


def unused_path(name: str) -> Path:
    """runs/NAME, or runs/NAME-2 and so on."""
    paths = (Path("runs", f"{name}-{number}" if number > 1 else name) for number in itertools.count(1))
    return next(path for path in paths if not path.exists())


def wait_for_other_hosts(name: str) -> None:
    if jax.process_count() > 1:
        multihost_utils.sync_global_devices(name)


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The system frees the lock of a killed run. A run that writes nothing leaves no folder behind."""
    new = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / _LOCK).acquire(blocking=False)
    except filelock.Timeout:
        raise Busy(f"another run is working in {folder}; wait for it, or choose another --out") from None
    try:
        with lock:
            try:
                yield
            finally:
                shutil.rmtree(folder / _SCRATCH, ignore_errors=True)
                with contextlib.suppress(OSError):
                    (folder / _LOCK).unlink()
    finally:
        with contextlib.suppress(OSError):
            for path in new:
                path.rmdir()


def _free_name(path: Path) -> Path:
    stem, dot, suffix = path.name.partition(".")
    paths = (
        path.with_name(f"{stem}_edited{f'_{number}' * (number > 1)}{dot}{suffix}")
        for number in itertools.count(1)
    )
    return next(path for path in paths if not os.path.lexists(path))


class RunFolder:
    """An earlier run's results stay in place until this one's are whole."""

    def __init__(self, path: Path, overwrite: bool = False, resume: bool = False) -> None:
        self.path = path
        self.overwrite = overwrite
        self.resume = resume
        self.checkpoints = path / "checkpoints"
        self.is_writer = jax.process_index() == 0
        self._started = self.checkpoints / CONFIG
        self._inputs: list[Path] = []
        self.address: Any = path  # as the user knows it
        self.saving: Any = self.checkpoints  # where the trainer writes its checkpoints
        if is_remote(path):
            raise InputError(f"reviews need a local folder; copy {path} to this machine first")
        if path.exists() and not path.is_dir():
            raise InputError(f"{path} is a file; --out must be a folder")

    @property
    def name_to_paste(self) -> str:
        """A remote run is reviewed in a local copy."""
        return str(self.path.absolute()) if self.address is self.path else self.address.name

    def _holds_an_input(self, path: Path) -> bool:
        return path.exists() and any(
            each.samefile(path) or path.resolve() in each.resolve().parents for each in self._inputs
        )

    def _require_room(self, names: Collection[str]) -> None:
        owned = owned_files(self.path)
        for path in (self.path / name for name in names):
            if self._holds_an_input(path):
                raise InputError(
                    f"{path} is this run's input, and would be written over; choose another --out"
                )
            if os.path.lexists(path) and path.name not in owned:
                raise InputError(
                    f"{path} is in the way, and no run wrote it; move it, or choose another --out"
                )

    @contextlib.contextmanager
    def claimed(self, outputs: Collection[str], inputs: Collection[Path]) -> Iterator[None]:
        """Locks the folder, and refuses before any work if one of the `outputs` could not be written."""
        self._inputs = [path for path in inputs if path.exists()]
        with locked(self.path) if self.is_writer else contextlib.nullcontext():
            is_ours = is_a_runs_config(self._started) and not self._holds_an_input(self.checkpoints)
            if not is_ours and (self.checkpoints.is_file() or any(self.checkpoints.glob("*"))):
                raise InputError(
                    f"{self.checkpoints} holds files that are not from ifnoise; choose another --out"
                )
            self._unfinished = is_ours and any(self.checkpoints.glob("*/*"))
            self._require_room([*OF_EVERY_RUN, *outputs])
            if self._unfinished and not (self.overwrite or self.resume):
                raise InputError(
                    f"{self.path} holds an unfinished run; add --resume, or --overwrite to start afresh"
                )
            if owned_files(self.path) and not (self.overwrite or self.resume):
                raise InputError(f"{self.path} already holds a run; choose another --out, or add --overwrite")
            yield

    def _require_same(self, path: Path, config: Mapping[str, Any]) -> bool:
        """False where all that differs is the features of a table, which format 1 made in another way."""
        stored = todays_settings(read_json(path), config)
        names = [
            name for name in config if name in stored or config[name]
        ]  # a newer flag counts once it is used
        is_comparable = (
            stored["format_version"] > 1
            or "label" not in stored
            or stored["data_digest"] == config["data_digest"]
        )
        names = [name for name in names if is_comparable or name != "data_digest"]
        require_same(
            {name: stored.get(name) for name in names}, {name: config[name] for name in names}, self.path
        )
        return is_comparable

    def finished_metrics(self, config: Mapping[str, Any]) -> dict[str, Any] | None:
        """Under --resume, the metrics of this same run if it is already over."""
        if not self.resume or self._unfinished or not is_whole(self.path):
            return None
        if not self._require_same(self.path / CONFIG, config):
            print(
                f"{self.path} was finished by release 0.1, whose data cannot be compared with today's. "
                "These are its results.",
                file=sys.stderr,
            )
        return todays_metrics(read_json(self.path / METRICS))

    def begin(self, config: Mapping[str, Any]) -> None:
        continuing = self.resume and self._unfinished
        if continuing and not (continuing := self._require_same(self._started, config)):
            print(
                f"{self.path} was begun by release 0.1 on other features, so it starts afresh.",
                file=sys.stderr,
            )
        wait_for_other_hosts("every host has looked at the folder")
        if self.is_writer and not continuing:
            self.drop_checkpoints()
            (self.path / _SCRATCH).mkdir(parents=True)
            write_json(self.path / _SCRATCH / CONFIG, {"format_version": FORMAT_VERSION, **config})
            (self.path / _SCRATCH).rename(self.checkpoints)
            self._begun()
        wait_for_other_hosts("the folder is ready")

    def _begun(self) -> None:
        """Before the other hosts go on."""

    def _published(self) -> None:
        """Before the checkpoints go."""

    def drop_checkpoints(self) -> None:
        scratch = self.path / _SCRATCH
        shutil.rmtree(scratch, ignore_errors=True)
        if self.checkpoints.exists():
            shutil.rmtree(self.checkpoints.rename(scratch))  # a kill must not leave half a checkpoint

    def _put_in_place(self, scratch: Path, new: Owned, going: Sequence[str], staying: Owned) -> None:
        """All of it or, if a file cannot be replaced, none."""
        old = owned_files(self.path)
        earlier = scratch / _SCRATCH
        earlier.mkdir()
        record(self.path, scratch, old)  # format 1 is known by its config, which is about to go
        edited = [name for name in going if is_edited(self.path / name, old)]
        placed = []
        with contextlib.ExitStack() as undo:
            undo.callback(record, self.path, scratch, old)
            for name in sorted(going, key=lambda name: name != METRICS):
                path = self.path / name
                if name in staying and name not in edited and path.is_file():
                    shutil.copy2(path, earlier / name)  # an update leaves the run whole at every moment
                else:
                    aside = path.rename(_free_name(path) if name in edited else earlier / name)
                    undo.callback(aside.replace, path)
                    placed += [f"{path} has been edited, so it is kept as {aside.name}."] * (name in edited)
            record(self.path, scratch, staying | {name: new[name] + staying.get(name, []) for name in new})
            for name in sorted(new, key=lambda name: name == METRICS):
                path = self.path / name
                was_there = (self.path / name).exists()
                (scratch / name).replace(path)
                source, target = (earlier / name, path) if was_there else (path, scratch / name)
                undo.callback(source.replace, target)
            record(self.path, scratch, staying | new)
            undo.pop_all()
        for line in placed:
            print(line, file=sys.stderr)

    @contextlib.contextmanager
    def results(
        self, config: Mapping[str, Any] | None, metrics: Mapping[str, Any], outdated: Collection[str] = ()
    ) -> Iterator[Path]:
        """A scratch folder to write into. Its files take their places only if all were written.

        With no `config` this updates the run that is there, and its other files stay, but for the `outdated`.
        """
        scratch = self.path / _SCRATCH
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        yield scratch
        if config is not None:
            write_json(
                scratch / CONFIG, {**config, "format_version": FORMAT_VERSION, "versions": package_versions()}
            )
        write_json(scratch / METRICS, {**metrics, "format_version": FORMAT_VERSION})
        new = {path.name: [digest_of(path)] for path in scratch.iterdir()}
        old = owned_files(self.path)
        self._require_room(new)
        unwanted = outdated if config is None else old
        going = [
            name
            for name in old
            if name in new or (name in unwanted and not self._holds_an_input(self.path / name))
        ]
        staying = {name: old[name] for name in old if config is None and (name in new or name not in going)}
        try:
            self._put_in_place(scratch, new, going, staying)
        except OSError as error:
            raise OSError(
                f"could not replace the results in {self.path} ({error}), so the earlier ones stay; close "
                "any program that has them open, and try again"
            ) from None
        self._published()
        if config is not None:
            self.drop_checkpoints()
