"""Which row each open page is showing, so that no two ask the same one. Several servers may share a run."""

import contextlib
import json
import time
from collections.abc import Sequence
from pathlib import Path

import filelock

_FILE, _LOCK = ".ifnoise-shown", ".ifnoise-shown-lock"
_SECONDS = 150  # a page renews its own, but a hidden one only once a minute


def lease(folder: Path, page: str, wanted: Sequence[int]) -> int | None:
    """The first of the `wanted` rows that no other page holds. It replaces the one that this page held."""
    with filelock.FileLock(folder / _LOCK):
        held = {}
        now = time.time()
        with contextlib.suppress(OSError, ValueError):  # it holds nothing that must be kept
            stored = json.loads((folder / _FILE).read_bytes())
            held = {name: (row, end) for name, (row, end) in stored.items() if end > now and name != page}
        taken = {row for row, _ in held.values()}
        row = next((row for row in wanted if row not in taken), None)
        (folder / _FILE).write_text(json.dumps(held if row is None else held | {page: (row, now + _SECONDS)}))
    return row
