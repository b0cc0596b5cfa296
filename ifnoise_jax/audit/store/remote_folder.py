"""A run folder at a remote address.

The run works in a local copy, under the same rules, and sends it back.
"""

import contextlib
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from ...errors import InputError
from ...support.paths import as_typed, make_folder
from ..files.run_files import CONFIG, METRICS, OF_EVERY_RUN, REVIEWS, read_json
from .folder import RunFolder
from .ownership import RECORD, digest_of


def _files_under(remote: Any) -> Iterator[Any]:
    for path in remote.iterdir() if remote.is_dir() else ():
        yield from _files_under(path) if path.is_dir() else [path]


class RemoteFolder(RunFolder):
    """Object stores have no locks, so two runs at one address are not kept apart."""

    def __init__(self, address: Any, overwrite: bool = False, resume: bool = False) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="ifnoise-")
        super().__init__(Path(self._scratch.name), overwrite, resume)
        self.address = address
        self.saving = address / "checkpoints"

    def _local(self) -> dict[str, str]:
        files = (path for path in self.path.rglob("*") if path.is_file())
        names = (path.relative_to(self.path).as_posix() for path in files)
        return {
            name: digest_of(self.path / name) for name in names if not name.startswith((".", "checkpoints/"))
        }

    def _fetch(self, names: Collection[str], with_contents: Collection[str] | None = None) -> None:
        for top in (self.address / name for name in names if not (self.path / name).exists()):
            for remote in _files_under(top) if top.is_dir() else [top] * top.exists():
                name = remote.path.removeprefix(self.address.path).lstrip("/")
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                (self.path / name).write_bytes(
                    remote.read_bytes() if with_contents is None or name in with_contents else b""
                )

    @contextlib.contextmanager
    def claimed(self, outputs: Collection[str], inputs: Collection[Path]) -> Iterator[None]:
        try:
            self.address.fs.invalidate_cache()
            present = {path.name for path in self.address.iterdir()} if self.address.exists() else set()
            self._fetch(present & {RECORD, CONFIG})
            self._fetch(present & {"checkpoints"}, [f"checkpoints/{CONFIG}"])
            recorded = (
                read_json(self.path / RECORD).get("written_by_ifnoise", ()) if RECORD in present else ()
            )
            self._fetch(present & {*OF_EVERY_RUN, *outputs, *recorded, REVIEWS})
            self._sent = self._local()
            with super().claimed(outputs, inputs):
                yield
        except InputError as error:
            raise InputError(str(error).replace(str(self.path), as_typed(self.address))) from None

    def drop_checkpoints(self) -> None:
        super().drop_checkpoints()
        self.address.fs.invalidate_cache()
        # The marks of whole checkpoints go first, and the config, which says whose the rest is, last.
        for path in sorted(
            _files_under(self.saving), key=lambda path: (path.name == CONFIG, path.suffix != ".whole")
        ):
            path.unlink()

    def _begun(self) -> None:
        make_folder(self.saving)
        (self.saving / CONFIG).write_bytes((self.checkpoints / CONFIG).read_bytes())

    def _published(self) -> None:
        now = self._local()
        changed = [name for name in now if self._sent.get(name) != now[name]]
        for name in sorted(
            {METRICS} & self._sent.keys() | self._sent.keys() - now.keys(), key=lambda name: name != METRICS
        ):
            (self.address / name).unlink()
        for name in sorted({*changed, METRICS}, key=lambda name: (name == METRICS, name != RECORD)):
            make_folder((self.address / name).parent)
            (self.address / name).write_bytes((self.path / name).read_bytes())
