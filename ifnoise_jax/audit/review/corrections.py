"""Each row's label for an export, with the evidence for any change."""

from typing import NamedTuple

import numpy as np

from ..inference.beliefs import Beliefs
from ..inference.changes import BY_ANSWER, BY_FILLING, BY_SUGGESTION, evidence_for
from ..report.audit import Audit
from ..store.state import State
from .answers import DISPUTED, JUNK, NEW_CLASS, Answers

CHANGES = ("evidence", "reviewed", "all")


class Corrected(NamedTuple):
    labels: np.ndarray  # [U]
    probs: np.ndarray  # [U, K]
    weight: np.ndarray  # [N]: the probability that the row's label is right
    keep: np.ndarray  # [N]
    changed_by: np.ndarray  # [N]: "" where the label is as given


def _outside_models(state: State) -> list[np.ndarray]:
    """Those that can show a label to be wrong: with probabilities, and not trained on these labels."""
    fared = state.metrics.get("opinions", {})
    return [
        probs
        for name, probs in state.opinions.items()
        if fared[name]["weight"]
        and not fared[name]["seems_trained_on_labels"]
        and not np.isin(probs, (0, 1)).all()
    ]


def corrected_classes(answers: Answers, beliefs: Beliefs, audit: Audit, changes: str) -> Corrected:
    """A person's word stands: a reviewed or verified row takes no suggestion."""
    state = answers.state
    task, given = state.task, state.given
    suggested = audit.issues.suggested_label

    changed_by = evidence_for(
        task,
        beliefs,
        state.data.votes,
        _outside_models(state),
        state.given_units,
        task.codebook.of_units(suggested),
        task.decode(state.beliefs.posterior),
    )
    if changes == "all":
        changed_by[(changed_by == "") & (suggested != given)] = BY_SUGGESTION
    changed_by[(given < 0) & (suggested >= 0)] = BY_FILLING
    changed_by[(changes == "reviewed") | answers.is_reviewed | (state.verified & (given >= 0))] = ""
    is_answered = answers.true_label >= 0
    by_row = np.where(is_answered, answers.true_label, np.where(changed_by == "", given, suggested))
    changed_by[is_answered & (by_row != given)] = BY_ANSWER

    labels = task.codebook.of_units(by_row)
    is_sure = is_answered[task.row_of_unit, None]
    probs = np.where(is_sure, np.arange(task.num_classes) == labels[:, None], audit.posterior)
    if_noise = beliefs._replace(credence=1.0).of_both_explanations(state.given_units)
    credence = np.where(given < 0, 1, np.broadcast_to(beliefs.credence, labels.shape)[task.starts[:-1]])
    weight = credence * task.probability_of(if_noise, labels.clip(0)) + (1 - credence) * (by_row == given)
    changed_by[answers.true_label == NEW_CLASS] = BY_ANSWER
    weight = np.where(answers.is_known, answers.true_label != JUNK, weight) * (state.readable & (by_row >= 0))
    is_usable = state.readable & (by_row >= 0) & ~np.isin(answers.true_label, (DISPUTED, JUNK))
    return Corrected(labels, probs, weight, is_usable & ((by_row == given) | (weight > 0.5)), changed_by)
