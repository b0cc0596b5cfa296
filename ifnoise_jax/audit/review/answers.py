"""The answers that hold for a run's rows, and what follows from them."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...label_models.reviewers import SlipRate, slip_rate
from ...rows.labels import BLANK
from ..estimation.measuring import Answered, Estimate, Sample
from ..estimation.sampling import ReviewStatus, Round
from ..store.state import State

CANNOT_TELL = -3
UNANSWERED = -4
DISPUTED = -5


class Answer(NamedTuple):
    key: str
    row: int
    label: int  # a class, or CANNOT_TELL
    reviewer: str
    time: str | None
    asked_in: str | None  # the key of its round
    by_hand: bool  # the user picked the row, perhaps for being wrong
    settles: Sequence[str]  # for a decision: the keys of the answers that it decides between


class AskedRound(NamedTuple):
    key: str
    number: int
    drawn: Round  # a row that this table lacks is -1
    measures: bool  # it was drawn from these very rows and labels
    known_before: np.ndarray
    num_sheets: int


def _in_force(answers: Sequence[Answer]) -> list[Answer]:
    settled = {key for each in answers for key in each.settles}
    return [each for each in answers if each.key not in settled and each.label >= 0]


def _independent(answers: Sequence[Answer]) -> list[Answer]:
    """One for each reviewer and round. A decision, or an answer unasked, was given knowing the others."""
    first: dict[tuple[str, str | None], Answer] = {}
    for each in answers:
        is_unasked = each.by_hand and any(each.reviewer == reviewer for reviewer, _ in first)
        if each.label >= 0 and not each.settles and not is_unasked:
            first.setdefault((each.reviewer, each.asked_in), each)
    return list(first.values())


@dataclasses.dataclass
class Answers:
    state: State
    by_row: dict[int, list[Answer]]  # in the order of the log; none has been undone or changed
    first_given: np.ndarray  # [N]: each row's label before the table was corrected by its review
    rounds: list[AskedRound]
    unused: int
    notes: list[str]

    def __iter__(self) -> Iterator[Answer]:
        return (each for answers in self.by_row.values() for each in answers)

    def without(self, is_left_out: np.ndarray) -> "Answers":
        """As if some rows [N] had never been asked. The others then measure nothing."""
        if not is_left_out.any():
            return self
        by_row = {row: own for row, own in self.by_row.items() if not is_left_out[row]}
        return Answers(self.state, by_row, self.first_given, [], 0, [])

    @functools.cached_property
    def true_label(self) -> np.ndarray:
        """[N]: the class on which a row's answers agree, or CANNOT_TELL, DISPUTED or UNANSWERED."""
        labels = np.full(len(self.first_given), UNANSWERED)
        for row, answers in self.by_row.items():
            said = {each.label for each in _in_force(answers)}
            labels[row] = DISPUTED if len(said) > 1 else said.pop() if said else CANNOT_TELL
        return labels

    @property
    def is_reviewed(self) -> np.ndarray:
        """[N]: whether someone has named a class for the row."""
        return (self.true_label >= 0) | (self.true_label == DISPUTED)

    @functools.cached_property
    def reviewed(self) -> np.ndarray:
        return np.flatnonzero(self.is_reviewed)

    @functools.cached_property
    def first_said(self) -> np.ndarray:
        """[N], negative for none. The slips among first answers are those that the second answers measure."""
        labels = self.true_label.copy()
        for row in self.reviewed.tolist():
            independent = _independent(self.by_row[row])
            if independent and (len(independent) > 1 or labels[row] == DISPUTED):
                labels[row] = independent[0].label
        return labels

    @functools.cached_property
    def unit_counts(self) -> np.ndarray:
        """[units, K]: the answers in force, for each unit of the `reviewed` rows."""
        task = self.state.task
        sizes = task.sizes[self.reviewed]
        counts = np.zeros((sizes.sum(), task.num_classes))
        for row, first, size in zip(self.reviewed.tolist(), np.cumsum(sizes) - sizes, sizes, strict=True):
            for answer in _in_force(self.by_row[row]):
                counts[first + np.arange(size), task.codebook.units(answer.label)] += 1
        return counts

    @functools.cached_property
    def unit_slip_rate(self) -> float:
        """A slip is taken to spoil one unit of its row."""
        return self.slips.mean / self.state.task.sizes[self.reviewed].mean()

    @functools.cached_property
    def by_hand(self) -> np.ndarray:
        picked = np.zeros(len(self.first_given), bool)
        picked[[row for row, answers in self.by_row.items() if answers[0].by_hand]] = True
        return picked

    @functools.cached_property
    def _independent_counts(self) -> np.ndarray:
        """[R, outcomes], for the `reviewed` rows."""
        task = self.state.task
        counts = np.zeros((len(self.reviewed), task.num_outcomes))
        for place, row in enumerate(self.reviewed.tolist()):
            labels = [answer.label for answer in _independent(self.by_row[row])]
            np.add.at(counts[place], np.array(task.outcomes(self.state.given[row], labels), int), 1)
        return counts

    @functools.cached_property
    def slips(self) -> SlipRate:
        state = self.state
        return slip_rate(
            self._independent_counts, state.task.outcome_prior(state.beliefs, state.row_doubts, self.reviewed)
        )

    @functools.cached_property
    def status(self) -> ReviewStatus:
        state = self.state
        is_asked = self.true_label != UNANSWERED
        times = np.zeros(len(self.first_given), int)
        times[self.reviewed] = np.maximum(self._independent_counts.sum(1), 1)
        population = state.readable & (self.first_given != BLANK) & (is_asked | ~state.verified)
        said_wrong = (self.first_said >= 0) & (self.first_said != self.first_given)
        return ReviewStatus(
            population,
            is_asked,
            times,
            said_wrong,
            said_wrong & (self.first_said != state.predicted),
        )

    @functools.cached_property
    def sample(self) -> Sample:
        # A row that the user picked counts for itself alone, even if a round happened to draw it too.
        said = np.append(np.where(self.by_hand, UNANSWERED, self.first_said), UNANSWERED)
        answered = []

        def sampled(asked: AskedRound) -> np.ndarray:
            return asked.drawn.rows[asked.drawn.chance > 0]

        # A row left open in one round may be drawn again. Its answer counts once, in the more complete round.
        for asked in sorted(
            (each for each in self.rounds if each.measures), key=lambda each: np.sum(said[sampled(each)] < 0)
        ):
            rows = asked.drawn.rows
            answered.append(
                Answered(
                    asked.drawn, said[rows], self.first_given[rows], asked.known_before, asked.num_sheets
                )
            )
            said[sampled(asked)] = UNANSWERED
        return Sample(answered, self.first_said, self.first_given, self.state.task.num_outcomes, self.slips)

    @functools.cached_property
    def estimate(self) -> Estimate | None:
        if self.state.compared:  # its rounds are drawn for another question
            return None
        population = self.status.population
        said_wrong = self.status.said_wrong
        said_right = (self.first_said >= 0) & ~said_wrong
        size = max(population.sum(), 1)
        return self.sample.wrong_share(
            said_wrong[population].sum() / size, 1 - said_right[population].sum() / size
        )

    def is_open(self, asked: AskedRound) -> np.ndarray:
        """Whether each of a round's questions still waits."""
        rows = asked.drawn.rows
        in_it = np.isin(rows, [each.row for each in self if each.asked_in == asked.key])
        return (rows >= 0) & np.where(asked.drawn.is_repeat, ~in_it, self.true_label[rows] == UNANSWERED)

    def in_dispute(self, row: int) -> list[Answer]:
        return _in_force(self.by_row[row]) if self.true_label[row] == DISPUTED else []
