"""Raters who give numbers: a Kalman filter over their ratings, with a chance of gross errors.

    true value    t ~ N(prediction, tau^2)
    a rating      y = bias_j + scale_j t + noise of deviation sigma_j; or, with probability epsilon, anything

It is fitted by EM, in which each rating is judged against the prediction and the row's other ratings. From
one rating a row, tau and sigma cannot be told apart: their prior then splits the variance evenly.
"""

from typing import NamedTuple

import numpy as np
from scipy.stats import t as student

_STEPS = 25
_DEGREES_OF_FREEDOM = 5  # of ordinary errors, so that a hard row is not taken for a gross error
_PRIOR_RATINGS = 10  # draw a rater towards the usual one
_PRIOR_PAIRS = 20  # of ratings on one row, towards the even split
_PRIOR_GROSS = 0.01


class Raters(NamedTuple):
    """[annotators] each, but for the last two."""

    bias: np.ndarray
    scale: np.ndarray
    deviation: np.ndarray
    model_deviation: float
    gross_rate: float


class Ratings(NamedTuple):
    row: np.ndarray
    rater: np.ndarray
    value: np.ndarray
    num_raters: int

    def measurements(self, raters: Raters, is_ordinary: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What each says of its row's true value, and that one's precision."""
        scale = raters.scale[self.rater]
        return (self.value - raters.bias[self.rater]) / scale, is_ordinary * (
            scale / raters.deviation[self.rater]
        ) ** 2

    def fused(
        self, raters: Raters, is_ordinary: np.ndarray, predicted: np.ndarray, precision: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """[N]: the mean and the variance of each row's true value, given a prediction of that `precision`."""
        values, precisions = self.measurements(raters, is_ordinary)
        total = precision + np.bincount(self.row, precisions, len(predicted))
        return (
            precision * predicted + np.bincount(self.row, precisions * values, len(predicted))
        ) / total, 1 / total

    def by_rater(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.rater, values, self.num_raters)


def _cavity(
    ratings: Ratings, raters: Raters, is_ordinary: np.ndarray, predicted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each rating, the mean and the variance of its row's true value without it."""
    mean, variance = (
        each[ratings.row]
        for each in ratings.fused(raters, is_ordinary, predicted, raters.model_deviation**-2)
    )
    values, precisions = ratings.measurements(raters, is_ordinary)
    rest = 1 / variance - precisions
    return (mean / variance - precisions * values) / rest, 1 / rest


def _model_variance(
    ratings: Ratings, raters: Raters, is_ordinary: np.ndarray, predicted: np.ndarray
) -> float:
    """The covariance of the errors of two ratings on one row."""
    errors = ratings.measurements(raters, is_ordinary)[0] - predicted[ratings.row]
    products, pairs = (
        np.sum(np.bincount(ratings.row, each) ** 2) - each @ each
        for each in (is_ordinary * errors, is_ordinary)
    )
    total = np.average(errors**2, weights=is_ordinary) + 1e-12
    return float(np.clip((products + _PRIOR_PAIRS * total / 2) / (pairs + _PRIOR_PAIRS), 0.05 * total, total))


def _maximised(ratings: Ratings, raters: Raters, is_ordinary: np.ndarray, predicted: np.ndarray) -> Raters:
    mean, variance = _cavity(ratings, raters, is_ordinary, predicted)
    counts = ratings.by_rater(is_ordinary)
    errors = ratings.value - mean
    centred = mean - mean.mean()
    excess = ratings.by_rater(is_ordinary * centred * (errors - raters.bias[ratings.rater]))
    excess /= ratings.by_rater(is_ordinary * centred**2) + 3 * _PRIOR_RATINGS * np.var(ratings.value) + 1e-12
    scale = (1 + excess - np.average(excess, weights=counts)).clip(0.2)
    errors = ratings.value - scale[ratings.rater] * mean
    bias = ratings.by_rater(is_ordinary * errors) / (counts + _PRIOR_RATINGS)
    bias -= np.average(bias, weights=counts)
    squares = (errors - bias[ratings.rater]) ** 2
    own = ratings.by_rater(is_ordinary * (squares - scale[ratings.rater] ** 2 * variance))
    least = 0.05 * np.average(squares, weights=is_ordinary) + 1e-12
    variances = ((own + _PRIOR_RATINGS * own.sum() / counts.sum()) / (counts + _PRIOR_RATINGS)).clip(least)
    gross_rate = (np.sum(1 - is_ordinary) + 1) / (len(is_ordinary) + 1 / _PRIOR_GROSS)
    model_deviation = np.sqrt(_model_variance(ratings, raters, is_ordinary, predicted))
    return Raters(bias, scale, np.sqrt(variances), float(model_deviation), float(min(gross_rate, 0.4)))


def _expected(
    ratings: Ratings, raters: Raters, is_ordinary: np.ndarray, predicted: np.ndarray, step: float
) -> np.ndarray:
    """[V]: the probability that each rating is no gross error."""
    mean, variance = _cavity(ratings, raters, is_ordinary, predicted)
    scale = raters.scale[ratings.rater]
    deviation = np.sqrt(scale**2 * variance + raters.deviation[ratings.rater] ** 2 + step**2 / 12)
    if_ordinary = student.pdf(
        ratings.value, _DEGREES_OF_FREEDOM, raters.bias[ratings.rater] + scale * mean, deviation
    )
    if_ordinary *= 1 - raters.gross_rate
    return (if_ordinary / (if_ordinary + raters.gross_rate / (np.ptp(ratings.value) + step + 1e-12))).clip(
        1e-6
    )


def fit_raters(ratings: Ratings, predicted: np.ndarray, step: float = 0.0) -> tuple[Raters, np.ndarray]:
    """With each rating's probability of being ordinary. `step` lies between two points of a scale."""
    deviation = 1.05 * np.median(np.abs(ratings.value - predicted[ratings.row])) + step / 4 + 1e-6
    ones = np.ones(ratings.num_raters)
    raters = Raters(0 * ones, ones, deviation * ones, deviation, _PRIOR_GROSS)
    is_ordinary = np.ones(len(ratings.row))
    for _ in range(_STEPS):
        is_ordinary = (is_ordinary + _expected(ratings, raters, is_ordinary, predicted, step)) / 2
        raters = _maximised(ratings, raters, is_ordinary, predicted)
    return raters, _expected(ratings, raters, is_ordinary, predicted, step)
