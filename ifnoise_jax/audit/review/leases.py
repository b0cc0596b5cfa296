"""Which row each open page is showing, so that no two ask the same one. Several servers may share a run."""

import contextlib
import json
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import filelock

_FILE = ".ifnoise-shown"
_LOCK = ".ifnoise-shown-lock"
_SECONDS = 150  # a page renews its own, but a hidden one only once a minute


@contextlib.contextmanager
def _held(folder: Path) -> Iterator[dict[str, tuple[int, float]]]:
    """Each page's row, and when its lease ends."""
    with filelock.FileLock(folder / _LOCK):
        held = {}
        with contextlib.suppress(OSError, ValueError):  # it holds nothing that must be kept
            stored = json.loads((folder / _FILE).read_bytes())
            held = {name: (row, end) for name, (row, end) in stored.items() if end > time.time()}
        yield held
        (folder / _FILE).write_text(json.dumps(held))


def lease(folder: Path, page: str, wanted: Sequence[int]) -> int | None:
    """The first of the `wanted` rows that no other page holds. It replaces the one that this page held."""
    with _held(folder) as held:
        held.pop(page, None)
        taken = {row for row, _ in held.values()}
        row = next((row for row in wanted if row not in taken), None)
        if row is not None:
            held[page] = row, time.time() + _SECONDS
    return row


def release(folder: Path, server: str) -> None:
    """Frees the rows that were held through a server that has stopped.

    Its pages' names start with its own.
    """
    with _held(folder) as held:
        for page in [page for page in held if page.startswith(server)]:
            del held[page]
