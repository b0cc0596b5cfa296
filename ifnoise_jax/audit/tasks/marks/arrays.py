"""`find_label_issues` for tags and for tokens: what they share."""

from typing import Any

import numpy as np
import pandas as pd

from ....errors import InputError
from ....rows.labels import Votes
from ...inference.label_issues import LabelIssues
from ...inference.pipeline import infer_from
from ...inference.support import with_support
from ..verdicts import unit_verdicts
from .task import MarkTask


def probability_array(values: Any, are_logits: bool, what: str) -> np.ndarray:
    try:
        array = np.asarray(values, np.float32)
    except (TypeError, ValueError):
        array = np.zeros(0, np.float32)
    if array.ndim != 2 or not array.size:
        raise InputError(f"the probabilities must be {what}")
    if np.isnan(array).any() or not (are_logits or 0 <= array.min() <= array.max() <= 1):
        raise InputError("the probabilities must lie from 0 to 1; for logits, pass logits=True")
    return array


def issues_in_marks(task: MarkTask, probs: np.ndarray, votes: Votes, seed: int) -> LabelIssues:
    """With the labels of the units."""
    if not len(votes.row):
        raise InputError("every label is missing")
    beliefs, _ = infer_from(task, probs, votes, np.zeros(len(probs), bool), seed)
    beliefs = with_support(task, beliefs, votes)

    given = task.commonest(votes)
    posterior, doubt = unit_verdicts(task, beliefs, given)
    suggested = task.decode(posterior)
    found = task.findings(posterior, given, doubt)
    columns = {name: own for name, own in task.finding_columns(found).items() if not name.endswith("_words")}
    return LabelIssues(
        transition_matrix=task.transition_matrix(posterior, given),
        given_label=given,
        suggested_label=suggested,
        has_rival=task.any_by_row(suggested != given),
        error_probability=doubt,
        has_signal=beliefs.has_signal,
        classes=np.array(task.class_names),
        findings=pd.DataFrame({"row": found.row, **columns, "error_probability": found.error_probability}),
    )
