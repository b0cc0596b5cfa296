"""What a learner is."""

import abc
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from ...models.terms import Term
from ...rows.features import Features
from ..data.folds import NUM_FOLDS

ALL_ROWS = NUM_FOLDS  # in place of a fold: the fit that leaves none out


class TrainingSet(NamedTuple):
    """The rows to learn from, in a random order. A learner sees their labels only as a likelihood."""

    features: Features
    fold: np.ndarray  # [N]
    weights: np.ndarray  # [N]: what each row counts for
    num_classes: int
    seed: int = 0
    variants: Mapping[str, Any] = {}  # by learner: the only one wanted, where that is known
    has_soft_targets: bool = (
        False  # a softmax is given each row's class probabilities to match, and no likelihood
    )
    rows_to_tune: int | None = None  # a softmax chooses its penalty on so many, and then fits all

    def first(self, count: int) -> "TrainingSet":
        rows = slice(count)
        return self._replace(
            features=self.features.take(rows), fold=self.fold[rows], weights=self.weights[rows]
        )

    def fit_weights(self) -> np.ndarray:
        """[folds + 1, N]: each row's weight in each fit."""
        return self.weights * (self.fold != np.arange(NUM_FOLDS + 1)[:, None])


class Fit(NamedTuple):
    held_out_logits: np.ndarray  # [N, K], each row from a fit without its fold
    loss: float  # the Forward loss of those logits, summed
    state: Any = None  # the learner's own
    setting: float | None = None  # what it tuned, such as its penalty


class Learner(abc.ABC):
    """Gives p(true class | x). A `likelihood` [N, K] is P(the row's labels | true class), up to a factor.

    Those that are a softmax also take [N, tags, 2], and then give logits of that shape.
    """

    name: str
    is_dense = True  # false for one that reads sparse counts
    variant: Any = None  # tells it from others of its kind, as JSON can hold it

    @abc.abstractmethod
    def fit(self, likelihood: np.ndarray, start: Fit | None = None) -> Fit:
        """On each fold and on all rows, with the setting that is best out of fold."""

    def refit(self, likelihood: np.ndarray, start: Fit) -> Fit:
        """With `start`'s setting, where that is quicker."""
        return self.fit(likelihood, start)

    @abc.abstractmethod
    def term(self, fit: Fit, without: int = ALL_ROWS) -> Term:
        """The fit `without` that fold, as a part of a stored model."""


class Member(NamedTuple):
    learner: Learner
    fit: Fit


def row_losses(logits: np.ndarray, likelihood: np.ndarray) -> np.ndarray:
    """The Forward loss, -log sum_y p(y) likelihood(y). [..., K] each -> a loss for each unit."""
    logits, likelihood = (each.reshape(-1, each.shape[-1]).T for each in (logits, likelihood))
    logits = np.ascontiguousarray(logits)
    odds = np.exp(logits - logits.max(0))
    return np.log(odds.sum(0) / (odds * likelihood).sum(0), dtype=np.float64)


def held_out_loss(logits: np.ndarray, likelihood: np.ndarray) -> float:
    return float(row_losses(logits, likelihood).sum())


def temperature_scaled(logits: np.ndarray, likelihood: np.ndarray) -> tuple[np.float32, float]:
    """Temperature scaling: the best inverse temperature for held-out logits, and their loss under it."""

    def loss(power: float) -> float:
        return held_out_loss(np.float32(2**power) * logits, likelihood)

    best = minimize_scalar(loss, bounds=(-7, 2), options={"xatol": 0.1})
    return np.float32(2**best.x), float(best.fun)
