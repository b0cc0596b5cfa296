"""The test set that goes with own data. It is read as the training data was, and only ever scores."""

from pathlib import Path

import numpy as np

from ..errors import InputError
from ..labels import BLANK, Votes
from ..runtime.arrays import check_inputs
from ..tables.sources import FOLDER_LABEL, Arrays, is_arrays, read_arrays, read_table
from .reading import OwnData, Reading


def _test_arrays(arrays: Arrays, reading: Reading, data: OwnData) -> tuple[np.ndarray, list[list[str]]]:
    named = [name for name, _ in reading.roles()]
    inputs = check_inputs(arrays.named[arrays.features_name(named)])
    if inputs.shape[1:] != data.inputs.shape[1:]:
        raise InputError(
            f"the test rows of {arrays.path} have shape {inputs.shape[1:]}, not {data.inputs.shape[1:]}"
        )
    flat = [name for name, array in arrays.named.items() if array.ndim == 1 and name not in reading.ignore]
    labels = [name for name in (reading.truth, *reading.label) if name in arrays.named][:1] or flat
    if len(labels) != 1:
        raise InputError(
            f"{arrays.path} must hold one array of test labels, but holds {', '.join(labels) or 'none'}"
        )
    return inputs, arrays.text_columns(labels[0], len(inputs))


def read_test(path: Path, reading: Reading, data: OwnData) -> tuple[np.ndarray, np.ndarray] | None:
    """The inputs and labels of --test, or of an npz file's own "test" arrays. Unlabelled rows are dropped."""
    if reading.test and is_arrays(reading.test) != is_arrays(path):
        raise InputError(f"--test {reading.test} must be of the same kind as {path}")
    if data.preprocessing is None:
        arrays = read_arrays(reading.test or path)
        if not (reading.test or any(array.ndim > 1 for array in arrays.part(test=True).named.values())):
            return None
        inputs, columns = _test_arrays(
            arrays.part(test=True) if arrays.part(test=True).named else arrays, reading, data
        )
        readable = np.ones(len(inputs), bool)
    elif reading.test:
        names = [FOLDER_LABEL] if path.is_dir() or reading.test.is_dir() else list(reading.label)
        wanted = [*names, *(encoder.column for encoder in data.preprocessing.used)]
        sheet = read_table(reading.test, wanted, reading.sheet)[0]
        names = [reading.truth] if reading.truth and sheet.find(reading.truth) else names
        columns = [sheet.text(name) for name in [name for name in names if sheet.find(name)] or names]
        inputs, readable = data.preprocessing.apply(sheet, reading.conventions)
    else:
        return None
    labels = Votes.from_columns(
        np.column_stack([data.classes.indices(column) for column in columns])
    ).commonest()
    if not (labels[readable] >= 0).any():
        raise InputError(f"no test label in {reading.test or path} is one of the training classes")
    scored = readable & (labels != BLANK)
    return inputs[scored], labels[scored]
