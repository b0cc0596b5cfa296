"""The one estimator: of totals over the rows, and of any smooth function of them.

A total is a regression estimator (GREG, or prediction-powered inference): the sum of a guess over all rows,
plus the weighted errors of that guess on the sample. It rests on the inclusion probabilities, so a poor guess
only widens it. Intervals come from a Bayesian bootstrap of those errors, with a prior of part of a row at
each extreme, as in Jeffreys's interval for a share.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...label_models.reviewers import SlipRate
from .sampling import Frame

LEAST_ANSWERS = 10
JEFFREYS = 0.5  # the least `caution`
_DRAWS = 4000
_RIDGE = 1.0  # in rows: it draws the guess's coefficient towards 1
_REPEATS_TO_BELIEVE = 50  # with so many, the estimate takes half of the slips' correction

Function = Callable[[np.ndarray], np.ndarray]  # totals [..., quantities] -> [...]


class Figure(NamedTuple):
    estimate: float
    low: float
    high: float


class Quantity(NamedTuple):
    """A number that each of some `rows` has, and that an answer reveals."""

    rows: np.ndarray
    observed: np.ndarray  # NaN without an answer
    guess: np.ndarray  # made without the row's own answer
    lowest: Any = 0.0
    highest: Any = 1.0
    by_chance: Any = None  # its mean over all answers, which is where slips draw it; by default its own mean
    if_skipped: Any = None  # what the estimate takes a sampled row with no answer for; by default its guess

    @classmethod
    def known(cls, rows: np.ndarray, values: Any = 1.0) -> "Quantity":
        values = np.broadcast_to(values, rows.shape).astype(float)
        return cls(rows, values, values, values, values, values)

    @property
    def is_known(self) -> bool:
        return self.lowest is self.highest

    def total_of(self, values: Any) -> float:
        return float(np.broadcast_to(values, self.rows.shape).sum())


class _Total(NamedTuple):
    estimate: float
    draws: np.ndarray  # [2, draws]: for the lower end and for the upper
    fitted: np.ndarray  # by row
    unexplained: float  # the sum of the squared errors over all rows
    least: float  # by the answers alone
    most: float
    by_chance: float


class Sample:
    """All frames as one. Where they overlap, each counts by its sampling rate (Hartley, 1962).

    A row that too few answers stand for stands for itself, and is bounded until it is answered.
    """

    def __init__(self, frames: Sequence[Frame], num_rows: int, slips: SlipRate, num_outcomes: int) -> None:
        frames = [frame for frame in frames if frame.drawn]
        covers = np.array([frame.weights > 0 for frame in frames]).reshape(-1, num_rows)
        counts = np.array([frame.drawn for frame in frames])
        rates = covers * (counts / covers.sum(1))[:, None]
        self.is_covered = (counts @ covers >= LEAST_ANSWERS) | (rates == 1).any(0)
        self.is_sampled = np.zeros(num_rows, bool)
        self.weights = 1.0 * ~self.is_covered
        self._if_drawn = 1.0 * ~self.is_covered
        for frame, share in zip(frames, self.is_covered * rates / rates.sum(0).clip(1e-300), strict=True):
            self.is_sampled |= frame.is_sampled
            self.weights += share * frame.weights * frame.is_sampled
            self._if_drawn += share**2 * frame.weights
        self._column = np.cumsum(self.is_sampled) - 1
        # Repeats that all agree show no error, and widen nothing.
        factor = (slips.agreeing < slips.repeated) * num_outcomes / (num_outcomes - 1)
        self._most_slip = min(factor * (slips.mean + slips.deviation / 2), 0.8)
        self._slip = min(factor * slips.mean, 0.8) * slips.repeated / (slips.repeated + _REPEATS_TO_BELIEVE)

    @functools.cached_property
    def _bootstrap(self) -> np.ndarray:
        """[sampled rows, draws], with mean 0. Their variance carries the finite-population correction."""
        spreads = np.sqrt((1 - 1 / self.weights[self.is_sampled]).clip(0))
        lots = np.random.default_rng(0).standard_exponential((len(spreads), _DRAWS), np.float32)
        return spreads[:, None].astype(np.float32) * (lots - 1)

    def _regression(
        self, quantity: Quantity, is_seen: np.ndarray, span: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each row's fitted value, and its leverage."""
        leverage = np.zeros(len(is_seen))
        if not is_seen.any():
            return quantity.guess, leverage
        weights = self.weights[quantity.rows[is_seen]]
        weights = weights / weights.mean()
        centred = quantity.guess - np.average(quantity.guess[is_seen], weights=weights)
        observed = quantity.observed[is_seen]
        ridge = _RIDGE * span**2 + 1e-12
        spread = weights @ centred[is_seen] ** 2 + ridge
        slope = (weights @ (centred[is_seen] * observed) + ridge) / spread
        leverage[is_seen] = weights * (1 / len(weights) + centred[is_seen] ** 2 / spread)
        return np.average(observed, weights=weights) + slope * centred, leverage.clip(0, 0.5)

    def _total(self, quantity: Quantity, generator: np.random.Generator, caution: float) -> _Total:
        rows, observed, guess, lowest, highest, by_chance, if_skipped = quantity
        is_answered = ~np.isnan(observed)
        least, most = (float(np.where(is_answered, observed, end).sum()) for end in (lowest, highest))
        if least == most:
            return _Total(
                least,
                np.full((2, _DRAWS), least),
                np.where(is_answered, observed, lowest),
                0,
                least,
                least,
                least,
            )
        weights = self.weights[rows]
        is_drawn = self.is_sampled[rows] & self.is_covered[rows]
        fitted, leverage = self._regression(
            quantity, is_drawn & is_answered, float(np.median(highest - lowest))
        )
        errors = np.where(is_answered, observed - fitted, 0)
        skipped = (is_drawn & ~is_answered) * ((guess if if_skipped is None else if_skipped) - fitted)
        estimate = float(fitted.sum() + weights @ (errors + skipped))
        inflation = errors * leverage / (1 - leverage)  # makes them leave-one-out errors
        inflation -= is_drawn * (weights @ inflation) / (weights @ is_drawn or 1)
        # What a row that went unseen would add, upwards and downwards.
        unseen = (self._if_drawn[rows] - 1).clip(0)
        rooms = [np.clip(room, 0, None) + 1e-12 for room in (fitted - lowest, highest - fitted)]
        prior_weights = np.array([room @ unseen / room.sum() for room in rooms])
        prior_errors = np.array([room**2 @ unseen / room.sum() for room in rooms]) * (-1, 1)
        lots = self._bootstrap[self._column[rows[is_drawn]]]
        draws = np.zeros((2, _DRAWS))
        for side, end in enumerate((lowest, highest)):
            weighted = weights * (np.where(is_answered, errors + inflation, end - fitted))
            shapes = np.where(np.arange(2) == side, caution, 1 - caution)
            prior = generator.gamma(shapes[:, None], size=(2, _DRAWS))
            drawn = (
                weighted[is_drawn].sum() + weighted[is_drawn].astype(np.float32) @ lots + prior_errors @ prior
            )
            mass = (
                weights[is_drawn].sum() + weights[is_drawn].astype(np.float32) @ lots + prior_weights @ prior
            )
            draws[side] = (
                fitted.sum()
                + weighted[~is_drawn].sum()
                + self.is_covered[rows].sum() * drawn / mass.clip(1e-12)
            )
        estimate = float(np.clip(estimate, least, most))
        chance = estimate if by_chance is None else quantity.total_of(by_chance)
        return _Total(
            estimate, draws.clip(least, most), fitted, float(weights @ errors**2), least, most, chance
        )

    def answered_among(self, quantities: Sequence[Quantity]) -> int:
        """The sampled rows that have an answer; 0 if over half of the rows could only be bounded."""
        is_answered, is_gap = np.zeros((2, len(self.weights)), bool)
        for each in (each for each in quantities if not each.is_known):
            is_answered[each.rows] = ~np.isnan(each.observed)
            is_gap[each.rows] = np.isnan(each.observed)
        return int(np.sum(is_answered & self.is_sampled & self.is_covered)) * bool(
            self.weights @ is_answered >= self.weights @ is_gap
        )

    def figure(
        self,
        quantities: Sequence[Quantity],
        function: Function,
        least_answers: int = LEAST_ANSWERS,
        alpha: float = 0.1,
        caution: float = 0.8,
        items: np.ndarray | None = None,
    ) -> Figure | None:
        """None where too few answers bear on it. A gap counts as whatever is worst for each end.

        `caution` runs from Jeffreys's interval at 0.5 to Clopper and Pearson's at 1. With `items` [N], the
        rows are themselves a sample, in which those of one item came together.
        """
        num_rows = sum(len(each.rows) for each in quantities if not each.is_known)
        if self.answered_among(quantities) < min(least_answers, num_rows):
            return None
        generator = np.random.default_rng(1)
        totals = [self._total(each, generator, caution) for each in quantities]
        estimates, least, most, by_chance = np.array(
            [(each.estimate, each.least, each.most, each.by_chance) for each in totals]
        ).T

        def without_slips(values: np.ndarray, slip: float) -> np.ndarray:
            """Rogan and Gladen's correction."""
            return ((values - slip * by_chance) / (1 - slip)).clip(least, most)

        slopes = gradient(function, estimates)
        noise = 0.0
        if items is not None:
            influence = sum(
                slope * np.bincount(items[each.rows], total.fitted, items.max() + 1)
                for slope, each, total in zip(slopes, quantities, totals, strict=True)
            )
            variance = np.sum(influence**2) + slopes**2 @ [each.unexplained for each in totals]
            noise = np.sqrt(variance) * generator.standard_normal(_DRAWS)
        ends = []
        for side, level in enumerate((alpha / 2, 1 - alpha / 2)):
            draws = np.column_stack(
                [each.draws[side ^ int(slope < 0)] for each, slope in zip(totals, slopes, strict=True)]
            )
            ends += [
                np.quantile(function(without_slips(draws, slip)) + noise, level)
                for slip in {0, self._most_slip}
            ]
        estimate = float(function(without_slips(estimates, self._slip)))
        return Figure(estimate, float(min(estimate, *ends)), float(max(estimate, *ends)))


def gradient(function: Function, totals: np.ndarray) -> np.ndarray:
    step = 1e-3
    return (function(totals + 1e-6 + step * np.eye(len(totals))) - function(totals + 1e-6)) / step


def ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.maximum(whole, 1e-9)


def answers_for_width(figure: Figure, width: float, sampled: int, num_rows: int) -> int:
    """How many more sampled answers would narrow the interval to `width`."""
    factor = (width / max(figure.high - figure.low, 1e-12)) ** 2
    wanted = 1 / (factor * (1 / sampled - 1 / num_rows) + 1 / num_rows)
    return max(int(np.ceil(wanted)) - sampled, 0)
