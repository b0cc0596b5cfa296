"""A folder of tables: a data set's parts and their shards, or doccano's file for each annotator."""

import collections
import dataclasses
import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ....errors import InputError
from ..limits import MAX_IMAGES, require_size
from ..parts import is_part, read_part
from ..sheets import FILE_COLUMN, ReaderOptions, Sheet, listed
from .image_folders import IMAGE_SUFFIXES, files_under

_TABLE = re.compile(r"(.*)\.(parquet|(csv|tsv|jsonl|ndjson|json)(\.gz)?)", re.IGNORECASE)
_SHARD = re.compile(r"-\d+-of-\d+(-\w+)?$|(^|/)(part-)?\d+(-[\w.-]+)?$")
_MOST_FILES = 10 * MAX_IMAGES
_DESCRIPTIONS = ("dataset_info", "dataset_infos", "config")


def _tables(folder: Path) -> dict[str, list[Path]]:
    """The files of each part. `data/train-00000-of-00002.parquet` and `train/0000.parquet` are of `train`."""
    found = collections.defaultdict(list)
    for path in itertools.islice(files_under(folder), _MOST_FILES):
        match = _TABLE.fullmatch(path.relative_to(folder).as_posix())
        if match and path.stem not in _DESCRIPTIONS:
            found[re.sub("^(data|default)/", "", _SHARD.sub("", match[1])) or folder.name].append(path)
    return found


def holds_tables(folder: Path) -> bool:
    """A folder of images may come with a table, and a data set of shards with a picture."""
    if any(folder.glob("*-of-*.parquet")) or any(folder.glob("*/*-of-*.parquet")):
        return True
    has_images = any(
        path.suffix.lower() in IMAGE_SUFFIXES for path in itertools.islice(files_under(folder), _MOST_FILES)
    )
    return not has_images and bool(_tables(folder))


def _joined(folder: Path, sheets: list[Sheet]) -> Sheet:
    names = dict.fromkeys(name for sheet in sheets for name in sheet.cells)
    cells = {
        name: [cell for sheet in sheets for cell in sheet.cells.get(name, [None] * len(sheet))]
        for name in names
    }
    return dataclasses.replace(
        sheets[0],
        path=folder,
        cells=dict(cells),
        lines=range(1, sum(map(len, sheets)) + 1),
        notes=list(dict.fromkeys(note for sheet in sheets for note in sheet.notes)),
        source=sheets,
    )


def read_table_folder(
    read: Callable[[Path, ReaderOptions], Sheet], folder: Path, opening: ReaderOptions
) -> Sheet:
    parts = _tables(folder)

    def joined(paths: list[Path]) -> Sheet:
        sheets: list[Sheet] = []
        for path in paths:
            sheets.append(read(path, opening))
            require_size(folder, sum(map(len, sheets)), len(sheets[-1].cells))
        return _joined(folder, sheets)

    if len(parts) == 1 or opening.part or any(map(is_part, parts)):
        return read_part(folder, parts, opening, lambda name: joined(parts[name]))
    whole = joined([path for paths in parts.values() for path in paths])
    if not all({"id", "label"} <= sheet.cells.keys() for sheet in whole.source):
        raise InputError(
            f"{folder} holds the tables {listed(list(parts))}, which are neither parts such as train and "
            "test, nor annotators' files with id and label; name one file"
        )
    whole.cells[FILE_COLUMN] = [
        sheet.path.name.rsplit(".", 1)[0] for sheet in whole.source for _ in sheet.lines
    ]
    return whole


def annotate_table_folder(
    annotate: Callable[[Path, Sheet, Mapping[str, Sequence[Any]]], None],
    folder: Path,
    sheet: Sheet,
    added: Mapping[str, Sequence[Any]],
) -> None:
    start = 0
    for member in sheet.source:
        (path := folder / member.path.relative_to(sheet.path)).parent.mkdir(parents=True, exist_ok=True)
        annotate(path, member, {name: cells[start : start + len(member)] for name, cells in added.items()})
        start += len(member)
