"""Folders that Hugging Face's `save_to_disk` wrote: Arrow streams, and JSON that describes them."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from ....errors import InputError
from ..limits import require_file, require_size
from ..parts import read_part
from ..sheets import ReaderOptions, Sheet
from .parquet import features_of, require_unpacks, sheet_of, with_columns

_STATE, _INFO, _PARTS = "state.json", "dataset_info.json", "dataset_dict.json"
_STREAM = "data-00000-of-00001.arrow"


def is_saved_dataset(path: Path) -> bool:
    return (path / _PARTS).is_file() or ((path / _STATE).is_file() and (path / _INFO).is_file())


def _read_one(folder: Path, opening: ReaderOptions) -> Sheet:
    tables = []
    rows = 0
    for entry in json.loads((folder / _STATE).read_bytes())["_data_files"]:
        require_file(file := folder / Path(entry["filename"]).name)
        with pa.ipc.open_stream(pa.OSFile(str(file))) as stream:
            require_unpacks(file, stream)
        with pa.ipc.open_stream(pa.OSFile(str(file))) as stream:
            tables.append(stream.read_all())
        require_size(folder, rows := rows + tables[-1].num_rows, tables[-1].num_columns)
    features = json.loads((folder / _INFO).read_bytes()).get("features")
    return sheet_of(folder, pa.concat_tables(tables), opening, features)


def read_saved_dataset(folder: Path, opening: ReaderOptions) -> Sheet:
    try:
        if not (folder / _PARTS).is_file():
            return _read_one(folder, opening)
        names = [Path(name).name for name in json.loads((folder / _PARTS).read_bytes())["splits"]]
        return read_part(folder, names, opening, lambda name: _read_one(folder / name, opening))
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"the saved data set {folder} is damaged ({error})") from None


def annotate_saved_dataset(folder: Path, sheet: Sheet, added: Mapping[str, Sequence[Any]]) -> None:
    table = with_columns(sheet, added)
    state, info = (json.loads((sheet.path / name).read_bytes()) for name in (_STATE, _INFO))
    info.setdefault("features", {}).update(features_of(table, added))
    state |= {"_data_files": [{"filename": _STREAM}], "_fingerprint": f"{state.get('_fingerprint')}-checked"}
    folder.mkdir()
    with pa.OSFile(str(folder / _STREAM), "wb") as file, pa.ipc.new_stream(file, table.schema) as stream:
        stream.write_table(table)
    for name, content in ((_STATE, state), (_INFO, info)):
        (folder / name).write_text(json.dumps(content, indent=2))
