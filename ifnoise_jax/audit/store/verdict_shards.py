"""Verdicts as one Parquet file for each host, and the ranked list that is made from them."""

import itertools
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pyarrow as pa
from pyarrow import parquet

from ...errors import InputError
from ...training.verdicts import OwnVerdicts, own_verdicts
from ..files.formats.delimited import write_csv
from ..files.run_files import FORMAT_VERSION
from ..inference.beliefs import bounded_doubt

PATTERN = "verdicts-*-of-*.parquet"
_BATCHES_A_GROUP = 256

Names = Callable[[np.ndarray], np.ndarray]  # row numbers -> their ids


def shard_name(host: int) -> str:
    return f"verdicts-{host:05}-of-{jax.process_count():05}.parquet"


def _table(parts: Sequence[OwnVerdicts], ids: Names | None) -> pa.Table:
    columns = OwnVerdicts._make(map(np.concatenate, zip(*parts, strict=True)))._asdict()
    for name in ("classes", "probabilities"):
        columns[name] = pa.FixedSizeListArray.from_arrays(columns[name].ravel(), columns[name].shape[1])
    names = ids(columns["row"]) if ids else columns["row"].astype(str)
    return pa.table({"id": pa.array(names, pa.string()), **columns})


def write_shard(
    path: Any, matrix: Any, batches: Iterable[Any], about: dict[str, Any], ids: Names | None = None
) -> None:
    """This host's rows. `about` holds the class names, and any folder of which the ids are images."""
    verdicts = (own_verdicts(matrix, *batch) for batch in batches)
    tables = (
        _table(parts, ids) for parts in iter(lambda: list(itertools.islice(verdicts, _BATCHES_A_GROUP)), [])
    )
    if (first := next(tables, None)) is None:
        raise InputError("there are no batches to judge")
    schema = first.schema.with_metadata({"ifnoise": json.dumps({"format_version": FORMAT_VERSION, **about})})
    with path.open("wb") as file, parquet.ParquetWriter(file, schema) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table)


def shards_in(folder: Any) -> list[Any]:
    shards = sorted(folder.glob(PATTERN))
    if shards and {each.stem.rpartition("-")[2] for each in shards} != {f"{len(shards):05}"}:
        raise InputError(f"{folder} does not hold one file of verdicts for each host; write them again")
    return shards


def _read(shard: Any, read: Callable[[parquet.ParquetFile], Any]) -> Any:
    try:
        with shard.open("rb") as file:
            return read(parquet.ParquetFile(file))
    except (pa.ArrowException, KeyError, TypeError):
        raise InputError(f"{shard} is damaged, or is not from ifnoise") from None


def about_shards(shards: Sequence[Any]) -> dict[str, Any]:
    about = _read(shards[0], lambda file: json.loads(file.schema_arrow.metadata[b"ifnoise"]))
    if about["format_version"] > FORMAT_VERSION:
        raise InputError(f"{shards[0]} is from a newer ifnoise_jax; upgrade to open it")
    return about


def read_shards(shards: Sequence[Any], columns: Sequence[str]) -> pa.Table:
    return pa.concat_tables(_read(shard, lambda file: file.read(columns)) for shard in shards)


def rows_of_shards(shards: Sequence[Any], rows: np.ndarray) -> pa.Table:
    """In the order of their numbers. Only one group of rows is held whole at a time."""

    def wanted(file: parquet.ParquetFile) -> list[pa.RecordBatch]:
        return [part.filter(np.isin(part["row"], rows)) for part in file.iter_batches()]

    return pa.Table.from_batches([part for shard in shards for part in _read(shard, wanted)]).sort_by("row")


def write_ranked(path: Path, shards: Sequence[Any]) -> None:
    names = np.array(about_shards(shards)["class_names"], object)
    table = read_shards(shards, ["id", "row", "given", "suggested", "error_probability"])
    if len(np.unique(table["row"])) < len(table):
        raise InputError("a row number came twice; give each row once, and a negative number to padding")
    ranked = table.sort_by([("error_probability", "descending"), ("row", "ascending")])

    def lines() -> Iterator[Any]:
        for part in ranked.to_batches(65_536):
            ids, _, given, suggested, doubt = (
                column.to_numpy(zero_copy_only=False) for column in part.columns
            )
            yield from zip(
                ids, names[given], names[suggested], bounded_doubt(doubt.astype(float)).round(6), strict=True
            )

    write_csv(path, ["id", "given_label", "suggested_label", "error_probability"], lines())
