"""The commands that make a run, from Python."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...support.paths import as_path
from ..inputs.options import DataOptions
from .compare import Scoring
from .finished_run import Run
from .python_arguments import as_flags, place_of, reading_flags, silent, table_of
from .train import start_comparison, start_own


def load_run(folder: str | Path) -> Run:
    """Opens a run that `ifnoise train` or `audit_labels` made.

    Args:
        folder: the run folder.

    Returns:
        The run.
    """
    return Run(as_path(folder))


def audit_labels(
    data: Any,
    label: str | Sequence[str] = (),
    *,
    out: str | Path | None = None,
    overwrite: bool = False,
    resume: bool = False,
    method: str | None = None,
    model: str | None = None,
    seed: int = 0,
    fine_tune: bool = False,
    **flags: Any,
) -> Run:
    """Does what `ifnoise train DATA` does: fits a model, ranks the labels and writes a run folder.

    Args:
        data: a data frame, or the path of a table or of a folder of images, or a list of tables' paths.
        label: the column of labels, or one column for each annotator.
        out: the run folder; by default a new one under runs/.
        overwrite: replace the run in `out`. Its reviews are kept.
        resume: continue the run in `out`.
        method: `auto` by default, or a name from `ifnoise methods`.
        model: the network of a named method.
        seed: the same seed gives the same result.
        fine_tune: then call the run's `fine_tune`.
        **flags: any other flag of the command, such as `id="ticket"`, `annotator="worker"` or
            `ignore=["note"]`.
            `test` and `votes` may be data frames, `kind` a mapping from column to kind, and `predictions`
            what `compare_models` takes.

    Returns:
        The run.

    Raises:
        InputError: the data or a flag cannot be used. The message says what to fix.
    """
    source = table_of(data)
    flags = as_flags(flags | {"label": label})
    settings = {
        name: value
        for name, value in flags.items()
        if name not in {field.name for field in dataclasses.fields(DataOptions)}
    }
    asked = (method, model, seed, settings)
    place = place_of(out, overwrite, resume)
    run = Run(start_own(source, DataOptions.among(flags), asked, place, silent)[0])
    return run.fine_tune() if fine_tune else run


def compare_models(
    data: Any,
    label: str | Sequence[str] = (),
    *,
    predictions: Any,
    metric: str | None = None,
    positive: Any = None,
    threshold: float | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    seed: int = 0,
    **flags: Any,
) -> Run:
    """Does what `ifnoise compare` does: picks the rows whose review tells which model is better.

    Args:
        data: a data frame or a path; or the given labels alone, as an array.
        label: the column of labels, or one column for each annotator.
        predictions: files; or a mapping from each model's name to a file, a data frame or an array. An array
            is in the rows' order, and holds labels or a column for each class, in sorted order.
        metric: "accuracy", "f1", "macro-f1", "precision" or "recall". By default accuracy, unless a constant
            answer would score well by it, or the task is tags or tokens.
        positive: the class, tag or type that counts. By default all tags or types; and the rarer of two
            classes, or the last in sorted order if they are about even.
        threshold: the probability from which that is predicted.
        out: the run folder; by default a new one under runs/.
        overwrite: replace the run in `out`. Its reviews are kept.
        seed: of the sample.
        **flags: any other flag of the command, such as `id="ticket"`.

    Returns:
        The run. Once `review` has taken its `queue` back, `metrics` has `scores`, `gaps` and `winner`.

    Raises:
        InputError: the data or a flag cannot be used. The message says what to fix.
    """
    if isinstance(data, list | np.ndarray | pd.Series):
        data = pd.DataFrame({"label": data})
        label = "label"
    reading = DataOptions(**reading_flags(flags | {"label": label, "predictions": predictions}))
    return Run(
        start_comparison(
            table_of(data),
            reading,
            Scoring(metric, positive, threshold),
            seed,
            place_of(out, overwrite),
            silent,
        )[0]
    )
