"""What is believed of each unit, and how far."""

from typing import NamedTuple

import numpy as np
from scipy.special import entr

from ...rows.labels import Votes

LEAST_DOUBT = 0.001  # only a review is surer than this, either way


class Beliefs(NamedTuple):
    """What is believed of the labels, from out-of-fold predictions. Every figure is read from `posterior`."""

    posterior: np.ndarray  # [N, K]: P(true class | the row's features and labels)
    probs: np.ndarray  # [N, K]: P(true class | the row's features)
    trusted: np.ndarray  # [N]: verified, or in a class too small to judge
    small_classes: np.ndarray
    has_signal: bool  # whether the features, or other votes, predict the labels at all


def no_beliefs(votes: Votes, num_classes: int) -> Beliefs:
    """Nothing has judged the labels, so each row's stands."""
    given = votes.commonest()[:, None]
    even = np.full((len(given), num_classes), 1 / num_classes, np.float32)
    posterior = np.where(given < 0, even, np.arange(num_classes) == given)
    return Beliefs(posterior, even, np.zeros(len(given), bool), np.zeros(0, int), False)


def bounded_doubt(doubt: np.ndarray) -> np.ndarray:
    return LEAST_DOUBT + (1 - 2 * LEAST_DOUBT) * doubt.clip(0, 1)


def normalized_entropy(posterior: np.ndarray) -> np.ndarray:
    """Each unit's, from 0 to 1."""
    return entr(posterior).sum(1) / np.log(posterior.shape[1])
