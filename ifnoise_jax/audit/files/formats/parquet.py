"""Parquet files, and what all Arrow tables share."""

import contextlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import compute, parquet

from ....errors import InputError
from ....rows.arrays import MAX_VALUES
from ..limits import require_file, require_size, require_unpacked, unpacked_limit
from ..sheets import Edit, ReaderOptions, Sheet, cell_text, listed, require_distinct

_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


def unpacked_size(array: pa.Array) -> int:
    """In bytes, once each use of a dictionary's entry is a copy."""
    if isinstance(array.type, _LISTS):
        return unpacked_size(array.flatten())
    if pa.types.is_struct(array.type):
        return sum(map(unpacked_size, array.flatten()))
    if pa.types.is_dictionary(array.type) and not pa.types.is_primitive(array.type.value_type):
        lengths = compute.binary_length(array.dictionary.cast(pa.large_binary()))
        return compute.sum(lengths.take(array.indices)).as_py() or 0
    return array.nbytes


def require_unpacks(path: Path, batches: Iterable[pa.RecordBatch]) -> None:
    size = 0
    limit = unpacked_limit(path, 4 * MAX_VALUES)
    for batch in batches:
        size += sum(map(unpacked_size, batch.columns))
        require_unpacked(path, size, limit)


def _described(table: pa.Table, library: bytes) -> dict[str, Any]:
    return json.loads((table.schema.metadata or {}).get(library, "{}"))


def _class_names(feature: Any) -> list[str] | None:
    """Of a `ClassLabel`, or of lists of one."""
    if isinstance(feature, list) and feature:
        return _class_names(feature[0])
    if not isinstance(feature, dict):
        return None
    return feature["names"] if feature.get("_type") == "ClassLabel" else _class_names(feature.get("feature"))


def _named(cell: Any, names: dict[int, str]) -> Any:
    """-1 is no label."""
    return [_named(each, names) for each in cell] if isinstance(cell, list) else names.get(cell)


def _columns(name: str, column: pa.ChunkedArray, feature: Any) -> Iterator[tuple[str, Sequence[Any], Any]]:
    """Each plain column's name, cells and declared classes."""
    kind = column.type
    if pa.types.is_struct(kind) and kind.get_field_index("bytes") < 0:
        fields = feature if isinstance(feature, dict) else {}
        fields = fields.get("feature", {}) if "_type" in fields else fields  # a sequence of objects
        for field, inner in zip(kind, column.flatten(), strict=True):
            yield from _columns(f"{name}.{field.name}", inner, fields.get(field.name))
    elif classes := _class_names(feature):
        names = dict(enumerate(classes))
        yield name, [_named(cell, names) for cell in column.to_pylist()], classes
    elif isinstance(kind, _LISTS) and pa.types.is_primitive(kind.value_type):
        # A Python number for each value would take eight times the memory.
        yield name, list(column.to_numpy()), None
    elif pa.types.is_float32(kind):  # 0.1, and not 0.10000000149
        yield name, column.cast(pa.string()).cast(pa.float64()).to_pylist(), None
    else:
        yield name, column.to_pylist(), None


def sheet_of(path: Path, table: pa.Table, opening: ReaderOptions, features: Any = None) -> Sheet:
    require_distinct(path, table.column_names)
    features = _described(table, b"huggingface").get("info", {}).get("features") or features or {}
    index = [name for name in _described(table, b"pandas").get("index_columns", ()) if isinstance(name, str)]
    hidden = [
        name
        for name in table.column_names
        if name.startswith("__index_level_") and name not in opening.wanted
    ]
    shown = (name for name in table.column_names if name not in hidden)
    columns = [column for name in shown for column in _columns(name, table[name], features.get(name))]
    return Sheet(
        path,
        {name: cells for name, cells, _ in columns},
        range(1, table.num_rows + 1),
        notes=[f"Left out {listed(hidden)}: the index that pandas saved."] if hidden else [],
        source=table,
        index_columns=index,
        declared={name: classes for name, _, classes in columns if classes},
    )


def _require_small(path: Path) -> None:
    metadata = parquet.read_metadata(path)
    require_size(path, metadata.num_rows, metadata.num_columns)
    chunks = [
        metadata.row_group(group).column(column)
        for group in range(metadata.num_row_groups)
        for column in range(metadata.num_columns)
    ]
    stated = sum(max(chunk.total_uncompressed_size, 4 * chunk.num_values) for chunk in chunks)
    require_unpacked(path, stated, unpacked_limit(path, 4 * MAX_VALUES, 2**27))
    # The metadata counts a repeated text once. So the texts are measured first, still in their dictionaries.
    texts = {chunk.path_in_schema for chunk in chunks if chunk.physical_type == "BYTE_ARRAY"}
    by_prefix = {
        chunk.path_in_schema for chunk in chunks if any("DELTA" in each for each in chunk.encodings)
    } & texts
    for names, kept, rows in ((texts - by_prefix, texts - by_prefix, 65_536), (by_prefix, (), 16)):
        if names:
            with parquet.ParquetFile(path, read_dictionary=list(kept)) as stored:
                require_unpacks(
                    path, stored.iter_batches(rows, columns=list({name.split(".list.")[0] for name in names}))
                )


def read_parquet(path: Path, opening: ReaderOptions) -> Sheet:
    require_file(path)
    try:
        _require_small(path)
        with parquet.ParquetFile(path) as stored:
            return sheet_of(path, stored.read(), opening)
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise InputError(f"{path} is damaged or is not a Parquet file ({error})") from None


def _holds_as_it_is(array: pa.Array, cells: Sequence[Any]) -> bool:
    """Parquet has no empty object, and gives every object all the fields of any."""
    is_nested = "struct<" in str(array.type)
    return not is_nested or ("struct<>" not in str(array.type) and array.to_pylist() == list(cells))


def as_array(cells: Sequence[Any]) -> pa.Array:
    """As text, if no type of Arrow's holds them all."""
    is_mixed = {bool, int, float} & {*map(type, cells)} not in ({bool}, {int}, {float}, set())
    is_exact = not is_mixed or all(
        type(cell) is not bool and (type(cell) is not int or abs(cell) < 2**53) for cell in cells
    )
    for kind in (None, pa.uint64()) if is_exact else ():
        with contextlib.suppress(pa.ArrowException, OverflowError, TypeError, ValueError):
            if _holds_as_it_is(array := pa.array(cells, kind), cells):
                return array
    return pa.array([None if cell is None else cell_text(cell) for cell in cells], pa.string())


def _edited(column: pa.ChunkedArray, values: Sequence[Any], classes: Sequence[str]) -> pa.Array:
    """In the column's own type, and with its `classes` by their numbers."""
    if not any(value is Edit.KEEP for value in values) and not classes:
        return as_array(values)
    numbers = {name: number for number, name in enumerate(classes)}

    def numbered(value: Any) -> Any:
        if classes and not isinstance(value, list) and value not in numbers:
            raise InputError(f"the file declares no class {value!r} for a corrected label; write .jsonl")
        return (
            [*map(numbered, value)]
            if isinstance(value, list)
            else numbers.get(value, value)
            if classes
            else value
        )

    return pa.array(
        [
            old if new is Edit.KEEP else numbered(new)
            for old, new in zip(column.to_pylist(), values, strict=True)
        ],
        column.type,
    )


def with_columns(sheet: Sheet, added: Mapping[str, Sequence[Any]]) -> pa.Table:
    """The user's own columns are not touched, so each keeps its type."""
    table = sheet.source
    for name, values in added.items():
        if name in table.column_names:
            table = table.set_column(
                table.column_names.index(name),
                name,
                _edited(table[name], values, sheet.declared.get(name, ())),
            )
        else:
            table = table.append_column(name, as_array(values))
    if described := _described(table, b"huggingface"):
        described.setdefault("info", {}).setdefault("features", {}).update(
            features_of(table, added.keys() - sheet.cells.keys())
        )
        table = table.replace_schema_metadata(
            {**table.schema.metadata, b"huggingface": json.dumps(described)}
        )
    return table


def features_of(table: pa.Table, names: Iterable[str]) -> dict[str, Any]:
    """Some plain columns, as Hugging Face describes them."""

    def feature(kind: pa.DataType) -> Any:
        return (
            [feature(kind.value_type)]
            if isinstance(kind, _LISTS)
            else {"dtype": str(kind).replace("double", "float64"), "_type": "Value"}
        )

    return {name: feature(table[name].type) for name in sorted(names)}


def annotate_parquet(path: Path, sheet: Sheet, added: Mapping[str, Sequence[Any]]) -> None:
    parquet.write_table(with_columns(sheet, added), path)


def write_parquet(path: Path, columns: Mapping[str, Sequence[Any]]) -> None:
    parquet.write_table(pa.table({name: as_array(cells) for name, cells in columns.items()}), path)
