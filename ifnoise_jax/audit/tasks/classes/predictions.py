"""Another model's predictions of classes: a column of probabilities for each, or one of labels."""

from typing import Any

import numpy as np
import pandas as pd

from ....errors import InputError
from ...files.class_names import UNKNOWN, Classes
from ...files.sheets import Sheet, listed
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


def _by_line(
    sheet: Sheet, names: list[str], classes: Classes, reading: DataOptions
) -> tuple[np.ndarray, Any, list[str]]:
    """The probabilities, whether each line says anything, and the classes that the labels lack."""
    size = len(classes.names)
    columns, others = class_columns(sheet, names, classes)
    if columns:
        probs = np.nan_to_num(probability_columns(sheet, columns, size, reading))
        if (totals := probs.sum(1, keepdims=True)).max() > 1 + _ROUNDING:
            raise InputError(
                f"the probabilities on line {sheet.lines[totals.argmax()]} of {sheet.path} sum to "
                f"{totals.max():.3g}; divide each line by its sum"
            )
        return probs / np.maximum(totals, 1e-30), probs.any(1), others
    named = [name for wanted in (*LABEL_NAMES, *reading.label) if (name := sheet.find(wanted))]
    if not named and len(names) != 1:
        raise InputError(
            f"{sheet.path} must have a column of probabilities for each class ({listed(classes.names)}), "
            f"or one called predicted_label; it has {listed(names)}"
        )
    typed = labels_of(sheet, (named or names)[0])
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
    probs, is_said, others = _by_line(sheet, source.value_columns(sheet), classes, source.reading)
    lines = source.lines(sheet)
    if others:
        source.notes.append(f"{sheet.path.name} has {listed(others)}, which is no class of the labels.")
    missing = [source.ids[row] for row in np.flatnonzero((lines < 0) | ~is_said[lines])]
    return probs[lines] * (lines >= 0)[:, None], missing
