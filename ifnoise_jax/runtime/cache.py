"""Where downloads, features and compiled programs are kept between runs."""

import contextlib
import os
import re
import warnings
from pathlib import Path
from typing import Any

MOST_COMPILED_BYTES = 2**29


def cache_folder() -> Path:
    if chosen := os.environ.get("IFNOISE_CACHE"):
        return Path(chosen)
    import platformdirs

    return platformdirs.user_cache_path("ifnoise_jax")


def trim(folder: Path, most: int = MOST_COMPILED_BYTES) -> None:
    """Deletes the files that were used longest ago.

    JAX's own limit would fail for good after one killed write.
    """
    with contextlib.suppress(OSError):  # another process may be trimming too
        entries = [(entry.stat(), entry.path) for entry in os.scandir(folder)]
        for status, path in sorted(entries, key=lambda entry: -max(entry[0].st_atime, entry[0].st_mtime)):
            if (most := most - status.st_size) < 0:
                os.unlink(path)


def replace_damaged_programs(folder: Path) -> None:
    """JAX warns of an entry that was cut short, and compiles again, but never writes over the entry."""
    show = warnings.showwarning
    pattern = r"Error reading persistent compilation cache entry for '([^']+)'"

    def delete_or_show(message: Warning | str, *where: Any, **options: Any) -> None:
        if not (damaged := re.match(pattern, str(message))):
            return show(message, *where, **options)
        for path in folder.iterdir():
            if path.name.startswith(f"{damaged[1]}-"):
                path.unlink(missing_ok=True)
        return None

    warnings.filterwarnings("always", pattern)
    warnings.showwarning = delete_or_show
