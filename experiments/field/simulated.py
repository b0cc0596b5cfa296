"""A reviewer who works through a run's rounds, in memory."""

import dataclasses
from typing import NamedTuple

import numpy as np

from ifnoise_jax.audit.estimation.rounds import ROUND, Round
from ifnoise_jax.audit.estimation.sampling import Order
from ifnoise_jax.audit.review.answers import Answer, Answers, AskedRound
from ifnoise_jax.audit.review.conclusions import round_for
from ifnoise_jax.audit.review.hand_ins import blanks_shown
from ifnoise_jax.audit.store.state import State


def with_slips(
    labels: np.ndarray, slip: float, num_classes: int, generator: np.random.Generator
) -> np.ndarray:
    shifts = generator.integers(1, num_classes, len(labels)) * (generator.random(len(labels)) < slip)
    return (labels + shifts) % num_classes


def unanswered(state: State) -> Answers:
    return Answers(state, {}, state.given)


def answered(
    answers: Answers, drawn: Round, new_orders: list[Order], said: np.ndarray, sheets: int = 1
) -> Answers:
    """`said` has an answer to each question, or -1 for a blank."""
    key = str(len(answers.rounds))
    by_row = dict(answers.by_row)
    for row, label in zip(drawn.rows[said >= 0].tolist(), said[said >= 0].tolist(), strict=True):
        by_row[row] = [*by_row.get(row, ()), Answer(f"{key} {row}", row, label, "", None, key)]
    was_shown = said >= 0
    for sheet in (slice(first, None, sheets) for first in range(sheets)):
        was_shown[sheet] |= blanks_shown(said[sheet] >= 0, said[sheet] < 0)
    rounds = [*answers.rounds, AskedRound(key, 1, drawn, was_shown)]
    return dataclasses.replace(answers, by_row=by_row, rounds=rounds, orders=[*answers.orders, *new_orders])


class Reviewer(NamedTuple):
    truth: np.ndarray
    lot: int = ROUND  # the answers between two refits
    slip: float = 0
    skips_wrong_rows: bool = False
    sheets: int = 1

    def review(
        self, answers: Answers, count: int, generator: np.random.Generator, worth: np.ndarray | None = None
    ) -> Answers:
        state = answers.state
        for _ in range(count // self.lot):
            drawn, new_orders = round_for(answers, int(generator.integers(2**31)), worth)
            said = self.truth[drawn.rows]
            if self.slip:
                said = with_slips(said, self.slip, state.task.num_classes, generator)
            said[self.lot :] = -1
            if self.skips_wrong_rows:
                said[said != state.given[drawn.rows]] = -1
            answers = answered(answers, drawn, new_orders, said, self.sheets)
        return answers
