"""The one file that `predict` or `export` writes."""

import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterable
from pathlib import Path

from ..audit.files.formats.catalogue import writer_for
from ..audit.files.run_files import CONFIG, REVIEWS, read_json
from ..audit.store.ownership import RECORD, owned_files
from ..errors import InputError
from ..support.paths import is_remote


def require_free(arguments: Namespace, inputs: Iterable[Path]) -> None:
    out = arguments.out
    run = arguments.run
    writer_for(out)
    if out.is_dir():
        raise InputError("--out must be a new file, not a folder")
    if str(out).startswith(("gs:/", "s3:/")):
        raise InputError("--out must be a local file")
    if not out.exists():
        return
    own = () if is_remote(run) else (run / name for name in (*owned_files(run), RECORD, REVIEWS))
    config = read_json(run / CONFIG)
    read = [
        Path(name)
        for name in (
            config.get("data"),
            config.get("votes"),
            config.get("test"),
            *config.get("input_files", ()),
        )
        if name
    ]
    # Release 0.3 knew its files of predictions by their stems alone.
    is_named = "input_files" not in config and out.stem in (config.get("predictions") or ())
    if (
        is_named
        or any(
            out.samefile(each) or each.resolve() in out.resolve().parents
            for each in (*inputs, *read)
            if each.exists()
        )
        or any(out.samefile(each) for each in own if each.exists())
    ):
        raise InputError(
            "--out must be a new file, not the data itself, another input or one of the run's files"
        )
    if not arguments.overwrite:
        raise InputError(f"{out} exists; choose another --out, or add --overwrite")


def write_whole(out: Path, write: Callable[[Path], None]) -> None:
    """Or not at all."""
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent) as scratch:
        write(Path(scratch, out.name))
        Path(scratch, out.name).replace(out)
