"""How well each annotator does."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from .records import Judged

if TYPE_CHECKING:
    from .interface import Task


from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ...core.counting import add_confusions
from ...core.dirichlet import shrunk_share
from ...rows.labels import Votes
from ..estimation.estimator import Figure, Quantity
from ..estimation.survey import LEAST_IN_A_PART, Survey

_PRIOR_VOTES = 2.0  # towards everyone's accuracy, so that one vote makes nobody perfect


class Skills(NamedTuple):
    """By annotator."""

    labels: np.ndarray
    accuracy: np.ndarray  # by the posterior
    measured: list[Figure | None]  # where enough of their rows were sampled and reviewed
    confusion: list[tuple[int, int, float] | None]  # the commonest mistake: true class, label and count
    names: Sequence[str]  # of those classes
    more: Mapping[str, Sequence[Any]] = {}  # columns that the task adds


def measured_accuracies(votes: Votes, survey: Survey, guess: np.ndarray) -> list[Figure | None]:
    """From a vote for each row and annotator, with the `guess` that it is right."""
    found: list[Figure | None] = [None] * votes.num_annotators
    counts = np.bincount(votes.annotator[np.isin(votes.row, survey.rows)])
    for annotator in np.flatnonzero(counts >= LEAST_IN_A_PART).tolist():
        own = np.flatnonzero(votes.annotator == annotator)
        rows, first = np.unique(votes.row[own], return_index=True)
        is_right = np.where(survey.is_known[rows], votes.label[own[first]] == survey.said[rows], np.nan)
        quantity = Quantity(
            rows, is_right, guess[own[first]].astype(float), by_chance=1 / survey.num_outcomes
        )
        found[annotator] = survey.mean(quantity, LEAST_IN_A_PART)
    return found


def shrunk_accuracies(votes: Votes, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each annotator's number of votes and their accuracy, from each vote's chance of being right."""
    count, total = (np.bincount(votes.annotator, each, votes.num_annotators) for each in (None, right))
    return count, np.asarray(shrunk_share(total, count, float(right.mean()), _PRIOR_VOTES))  # type: ignore[arg-type]


def _commonest_mistakes(
    annotator: np.ndarray, true: np.ndarray, said: np.ndarray, times: np.ndarray, num_annotators: int
) -> list[tuple[int, int, float] | None]:
    """From the expected count of each kind of mistake."""
    commonest: list[tuple[int, int, float] | None] = [None] * num_annotators
    for kind in np.argsort(times, kind="stable")[np.sort(times) >= 1]:
        commonest[annotator[kind]] = int(true[kind]), int(said[kind]), float(times[kind])
    return commonest


def class_skills(votes: Votes, posterior: np.ndarray, survey: Survey, names: Sequence[str]) -> Skills:
    size = posterior.shape[1]
    count, accuracy = shrunk_accuracies(votes, posterior[votes.row, votes.label].astype(np.float64))
    pairs, pair = np.unique(votes.annotator.astype(np.int64) * size + votes.label, return_inverse=True)
    annotator, said = np.divmod(pairs, size)
    wrong = add_confusions(np.zeros((len(pairs), size)), pair[:, None], np.arange(size), posterior[votes.row])
    wrong[np.arange(len(pairs)), said] = 0
    mistakes = _commonest_mistakes(annotator, wrong.argmax(1), said, wrong.max(1), votes.num_annotators)
    return Skills(
        count,
        accuracy,
        measured_accuracies(votes, survey, survey.guess[votes.row, votes.label]),
        mistakes,
        names,
    )


def whole_row_skills(task: Task, judged: Judged) -> Skills:
    votes = judged.votes
    pairs, pair = np.unique(
        task.row_of_unit[votes.row] * votes.num_annotators + votes.annotator, return_inverse=True
    )
    row, annotator = np.divmod(pairs, votes.num_annotators)
    numbers = np.full(len(pairs), -1)  # needed only where the reviews can measure
    for place in np.flatnonzero(np.isin(row, judged.survey.rows)):
        numbers[place] = dict(task.votes_on(votes, int(row[place])))[annotator[place]]
    by_row = Votes(row, annotator, numbers, task.num_rows, votes.num_annotators)

    by_vote = judged.posterior[votes.row]
    at_label = np.arange(len(pair)), votes.label
    count, accuracy = shrunk_accuracies(by_row, np.exp(np.bincount(pair, np.log(by_vote[at_label] + 1e-30))))

    by_vote[at_label] = 0
    true, names = task.confused(votes.row, by_vote.argmax(1))
    said, _ = task.confused(votes.row, votes.label)
    shape = votes.num_annotators, len(names), len(names)
    kinds, kind = np.unique(np.ravel_multi_index((votes.annotator, true, said), shape), return_inverse=True)
    who, true, said = np.unravel_index(kinds, shape)
    mistakes = _commonest_mistakes(who, true, said, np.bincount(kind, by_vote.max(1)), votes.num_annotators)
    guess = np.exp(np.bincount(pair, np.log(judged.survey.guess[votes.row, votes.label] + 1e-30)))
    return Skills(count, accuracy, measured_accuracies(by_row, judged.survey, guess), mistakes, names)
