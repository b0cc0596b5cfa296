"""Verdicts on rows of several units. A row is wrong if any of its units is."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ...core.counting import add_confusions
from ...label_models.confusion import transition_from_counts
from ..inference.beliefs import Beliefs, bounded_doubt, normalized_entropy
from ..inference.label_issues import LabelIssues
from .records import Judgement

if TYPE_CHECKING:
    from .interface import Task


def unit_verdicts(task: Task, beliefs: Beliefs, given: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The posterior [U, K], and each row's doubt. One explanation holds for all of a row's units."""
    if_noise = beliefs._replace(credence=1.0).of_both_explanations(given)
    credence = np.broadcast_to(beliefs.credence, given.shape)[task.starts[:-1]]
    is_open = task.any_by_row(~beliefs.trusted & (given >= 0))
    return beliefs.of_both_explanations(given), is_open * bounded_doubt(
        credence * task.row_doubts(if_noise, given)
    )


def unit_matrix(posterior: np.ndarray, given: np.ndarray) -> np.ndarray:
    size = posterior.shape[1]
    weights = posterior.T * (given >= 0)
    return transition_from_counts(
        add_confusions(np.zeros((size, size)), np.arange(size)[:, None], given.clip(0), weights)
    )


def judge_units(task: Task, beliefs: Beliefs, given: np.ndarray) -> Judgement:
    given_units = task.codebook.of_units(given)
    posterior, doubt = unit_verdicts(task, beliefs, given_units)
    suggested = task.codebook.of_rows(task.decode(posterior))
    matrix = task.transition_matrix(posterior, given_units)
    issues = LabelIssues(matrix, given, suggested, doubt, beliefs.has_signal, has_rival=suggested != given)
    entropy = np.add.reduceat(normalized_entropy(posterior), task.starts[:-1])
    return Judgement(issues, posterior, entropy / (entropy.max() or 1))
