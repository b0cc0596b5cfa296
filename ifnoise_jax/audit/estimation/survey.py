"""Shares of the rows, as the sample and its answers measure them."""

from typing import Any, NamedTuple

import numpy as np

from .estimator import LEAST_ANSWERS, Figure, Quantity, Sample, ratio

LEAST_IN_A_PART = 5
_GATE_CAUTION = 0.95  # an upper end decides whether data passes, so it leans to Clopper and Pearson's


class Survey(NamedTuple):
    sample: Sample
    said: np.ndarray  # [N]: each row's label in force; negative where it is none of the run's
    is_known: np.ndarray  # [N]
    given: np.ndarray  # [N], as first given
    is_wrong: np.ndarray  # [N], by the answer
    population: np.ndarray  # [N]: the rows that the share of wrong labels is of
    guess: np.ndarray  # [U, K]: the posterior, without each row's own answer
    doubts: np.ndarray  # [N]: likewise, that the given label is wrong
    num_outcomes: int

    @property
    def rows(self) -> np.ndarray:
        """Those of the sample that have an answer."""
        return np.flatnonzero(self.sample.is_sampled & self.is_known)

    def quantity(
        self, within: np.ndarray, values: np.ndarray, guess: np.ndarray, by_chance: float | None
    ) -> Quantity:
        """`values` and `guess` are of all rows, and lie from 0 to 1."""
        rows = np.flatnonzero(within)
        return Quantity(
            rows,
            np.where(self.is_known[rows], values[rows], np.nan),
            guess[rows].astype(float),
            by_chance=by_chance,
        )

    def mean(self, quantity: Quantity, least_answers: int = LEAST_ANSWERS, **options: Any) -> Figure | None:
        count = len(quantity.rows)
        return (
            self.sample.figure([quantity], lambda totals: totals[..., 0] / count, least_answers, **options)
            if count
            else None
        )

    def share_among(self, part: Quantity, rest: Quantity, least_answers: int) -> Figure | None:
        """The first total, as a share of both."""
        return self.sample.figure(
            [part, rest], lambda totals: ratio(totals[..., 0], totals.sum(-1)), least_answers
        )

    def wrong_share(
        self, within: np.ndarray | bool = True, least_answers: int = LEAST_ANSWERS
    ) -> Figure | None:
        """People skip hard rows, so a skipped label is at least as likely wrong as right."""
        wrong = self.quantity(self.population & within, self.is_wrong, self.doubts, 1 - 1 / self.num_outcomes)
        return self.mean(
            wrong._replace(if_skipped=wrong.guess.clip(0.5)), least_answers, caution=_GATE_CAUTION
        )
