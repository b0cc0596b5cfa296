"""Another model's predictions of classes: a column of probabilities for each, or one of labels."""

import re
from typing import Any

import numpy as np
import pandas as pd

from ....errors import InputError
from ...files.class_names import UNKNOWN, Classes
from ...files.sheets import Sheet, folded, listed
from ...files.values import are_plain_numbers, filled_cells
from ...files.voting import labels_of
from ...inputs.options import DataOptions
from ...inputs.predictions import (
    LABEL_NAMES,
    PredictionSource,
    class_columns,
    probability_columns,
)

_ROUNDING = 0.05  # by which probabilities may pass 1 in sum


def _as_frame(name: str, values: Any, classes: Classes) -> pd.DataFrame:
    values = np.asarray(values)
    if values.ndim == 1:
        return pd.DataFrame({LABEL_NAMES[0]: values})
    if values.ndim != 2 or values.shape[1] != len(classes.names):
        raise InputError(
            f"the predictions {name!r} must be labels, or have a column for each of {listed(classes.names)}"
        )
    return pd.DataFrame(values, columns=classes.names)


def _plain_labels(sheet: Sheet, column: str, classes: Classes) -> list[str]:
    """A `transformers` model with no names for its classes calls class 0 LABEL_0."""
    return [
        label if label in classes.names else re.sub(r"^LABEL_(?=\d+$)", "", label)
        for label in labels_of(sheet, column)
    ]


def _of_one_class(
    sheet: Sheet, column: str, classes: Classes, reading: DataOptions
) -> tuple[np.ndarray, np.ndarray]:
    """One column of probabilities, as in a Kaggle submission: of the class that names it, or else of yes."""
    named = classes.indices([column, re.sub(r"^(probability|proba?|p)_", "", column), "1", "true", "yes"])
    if len(classes.names) != 2 or named.max() < 0:
        raise InputError(
            f"{column!r} in {sheet.path} is the probability of one class; "
            f"give a column for each of {listed(classes.names)}, named by it"
        )
    yes = probability_columns(sheet, {column: 0}, 1, reading)
    if (yes > 1).any():
        raise InputError(f"{sheet.path} has a probability above 1; for logits, apply a sigmoid first")
    return np.nan_to_num(np.where(np.arange(2) == named[named >= 0][0], yes, 1 - yes)), ~np.isnan(yes[:, 0])


def _by_line(sheet: Sheet, source: PredictionSource, classes: Classes) -> tuple[np.ndarray, Any, list[str]]:
    """The probabilities, whether each line says anything, and the classes that the labels lack."""
    size = len(classes.names)
    names = source.value_columns(sheet)
    reading = source.reading
    columns, others = ({}, []) if reading.predicted else class_columns(sheet, names, classes)
    if columns:
        probs = np.nan_to_num(probability_columns(sheet, columns, size, reading))
        if (totals := probs.sum(1, keepdims=True)).max() > 1 + _ROUNDING:
            raise InputError(
                f"the probabilities on line {sheet.lines[totals.argmax()]} of {sheet.path} sum to "
                f"{totals.max():.3g}; divide each line by its sum"
            )
        return probs / np.maximum(totals, 1e-30), probs.any(1), others
    column = source.predicted_column(
        sheet,
        lambda name: (
            np.mean(classes.indices(_plain_labels(sheet, name, classes)) >= 0) > 0.5
            or folded(name) in ("label", *map(folded, reading.label))
        ),
    )
    if column is None:
        raise InputError(
            f"{sheet.path} must have a column of probabilities for each class ({listed(classes.names)}), "
            "or one of labels that is called predicted_label or named with --predicted; "
            f"it has {listed(names)}"
        )
    typed = _plain_labels(sheet, column, classes)
    if (
        (classes.indices(typed) == UNKNOWN).mean() > 0.5
        and are_plain_numbers(filled_cells(sheet, column))
        and "." in "".join(typed)
    ):
        return (*_of_one_class(sheet, column, classes, reading), [])
    labels = classes.indices(typed)
    unknown = sorted({label for label, index in zip(typed, labels, strict=True) if index == UNKNOWN})
    if not (labels >= 0).any():
        raise InputError(
            f"{sheet.path} predicts none of the classes {listed(classes.names)}, but {listed(unknown)}"
        )
    return (
        (labels[:, None] == np.arange(size)).astype(np.float32),
        (labels >= 0) | (labels == UNKNOWN),
        unknown,
    )


def class_predictions(source: PredictionSource, classes: Classes) -> tuple[np.ndarray, list[str]]:
    sheet = source.open(lambda values: _as_frame(source.name, values, classes))
    probs, is_said, others = _by_line(sheet, source, classes)
    lines = source.lines(sheet)
    if others:
        source.notes.append(f"{sheet.path.name} has {listed(others)}, which is no class of the labels.")
    missing = [source.ids[row] for row in np.flatnonzero((lines < 0) | ~is_said[lines])]
    return probs[lines] * (lines >= 0)[:, None], missing
