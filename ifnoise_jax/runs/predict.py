"""`ifnoise predict`: a run's model on new data, read as its training data was."""

import sys
import tempfile
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from ..encoders.columns import IMAGES
from ..encoders.images import read_pixels
from ..encoders.preprocessing import Preprocessing
from ..errors import InputError
from ..models.stored import Model, load_model
from ..report.findings import listed
from ..runtime.process import tune_process
from ..tables.sources import FOLDER_IMAGE, is_arrays, read_arrays, read_image_folder, read_table
from ..tables.values import Conventions
from ..tables.writing import write_csv
from .folder import CONFIG, METRICS, read_json
from .own import PREPROCESSING, PREPROCESSING_ARRAYS
from .reading import row_numbers

Rows = tuple[np.ndarray, np.ndarray, list[str]]  # the inputs, which rows have them, and the ids


def _ids_or_numbers(ids: list[str] | None, stored: dict[str, Any], count: int) -> list[str]:
    if ids is None and stored.get("id"):
        print(f"There is no column {stored['id']!r}, so the ids are row numbers.", file=sys.stderr)
    return row_numbers(count) if ids is None else ids


def _table_rows(arguments: Namespace, stored: dict[str, Any]) -> Rows:
    try:
        preprocessing = Preprocessing.restored(
            stored["table"], load_file(arguments.run / PREPROCESSING_ARRAYS)
        )
    except (KeyError, TypeError, SafetensorError, FileNotFoundError) as error:
        raise InputError(f"the preprocessing in {arguments.run} is damaged ({error})") from None
    if is_arrays(arguments.data):
        raise InputError(f"{arguments.run} was trained on a table or images, not on arrays")
    columns, id_column = [encoder.column for encoder in preprocessing.used], stored["id"]
    sheet = read_table(arguments.data, [*columns, *filter(None, [id_column])], arguments.sheet)[0]
    if arguments.data.is_dir() and [encoder.kind for encoder in preprocessing.used] == [IMAGES]:
        sheet.cells, id_column = {columns[0]: sheet.cells[FOLDER_IMAGE]}, columns[0]
    inputs, readable = preprocessing.apply(sheet, Conventions(arguments.decimal, arguments.dates))
    ids = sheet.text(id_column) if id_column and sheet.find(id_column) else None
    return inputs, readable, _ids_or_numbers(ids, stored, len(sheet))


def _array_rows(path: Path, stored: dict[str, Any], model: Model) -> Rows:
    shape = model.input_shape
    if path.is_dir() and len(shape) == 3 and shape[0] == shape[1] and shape[2] in (1, 3):
        names = read_image_folder(path)[0].text(FOLDER_IMAGE)
        images = read_pixels([path / name for name in names], shape[0])
        pixels = np.stack(
            [np.zeros((*shape[:2], 3), np.uint8) if image is None else image for image in images]
        )
        readable = np.array([image is not None for image in images])
        return pixels.mean(-1, keepdims=True) if shape[2] == 1 else pixels, readable, names
    if not is_arrays(path):
        raise InputError(f"this run was trained on arrays, so give an npz file with rows of shape {shape}")
    arrays = read_arrays(path)
    unfit = [name for name, array in arrays.named.items() if array.shape[1:] != shape]
    if len(unfit) == len(arrays.named):
        raise InputError(f"{path} holds no array with rows of shape {shape}")
    inputs = arrays.named[
        stored["array"] if stored.get("array") in arrays.named else arrays.features_name(unfit)
    ]
    ids = arrays.text_columns(stored["id"], len(inputs))[0] if stored.get("id") in arrays.named else None
    return inputs, np.ones(len(inputs), bool), _ids_or_numbers(ids, stored, len(inputs))


def predict_command(arguments: Namespace) -> None:
    run, out = arguments.run, arguments.out
    if out.is_dir() or (out.exists() and arguments.data.exists() and out.samefile(arguments.data)):
        raise InputError(
            f"--out must be a new CSV file, not {'a folder' if out.is_dir() else 'the data itself'}"
        )
    if out.exists() and not arguments.overwrite:
        raise InputError(f"{out} exists; choose another --out, or add --overwrite")
    if not arguments.data.exists():
        raise InputError(f"there is no file or folder {arguments.data}")
    stored = read_json(run / CONFIG)
    if "columns" in read_json(run / METRICS):
        stored = read_json(run / PREPROCESSING)
    tune_process()
    model, names = load_model(run), stored["class_names"]
    inputs, readable, ids = (
        _table_rows(arguments, stored) if stored.get("table") else _array_rows(arguments.data, stored, model)
    )
    lines = [
        (name, names[row.argmax()], round(float(row.max()), 6)) if known else (name, "", "")
        for name, row, known in zip(ids, model.predict_proba(inputs), readable, strict=True)
    ]
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent) as scratch:
        write_csv(Path(scratch, out.name), ("id", "predicted_label", "confidence"), lines)
        Path(scratch, out.name).replace(out)
    if not readable.all():
        unread = listed([ids[row] for row in np.flatnonzero(~readable)])
        print(f"No prediction, as the image cannot be read: {unread}.", file=sys.stderr)
    print(f"Wrote {readable.sum():,} predictions to {out}")
