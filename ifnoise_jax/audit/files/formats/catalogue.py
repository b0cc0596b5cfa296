"""Every kind of file that holds a table. A new one is a file, and a line here."""

import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ....errors import InputError, require_known
from ..sheets import ReaderOptions, Sheet
from . import (
    conll,
    delimited,
    image_folders,
    json_records,
    parquet,
    saved_datasets,
    table_folders,
    workbook_copy,
    workbooks,
)

ColumnsToWrite = Mapping[str, Sequence[Any]]


class Format(NamedTuple):
    read: Callable[[Path, ReaderOptions], Sheet]
    annotate: Callable[[Path, Sheet, ColumnsToWrite], None] | None = (
        None  # copies the file, with columns added
    )
    write: Callable[[Path, ColumnsToWrite], None] | None = None


_DELIMITED = Format(delimited.read_delimited, delimited.annotate_delimited, delimited.write_delimited)
_JSON = Format(
    json_records.read_json_records, json_records.annotate_json_records, json_records.write_json_records
)
_WORKBOOK = Format(workbooks.read_workbook, workbook_copy.annotate_workbook, workbooks.write_workbook)
_CONLL = Format(conll.read_conll, conll.annotate_conll, conll.write_conll)
_TEXT = {
    **dict.fromkeys((".csv", ".tsv", ".txt"), _DELIMITED),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), _JSON),
    **dict.fromkeys(conll.SUFFIXES, _CONLL),
}

FORMATS = {
    **_TEXT,
    ".manifest": _JSON,
    ".xlsx": _WORKBOOK,
    ".xlsm": _WORKBOOK._replace(write=None),
    ".parquet": Format(parquet.read_parquet, parquet.annotate_parquet, parquet.write_parquet),
    **{f"{suffix}.gz": text_format for suffix, text_format in _TEXT.items()},
    **dict.fromkeys(image_folders.IMAGE_SUFFIXES, Format(image_folders.read_one_image)),
}
_SAVED_DATASET = Format(saved_datasets.read_saved_dataset, saved_datasets.annotate_saved_dataset)
_IMAGE_FOLDER = Format(image_folders.read_image_folder)


def _read_member(path: Path, opening: ReaderOptions) -> Sheet:
    return format_of(path).read(path, opening)


def _annotate_member(path: Path, sheet: Sheet, added: ColumnsToWrite) -> None:
    if annotate := format_of(sheet.path).annotate:
        annotate(path, sheet, added)


_TABLE_FOLDER = Format(
    functools.partial(table_folders.read_table_folder, _read_member),
    functools.partial(table_folders.annotate_table_folder, _annotate_member),
)


def suffix_of(path: Path) -> str:
    """With the one before `.gz`. A folder has none."""
    return (
        ""
        if path.is_dir()
        else "".join(path.suffixes[-2:] if path.suffix.lower() == ".gz" else path.suffixes[-1:])
    )


def is_conll(path: Path, by_word: bool = False) -> bool:
    """Corpora of tagged words often come as .txt or .tsv."""
    suffix = suffix_of(path).lower().removesuffix(".gz")
    return suffix in conll.SUFFIXES or (by_word and suffix in (".txt", ".tsv"))


def format_of(path: Path, by_word: bool = False) -> Format:
    if path.is_dir():
        if saved_datasets.is_saved_dataset(path):
            return _SAVED_DATASET
        return _TABLE_FOLDER if table_folders.holds_tables(path) else _IMAGE_FOLDER
    if not path.exists():
        raise InputError(f"there is no file or folder {path}")
    require_known("kind of file", suffix_of(path).lower(), (*FORMATS, ".npz"))
    return _CONLL if is_conll(path, by_word) else FORMATS[suffix_of(path).lower()]


def read_table(path: Path, opening: ReaderOptions) -> Sheet:
    sheet = format_of(path, opening.by_word).read(path, opening)
    if len(sheet) == 0:
        raise InputError(f"{path} has a header but no rows")
    return sheet


def writer_for(path: Path, by_word: bool = False) -> Callable[[Path, ColumnsToWrite], None]:
    """By the name's ending; CSV where that names no format."""
    if is_conll(path, by_word):
        return conll.write_conll
    if (write := FORMATS.get(suffix_of(path).lower(), _DELIMITED).write) is None:
        raise InputError(
            f"a table cannot be written as {path.suffix}; use .csv, .tsv, .xlsx, .parquet or .jsonl"
        )
    return write
