"""`ifnoise compare`: a run whose reviews go to measuring other models."""

import dataclasses
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from ...errors import InputError
from ..files import run_files
from ..files.class_names import UNKNOWN
from ..files.sheets import counted, listed
from ..inference.beliefs import no_beliefs
from ..inputs.options import DataOptions, Source
from ..inputs.table_features import Settled
from ..loading.opinions import read_predictions
from ..loading.training_data import read_own
from ..store.folder import RunFolder
from .request import Request
from .states import publish_without_a_model, state_of


def run_comparison(
    source: Source, request: Request, reading: DataOptions, folder: RunFolder, tell: Callable[[str], object]
) -> dict[str, Any]:
    if not reading.has_predictions:
        raise InputError("name each model's file with --predictions")
    with folder.claimed([run_files.REPORT, *run_files.OF_A_REVIEW], [*request.files, *reading.files]):
        began = time.perf_counter()
        compared = {}
        data = read_own(source, reading, Settled(is_only_shown=True))
        for name, probs, missing in read_predictions(reading, data):
            if missing:
                raise InputError(
                    f"{name!r} has no prediction for {counted(len(missing), 'row')} ({listed(missing)}); "
                    "models are compared on the same rows, so add them, or take them out of the data"
                )
            compared[name] = np.where(probs.any(1), probs.argmax(1), UNKNOWN)
        tell(f"Read {len(data.ids):,} rows, and the predictions of {listed(list(compared))}.")
        state = state_of(request, data, no_beliefs(data.voting.votes, len(data.voting.task.class_names)), {})
        return publish_without_a_model(
            request, reading, dataclasses.replace(state, compared=compared), folder, began
        )
