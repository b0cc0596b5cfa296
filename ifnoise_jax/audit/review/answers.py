"""The answers that hold for a run's rows. Each row has one answer in force: a decision, or else agreement."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...label_models.reviewers import SlipRate, slip_rate
from ...rows.labels import BLANK
from ..estimation.estimator import Sample
from ..estimation.rounds import ReviewStatus, Round
from ..estimation.sampling import Frame, Order, frame_of, sampled_places
from ..estimation.survey import Survey
from ..files.class_names import class_key
from ..store.state import State

# In place of a label
CANNOT_TELL = -3
UNANSWERED = -4
DISPUTED = -5
JUNK = -6
NEW_CLASS = -7  # one that the run lacks


class Answer(NamedTuple):
    key: str
    row: int
    label: int  # a class, CANNOT_TELL, JUNK or NEW_CLASS
    reviewer: str
    time: str | None = None
    asked_in: str | None = None  # the key of its round
    by_hand: bool = False  # the user picked the row, perhaps for being wrong
    settles: Sequence[str] = ()  # for a decision: the keys of the answers that it decides between
    new_class: str = ""


class AskedRound(NamedTuple):
    key: str
    number: int
    drawn: Round  # a row that this table lacks is -1
    was_shown: np.ndarray  # by question


def in_force(answers: Sequence[Answer]) -> list[Answer]:
    settled = {key for each in answers for key in each.settles}
    return [each for each in answers if each.key not in settled and each.label != CANNOT_TELL]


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
    rounds: list[AskedRound] = dataclasses.field(default_factory=list)
    orders: list[Order] = dataclasses.field(default_factory=list)  # those whose rows and labels are here
    other_frames: list[Frame] = dataclasses.field(default_factory=list)  # from --gold, and from format 3
    withdrawn: Sequence[int] = ()  # rows that have had an answer which no longer holds
    unused: int = 0
    notes: list[str] = dataclasses.field(default_factory=list)

    def __iter__(self) -> Iterator[Answer]:
        return (each for answers in self.by_row.values() for each in answers)

    def without(self, is_left_out: np.ndarray) -> "Answers":
        """As if some rows [N] had never been asked. The others then measure nothing."""
        if not is_left_out.any():
            return self
        return Answers(
            self.state,
            {row: own for row, own in self.by_row.items() if not is_left_out[row]},
            self.first_given,
        )

    @functools.cached_property
    def true_label(self) -> np.ndarray:
        """[N]: the answer in force."""
        labels = np.full(len(self.first_given), UNANSWERED)
        for row, answers in self.by_row.items():
            said = in_force(answers)
            numbers = [each.label for each in said]
            agreed = self.state.task.agreed(numbers) if said else CANNOT_TELL
            labels[row] = (
                DISPUTED
                if agreed is None or len({class_key(each.new_class) for each in said}) > 1
                else agreed
            )
        return labels

    @property
    def has_no_class(self) -> np.ndarray:
        """[N]: it is junk, or of a class that the run lacks. Either way its label is wrong."""
        return np.isin(self.true_label, (JUNK, NEW_CLASS))

    @property
    def is_known(self) -> np.ndarray:
        return (self.true_label >= 0) | self.has_no_class

    @property
    def is_reviewed(self) -> np.ndarray:
        """[N]: whether someone has said what the row is."""
        return self.is_known | (self.true_label == DISPUTED)

    @functools.cached_property
    def reviewed(self) -> np.ndarray:
        return np.flatnonzero(self.is_reviewed)

    @property
    def new_classes(self) -> dict[int, str]:
        """By row. Each has one spelling."""
        rows = np.flatnonzero(self.true_label == NEW_CLASS).tolist()
        names = {row: in_force(self.by_row[row])[0].new_class for row in rows}
        spellings = {class_key(name): name for name in reversed(names.values())}
        return {row: spellings[class_key(name)] for row, name in names.items()}

    @functools.cached_property
    def unit_counts(self) -> np.ndarray:
        """[units, K]: the answers in force, for each unit of the `reviewed` rows."""
        task = self.state.task
        sizes = task.sizes[self.reviewed]
        counts = np.zeros((sizes.sum(), task.num_classes))
        for row, first, size in zip(self.reviewed.tolist(), np.cumsum(sizes) - sizes, sizes, strict=True):
            for answer in (each for each in in_force(self.by_row[row]) if each.label >= 0):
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
    def frames(self) -> list[Frame]:
        num_rows = len(self.first_given)
        was_answered = np.isin(np.arange(num_rows), [*self.by_row, *self.withdrawn])
        frames = []
        for order in self.orders:
            put = [
                asked.drawn.rows[asked.was_shown & (np.array(asked.drawn.orders, object) == order.key)]
                for asked in self.rounds
            ]
            was_put = np.isin(order.rows, np.concatenate([np.zeros(0, int), *put]))
            frames.append(frame_of(order, sampled_places(was_put, was_answered[order.rows]), num_rows))
        return frames + self.other_frames

    @functools.cached_property
    def sample(self) -> Sample:
        return Sample(self.frames, len(self.first_given), self.slips, self.state.task.num_outcomes)

    @functools.cached_property
    def status(self) -> ReviewStatus:
        state = self.state
        is_asked = self.true_label != UNANSWERED
        times = np.zeros(len(is_asked), int)
        times[self.reviewed] = np.maximum(self._independent_counts.sum(1), 1)
        is_labelled = (self.first_given != BLANK) | bool(state.compared)
        shown = np.concatenate(
            [np.zeros(0, int), *(asked.drawn.rows[asked.was_shown] for asked in self.rounds)]
        )
        passed = np.maximum(np.bincount(shown[shown >= 0], minlength=len(is_asked)), self.sample.is_sampled)
        passed[list(self.withdrawn)] = 1
        said_wrong = self.is_known & state.task.differ(self.true_label, self.first_given)
        return ReviewStatus(
            population=state.readable & is_labelled & (is_asked | ~state.verified),
            is_asked=is_asked,
            is_sampled=self.sample.is_sampled,
            times_passed=passed * ~is_asked,
            times_answered=times,
            said_wrong=said_wrong,
            surprised=said_wrong & state.task.differ(self.true_label, state.predicted),
        )

    def survey(self, guess: np.ndarray) -> Survey:
        """`guess` [U, K] is a posterior that has not seen each row's own answer.

        A verified label is known.
        """
        state = self.state
        is_verified = state.verified & (self.true_label == UNANSWERED) & (state.given >= 0)
        return Survey(
            sample=self.sample,
            said=np.where(is_verified, state.given, self.true_label),
            is_known=self.is_known | is_verified,
            given=self.first_given,
            is_wrong=self.status.said_wrong,
            population=self.status.population,
            guess=guess,
            doubts=state.task.row_doubts(guess, state.codebook.of_units(self.first_given)),
            num_outcomes=state.task.num_outcomes,
        )

    def is_open(self, asked: AskedRound) -> np.ndarray:
        """Whether each of a round's questions still waits."""
        rows = asked.drawn.rows
        in_it = np.isin(rows, [each.row for each in self if each.asked_in == asked.key])
        return (rows >= 0) & np.where(asked.drawn.is_repeat, ~in_it, self.true_label[rows] == UNANSWERED)

    def in_dispute(self, row: int) -> list[Answer]:
        return in_force(self.by_row[row]) if self.true_label[row] == DISPUTED else []

    def in_words(self, answer: Answer) -> str:
        """As a sheet would take it."""
        words = {JUNK: "junk", NEW_CLASS: f"new: {answer.new_class}"}
        return words.get(answer.label) or self.state.codebook.shown(answer.label, answer.row)
