"""`ifnoise compare`: a run whose reviews go to measuring other models."""

import dataclasses
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...errors import InputError, require_known
from ..data.labelled import require_affordable
from ..estimation.comparing import COMPARED_BY
from ..files import run_files
from ..files.class_names import Classes
from ..files.sheets import cell_text, counted, listed
from ..inference.beliefs import no_beliefs
from ..inputs.options import DataOptions, Source
from ..inputs.table_features import Settled
from ..loading.opinions import read_predictions
from ..loading.training_data import read_own
from ..review.comparisons import default_positive
from ..store.folder import RunFolder
from ..tasks.interface import Task
from .request import Request
from .states import publish_without_a_model, require_reviews, state_of

_MOST_MACRO_CLASSES = 100


class Scoring(NamedTuple):
    metric: str | None = None
    positive: str | None = None
    threshold: float | None = None

    def checked(self) -> "Scoring":
        metric = self.metric and self.metric.lower().replace("_", "-")
        require_known("--metric", metric or COMPARED_BY[0], COMPARED_BY)
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise InputError("--threshold must be from 0 to 1")
        return self._replace(metric=metric)


def _positive(scoring: Scoring, task: Task, given: np.ndarray) -> int | None:
    """The one that was named, or the default where the score needs one."""
    if scoring.metric == "macro-f1" and len(task.types) > _MOST_MACRO_CLASSES:
        raise InputError(
            f"--metric macro-f1 takes up to {_MOST_MACRO_CLASSES} classes, since each needs answers"
        )
    if scoring.positive is not None:
        if (place := int(Classes(tuple(task.types)).indices([cell_text(scoring.positive)])[0])) < 0:
            raise InputError(f"--positive {scoring.positive} is none of {listed(task.types)}")
        return place
    if not task.has_one_mark or (
        scoring.metric not in ("f1", "precision", "recall") and scoring.threshold is None
    ):
        return None
    if len(task.types) > 2:
        raise InputError(
            "with over two classes, name the one that counts with --positive, or use --metric macro-f1"
        )
    return default_positive(np.bincount(given[given >= 0], minlength=2))


def run_comparison(
    source: Source,
    request: Request,
    reading: DataOptions,
    scoring: Scoring,
    folder: RunFolder,
    tell: Callable[[str], object],
) -> dict[str, Any]:
    if not reading.has_predictions:
        raise InputError("name each model's file with --predictions")
    scoring = scoring.checked()
    require_reviews(reading)
    with folder.claimed([run_files.REPORT, *run_files.OF_A_REVIEW], [*request.files, *reading.files]):
        began = time.perf_counter()
        compared = {}
        data = read_own(source, reading, Settled(is_only_shown=True))
        task = data.voting.task
        require_affordable(int(task.starts[-1]), 1, task.num_classes)
        positive = _positive(scoring, task, data.voting.votes.commonest())
        for name, probs, missing in read_predictions(reading, data):
            if missing:
                raise InputError(
                    f"{name!r} has no prediction for {counted(len(missing), 'row')} ({listed(missing)}); "
                    "models are compared on the same rows, so add them, or take them out of the data"
                )
            compared[name] = task.thresholded(probs, scoring.threshold, positive)
        tell(f"Read {len(data.ids):,} rows, and the predictions of {listed(list(compared))}.")
        is_scored_alone = scoring.metric not in ("accuracy", "macro-f1") and (
            scoring.metric or scoring.positive is not None
        )
        metrics = {"metric": {"name": scoring.metric, "positive": positive if is_scored_alone else None}}
        state = state_of(request, reading, data, no_beliefs(data.voting.votes, task.num_classes), metrics)
        return publish_without_a_model(
            request,
            reading,
            dataclasses.replace(state, compared=compared),
            folder,
            began,
            **scoring._asdict(),
        )
