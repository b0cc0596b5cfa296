"""What sampled answers measure, with 90% intervals.

Each is a difference estimator with Hajek weights: the model's guesses, plus the weighted mean of their errors
on the sample. It rests on the inclusion probabilities, not on the model. A poor model only widens them.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betaincinv

from ...label_models.reviewers import SlipRate
from .sampling import Round

_TAIL = 0.05
_LEAST_ANSWERS = 10
_LEAST_IN_A_PART = 5


class Answered(NamedTuple):
    drawn: Round
    said: np.ndarray  # each question's first answer: a class, or negative for none
    given: np.ndarray  # each question's label
    known_before: np.ndarray  # the rows that had an answer when it was drawn
    num_sheets: int = 1  # among which its questions were dealt in turn


class Estimate(NamedTuple):
    share: float
    low: float
    high: float
    sampled: int


class _RoundEstimate(NamedTuple):
    rows: np.ndarray
    weights: np.ndarray  # the share of all rows that each stands for
    is_gap: np.ndarray
    wrong: np.ndarray  # of those that are no gap
    shares: np.ndarray  # with gaps taken as guessed, as right and as wrong
    variance: float
    step: float  # the most that one row moves the share
    known_before: np.ndarray
    all_rows: int


def _from_the_top(answered: np.ndarray) -> int:
    """How many rows of a sheet to count: any first part is a fair sample, but gaps cost width."""
    counts = np.arange(1, len(answered) + 1)
    widths = 1.645 / np.sqrt(counts) + np.cumsum(~answered) / counts
    widths[2 * np.cumsum(answered) < counts] = np.inf
    widths[np.cumsum(answered) < min(_LEAST_ANSWERS, len(answered))] = np.inf
    return int(widths.argmin()) + 1 if np.isfinite(widths).any() else 0


def _estimate_of(answered: Answered) -> _RoundEstimate | None:
    drawn = answered.drawn
    said = answered.said
    given = answered.given
    num_sheets = answered.num_sheets
    sampled = np.flatnonzero(drawn.chance > 0)
    sheets = (sampled[sampled % num_sheets == number] for number in range(num_sheets))
    part = np.concatenate([sheet[: _from_the_top(said[sheet] >= 0)] for sheet in sheets])
    if not len(part) or len(part) < min(_LEAST_ANSWERS, len(sampled)):
        return None
    chance = drawn.chance[part] * len(part) / len(sampled)
    guess = drawn.guess[part]
    is_gap = said[part] < 0
    wrong = said[part] != given[part]
    weights = drawn.open_rows / drawn.all_rows / chance / np.sum(1 / chance)
    filled = np.array([np.where(is_gap, gap, wrong) for gap in (guess, 0, 1)])
    others = drawn.known_wrong + drawn.open_guess + drawn.untold * np.array([0.5, 0, 1])
    residuals = filled[0] - guess - np.average(filled[0] - guess, weights=weights)
    variance = np.sum((1 - chance) * (weights * residuals) ** 2) * len(part) / max(len(part) - 1, 1)
    shares = others / drawn.all_rows + (filled - guess) @ weights
    step = np.max((1 - chance) * weights)
    return _RoundEstimate(
        drawn.rows[part],
        weights,
        is_gap,
        wrong[~is_gap],
        shares,
        variance,
        step,
        answered.known_before,
        drawn.all_rows,
    )


def _beta_quantile(mean: float, variance: float, level: float) -> float:
    if not 0 < mean < 1 or variance <= 0:
        return float(np.clip(mean, 0, 1))
    size = max(mean * (1 - mean) / variance, 1)
    return float(betaincinv(mean * size, (1 - mean) * size, level))


class Sample:
    """The fair parts of all rounds. `said` and `given` [N] are each row's first answer and its label."""

    def __init__(
        self,
        rounds: Sequence[Answered],
        said: np.ndarray,
        given: np.ndarray,
        num_classes: int,
        slips: SlipRate,
    ) -> None:
        self._parts = [part for each in rounds if (part := _estimate_of(each))]
        self._num_classes = num_classes
        self._slips = slips
        shares = np.array([len(each.wrong) / (1 + 10 * np.ptp(each.shares)) ** 2 for each in self._parts])
        self._shares = shares / (shares.sum() or 1)
        weights = np.zeros(len(said))
        for share, part in zip(self._shares, self._parts, strict=True):
            weights[part.known_before] += share / part.all_rows
            weights[part.rows[part.rows >= 0]] += share * part.weights[part.rows >= 0]
        self.rows = np.flatnonzero(weights)
        self.asked = np.concatenate([np.zeros(0, int), *(part.rows for part in self._parts)])  # by lot
        self._weights, self._said, self._given = (each[self.rows] for each in (weights, said, given))

    def _rogan_gladen(self, disagreement: Any, slip: float) -> Any:
        """The share that is truly wrong, from the share on which fallible reviewers disagree."""
        return (disagreement - slip) / max(1 - slip * self._num_classes / (self._num_classes - 1), 0.1)

    def wrong_share(self, least: float = 0, most: float = 1) -> Estimate | None:
        """`least` and `most` are what the answers alone say.

        A gap counts as right for the lower end and wrong for the upper. Each end allows for half a row that
        went unseen, which matters when few are wrong.
        """
        if not self._parts:
            return None
        parts = self._parts
        slip = self._slips.mean
        deviation = self._slips.deviation
        share, low, high = (self._shares @ np.array([each.shares for each in parts])).clip(0, 1)
        step = max(self._shares * [each.step for each in parts])
        seen = np.concatenate([each.wrong for each in parts])
        variance = self._shares**2 @ [each.variance for each in parts] + step**2
        if self._slips.repeated:
            moved = self._rogan_gladen(share, slip) - self._rogan_gladen(share, slip + deviation)
            variance = variance + moved**2 + slip / parts[0].all_rows
            least = 0
            most = 1
        low = _beta_quantile(low - step / 2, variance, _TAIL) if seen.any() else 0
        high = _beta_quantile(high + step / 2, variance, 1 - _TAIL) if not seen.all() else 1
        low, share, high = self._rogan_gladen(
            np.array([min(low, share), share, max(high, share)]), slip
        ).clip(least, most)
        return Estimate(float(share), float(low), float(high), len(seen))

    def _is_class(self, classes: Any, slip: float) -> np.ndarray:
        """Each row's answer as an unbiased guess at whether its true class is that one."""
        return 1 - self._rogan_gladen(self._said != classes, slip)

    def _interval(
        self, classes: Any, counts: np.ndarray, within: np.ndarray | None
    ) -> tuple[float, float] | None:
        """Of the rows that `counts` and have the true `classes`, among those `within`, or of that class.

        It is Clopper and Pearson's, at Kish's effective sample size.
        """
        is_gap = self._said < 0
        slip = self._slips.mean
        deviation = self._slips.deviation
        ends = []
        members = self._weights[self._said == classes if within is None else within & ~is_gap]
        if len(members) < _LEAST_IN_A_PART:
            return None
        for rate in (max(slip - deviation, 0), slip + deviation):
            for gap in (~counts if within is None else 0, counts):
                is_class = np.where(is_gap, gap, self._is_class(classes, rate))
                total = self._weights @ (is_class if within is None else within)
                ends.append(np.clip(self._weights @ (is_class * counts) / max(total, 1e-12), 0, 1))
        size = (1 - 2 * slip) * members.sum() ** 2 / (members @ members)
        low = min(ends)
        high = max(ends)
        return (
            float(betaincinv(low * size, (1 - low) * size + 1, _TAIL)) if low > 0 else 0.0,
            float(betaincinv(high * size + 1, (1 - high) * size, 1 - _TAIL)) if high < 1 else 1.0,
        )

    def accuracy_of(self, labels: np.ndarray) -> tuple[float, float] | None:
        """The share that is right of some labels, which are given for `rows` and are negative where none."""
        return self._interval(labels, labels >= 0, labels >= 0)

    def wrong_share_of(self, label: int) -> tuple[float, float] | None:
        found = self.accuracy_of(np.where(self._given == label, label, -1))
        return found and (1 - found[1], 1 - found[0])

    def matrix_cell(self, true_class: int, label: int) -> tuple[float, float] | None:
        return self._interval(true_class, self._given == label, None)
