"""The one file that `predict` or `export` writes."""

import re
import tempfile
from argparse import Namespace
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..audit.files.formats.catalogue import is_conll, suffix_of, writer_for
from ..audit.files.run_files import REVIEWS
from ..audit.files.sheets import cell_text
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
    if any(out.samefile(each) for each in (*inputs, *own) if each.exists()):
        raise InputError("--out must be a new file, not the data itself or one of the run's files")
    if not arguments.overwrite:
        raise InputError(f"{out} exists; choose another --out, or add --overwrite")


def write_whole(out: Path, columns: Mapping[str, Sequence[Any]], by_word: bool = False) -> None:
    """A format without lists gets them as JSON."""
    if not (is_conll(out, by_word) or re.search(r"json|parquet", suffix_of(out).lower())):
        columns = {
            name: [cell_text(each) if isinstance(each, list) else each for each in cells]
            for name, cells in columns.items()
        }
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent) as scratch:
        writer_for(out, by_word)(Path(scratch, out.name), columns)
        Path(scratch, out.name).replace(out)
