"""The test set that may go with a user's data. It only ever scores."""

from pathlib import Path

import numpy as np

from ...errors import InputError
from ...rows.arrays import check_inputs
from ...rows.features import Features, TestSet
from ..encoders.preprocessing import Applied
from ..files.class_names import Classes
from ..files.formats.npz import Arrays, is_arrays, read_arrays
from ..files.voting import votes_of_columns
from ..inputs.labels import examples_of, first_lines
from ..inputs.options import DataOptions, Source
from ..inputs.table_features import Table
from ..tasks.classes.reading import test_set_of
from ..tasks.records import VoteSource
from .training_data import OwnData


def _test_arrays(arrays: Arrays, reading: DataOptions, data: OwnData) -> tuple[np.ndarray, list[list[str]]]:
    named = list(reading.roles())
    inputs = check_inputs(arrays.named[arrays.features_name(named)])
    if inputs.shape[1:] != data.features.dense.shape[1:]:
        raise InputError(
            f"the test rows of {arrays.path} have shape {inputs.shape[1:]}, not "
            f"{data.features.dense.shape[1:]}"
        )
    flat = [name for name, array in arrays.named.items() if array.ndim == 1 and name not in reading.ignore]
    labels = [name for name in (reading.truth, *reading.label) if name in arrays.named][:1] or flat
    if len(labels) != 1:
        raise InputError(
            f"{arrays.path} must hold one array of test labels, but holds {', '.join(labels) or 'none'}"
        )
    return inputs, arrays.text_columns(labels[0], len(inputs))


def _test_table(test: Source, reading: DataOptions, data: OwnData, table: Table) -> TestSet:
    task = data.voting.task
    wanted = [*reading.label, *(encoder.column for encoder in table.preprocessing.used)]
    sheet = task.open(reading, test, wanted, for_training=False)
    if reading.truth and sheet.find(reading.truth):
        columns = [reading.truth]
    elif sheet.label_column:
        columns = [sheet.label_column]
    else:
        columns = (
            [name for name in reading.label if sheet.find(name)]
            or task.usual_label(sheet)
            or list(reading.label)
        )
    row_of_line = examples_of(sheet, None, None)
    source = VoteSource.to_score(
        sheet, first_lines(sheet, row_of_line), columns, reading, row_of_line, task.types
    )
    found = task.read_test(source, table.preprocessing, data.voting.annotators, data.notes)
    if not any(encoder.settings.get("model") for encoder in table.preprocessing.used):
        return found
    rows = table.preprocessing.as_trained(source.rows).take(found.numbers - 1)
    return found._replace(previews=task.of_test(found).previews(rows, table.preprocessing))


def read_test(source: Source, reading: DataOptions, data: OwnData) -> TestSet | None:
    """--test, or the data's own test part. What is left out of it joins the data's notes."""
    test = data.table.whole.test_part if reading.test is None and data.table else reading.test
    if test is not None and is_arrays(test) != is_arrays(source):
        raise InputError("--test must be of the same kind as the data: both npz files, or neither")
    if data.table is not None:
        return None if test is None else _test_table(test, reading, data, data.table)
    arrays = read_arrays(Path(str(test or source)))
    part = arrays.part(test=True)
    if test is None and not any(array.ndim > 1 for array in part.named.values()):
        return None
    inputs, columns = _test_arrays(part if part.named else arrays, reading, data)
    applied = Applied(Features(inputs), np.ones(len(inputs), bool), [], [])
    found = votes_of_columns({str(number): cells for number, cells in enumerate(columns)}, [])
    classes = Classes(tuple(data.voting.task.types))
    return test_set_of(classes, applied, found, data.voting.annotators, data.notes)
