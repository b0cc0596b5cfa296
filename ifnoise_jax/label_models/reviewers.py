"""How often reviewers slip, from the rows that were answered twice.

An answer that contradicts both the label and the model is either a slip or a mistake that the model missed.
One answer cannot tell which, so both chances are unknown, and only the second answers tell them apart.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

_SLIP_GRID = np.linspace(0.03, 0.6, 58) ** 2  # even steps, so small rates are the likelier
_MISS_GRID = np.linspace(0.03, 0.97, 24) ** 2  # the share of the rows of which the model knows nothing


class SlipRate(NamedTuple):
    """The share of answers that name a wrong class, any other alike. It is 0 where no row was asked twice."""

    mean: float = 0.0
    deviation: float = 0.0
    repeated: int = 0  # rows with two answers or more
    agreeing: int = 0


def answer_likelihood(counts: np.ndarray, slip: float) -> np.ndarray:
    """[R, K]: P(the row's answers | true class), from each class's count of answers."""
    return (1 - slip) ** counts * (slip / (counts.shape[1] - 1)) ** (counts.sum(1, keepdims=True) - counts)


def slip_rate(counts: np.ndarray, unreviewed: np.ndarray) -> SlipRate:
    """Its posterior on a grid, from independent answers [R, K] and the prior of those rows."""
    totals = counts.sum(1)
    is_repeated = totals > 1
    if not is_repeated.any():
        return SlipRate()
    log_marginals = []
    for slip in _SLIP_GRID:
        likelihood = answer_likelihood(counts, slip)
        if_model_knows = np.outer(1 - _MISS_GRID, (likelihood * unreviewed).sum(1))
        if_model_misses = np.outer(_MISS_GRID, likelihood.mean(1))
        log_marginals.append(logsumexp(np.log(if_model_knows + if_model_misses).sum(1)))
    posterior = softmax(log_marginals)
    mean = float(posterior @ _SLIP_GRID)
    deviation = float(np.sqrt(posterior @ (_SLIP_GRID - mean) ** 2))
    agreeing = np.sum(is_repeated & (counts.max(1) == totals))
    return SlipRate(mean, deviation, int(is_repeated.sum()), int(agreeing))
