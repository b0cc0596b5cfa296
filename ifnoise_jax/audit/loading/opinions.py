"""Other models' predictions for a user's rows."""

from collections.abc import Iterator

import numpy as np

from ..files.sheets import counted, listed
from ..inputs.options import DataOptions, named_predictions
from ..inputs.predictions import PredictionSource
from .training_data import OwnData


def read_predictions(reading: DataOptions, data: OwnData) -> Iterator[tuple[str, np.ndarray, list[str]]]:
    """Each model's name, its probabilities [U, K], of zero where it is silent, and the ids that it lacks."""
    rows = data.table and data.table.rows
    id_column = data.id_column or "id"
    ids = rows.text(id_column) if rows and rows.find(id_column) else data.ids
    for name, given in named_predictions(reading.predictions).items():
        source = PredictionSource(name, given, reading, ids, id_column, data.notes, rows or None)
        yield name, *data.voting.task.read_predictions(source)


def read_opinions(reading: DataOptions, data: OwnData) -> dict[str, np.ndarray]:
    opinions = {}
    for name, probs, missing in read_predictions(reading, data):
        opinions[name] = probs
        if missing:
            data.notes.append(
                f"{name!r} has no prediction for {counted(len(missing), 'row')}: {listed(missing)}."
            )
    return opinions
