"""From a model's predictions and the ratings to beliefs about numbers. All values are in standard units."""

import numpy as np
from scipy.special import expit

from ...label_models.raters import Ratings, fit_raters
from .beliefs import Beliefs, Fused

# With one rating a row, a wrong one and a hard row look alike. Under a half, that alone flags nothing.
_PRIOR_CREDENCE = 0.45
_LEAST_FIT = 0.02  # of the labels' variance, that a model must explain to count as a signal


def as_probs(values: np.ndarray) -> np.ndarray:
    """[N] -> [N, 2]. A number is carried as the log odds of two classes, so that every learner can fit it."""
    return expit(np.outer(values.clip(-30, 30), [-1, 1])).astype(np.float32)


def as_values(probs: np.ndarray) -> np.ndarray:
    logs = np.log(probs.astype(float) + 1e-30)
    return logs[:, 1] - logs[:, 0]


def with_fused(beliefs: Beliefs, fused: Fused) -> Beliefs:
    return beliefs._replace(
        posterior=as_probs(fused.mean + fused.gross * (fused.if_gross - fused.mean)), fused=fused
    )


def rating_beliefs(
    ratings: Ratings, predicted: np.ndarray, trusted: np.ndarray, step: float, tolerance: float, decade: float
) -> Beliefs:
    """`decade` is what a slipped decimal point adds, or 0 where it adds no fixed amount."""
    raters, is_ordinary = fit_raters(ratings, predicted, step)
    counts = np.bincount(ratings.row, minlength=len(predicted))
    given = np.bincount(ratings.row, ratings.value, len(predicted)) / np.maximum(counts, 1)
    is_single = counts == 1
    gross = np.bincount(ratings.row, 1 - is_ordinary, len(predicted)) * is_single * ~trusted
    is_ordinary = np.where(is_single[ratings.row], 1, is_ordinary)
    mean, variance = ratings.fused(raters, is_ordinary, predicted, raters.model_deviation**-2)
    # Raters may err together, so the model's share is left to the reviews. Several of them can outvote one.
    by_votes = ratings.fused(raters, is_ordinary, predicted, 1e-9)[0]
    backed = np.where((counts > 2) & (np.abs(by_votes - given) > tolerance / 2) & ~trusted, by_votes, np.nan)
    if_gross = predicted
    if decade:
        unslipped = given - decade * np.round((given - predicted) / decade)
        if_gross = np.where(np.abs(unslipped - predicted) < 3 * raters.model_deviation, unslipped, predicted)
    has_signal = (
        np.var((given - predicted)[counts > 0]) < (1 - _LEAST_FIT) * np.var(given[counts > 0])
        or counts.max() > 1
    )
    fused = Fused(
        np.where(trusted, given, mean),
        np.sqrt(variance) * ~trusted,
        gross,
        if_gross,
        backed,
        np.array(raters[:3]),
    )
    beliefs = Beliefs(
        predicted,
        as_probs(predicted),
        trusted,
        np.zeros(0, int),
        bool(has_signal or gross.max() > 0.5),
        np.where(counts > 1, 1, _PRIOR_CREDENCE),
    )
    return with_fused(beliefs, fused)
