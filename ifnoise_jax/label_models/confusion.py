"""Class-conditional label noise: one confusion matrix, T[i, j] = p(label = j | true = i).

    T[i, i] = 1 - r_i,    T[i, j] = r_i s_ij
    r_i = (wrong_i + a rho) / (right_i + wrong_i + a)        a Beta posterior about the noise rate rho
    s_ij = (n_ij + b / (K - 1)) / (wrong_i + b)              a Dirichlet posterior about an even spread

So a pattern of errors counts only as far as other rows repeat it.
"""

import dataclasses
from typing import Any, NamedTuple, Self

import numpy as np

from ..core.counting import add_confusions
from ..core.dirichlet import shrunk_share
from ..rows.labels import Votes
from .interface import LabelModel, Params, Statistics, categorical_log_likelihood

# The prior on r_i also grows by this share of the class's rows. More of it keeps a learner's misfit of one
# class from passing for noise; less lets truly uneven rates show.
_RATE_SHRINKAGE = 0.15
# Where empirical Bayes starts a rho and b, in wrong labels.
_PRIOR_STRENGTHS: tuple[float, ...] = (2.0, 2.0)


class Margins(NamedTuple):
    """Of the confusion counts."""

    right: Any  # [K + 1], each true class's labels that are its own
    wrong: Any  # [K + 1], and its others
    noise_rate: Any  # [], over all classes


def transition_from_counts(counts: np.ndarray) -> np.ndarray:
    """T, from counts [K, K] of true classes against labels. A class with none keeps its own label."""
    counts = counts + 1e-3 * np.eye(len(counts))
    return counts / counts.sum(1, keepdims=True)


@dataclasses.dataclass
class ConfusionModel(LabelModel):
    """Its statistics are the confusion counts [K + 1, K], and their sums by true class [K + 1]."""

    labels: Any  # [A, N]: each row's distinct labels
    votes: Any  # [A, N]: how many gave each
    num_classes: int
    num_used: int  # the classes that are some row's label

    prior_strengths = _PRIOR_STRENGTHS

    @classmethod
    def of(cls, votes: Votes, num_classes: int, weights: np.ndarray | None = None) -> Self:
        counted = votes.counts(weights)
        labels = np.ascontiguousarray(np.asarray(counted.classes).T)
        counts = np.ascontiguousarray(np.asarray(counted.shares).T)
        num_used = int(np.count_nonzero(np.bincount(votes.label)))
        return cls(labels, counts, num_classes, max(num_used, 2))

    def pooled(self) -> "ConfusionModel":
        """Without who gave each label."""
        return ConfusionModel(self.labels, self.votes, self.num_classes, self.num_used)

    def take(self, rows: Any) -> Self:
        return dataclasses.replace(self, labels=self.labels[:, rows], votes=self.votes[:, rows])

    def statistics(self, classes: Any, posterior: Any) -> Statistics:
        xp = posterior.__array_namespace__()
        empty = xp.broadcast_to(0.0, (self.num_classes + 1, self.num_classes))
        counts = add_confusions(empty, classes, self.labels[:, None], self.votes[:, None] * posterior)
        return counts.astype(np.float32), counts.sum(1)

    def summarize(self, statistics: Statistics) -> Margins:
        counts, totals = statistics[:2]
        xp = counts.__array_namespace__()
        right = xp.concatenate([counts.diagonal(), xp.zeros(1, totals.dtype)])
        noise_rate = (totals.sum() - right.sum() + 0.5) / (totals.sum() + 1)

        # Identifiability: no class counts more of another label than of its own, or it would swallow that
        # one.
        capped = xp.minimum(counts, right[:, None].astype(counts.dtype) + 1).sum(1, dtype=totals.dtype)
        is_outnumbered = (totals > 2 * right) & (xp.arange(len(totals)) < len(totals) - 1)
        wrong = xp.where(is_outnumbered, capped, totals) - right
        # A NumPy scalar would promote every later array to float64.
        noise_rate = float(noise_rate) if xp is np else noise_rate
        return Margins(right.astype(np.float32), wrong.astype(np.float32), noise_rate)

    def entries(self, params: Params, classes: Any, noise_rate: Any, counted: Any) -> tuple[Any, Any]:
        """T[class, label] for each of a row's labels [A, S, N], and r of each class [S, N]."""
        counts = params.statistics[0]
        margins = params.summary
        xp = counts.__array_namespace__()
        right = margins.right[classes]
        wrong = margins.wrong[classes]
        cell = xp.minimum(counts.take(classes * self.num_classes + self.labels[:, None]), right + 1)
        is_diagonal = classes == self.labels[:, None]
        if counted is not None:
            own = self.votes[:, None] * counted
            own_right = (own * is_diagonal).sum(0)
            cell = xp.maximum(cell - own, 0)
            right = xp.maximum(right - own_right, 0)
            wrong = xp.maximum(wrong - own.sum(0) + own_right, 0)

        # The counts give the pattern of the errors, and are rescaled to the noise rate that is assumed.
        odds_ratio = noise_rate * (1 - margins.noise_rate) / (margins.noise_rate * (1 - noise_rate))
        cell = odds_ratio * cell
        wrong = odds_ratio * wrong

        rate_strength = params.prior_strengths[0] / noise_rate + _RATE_SHRINKAGE * (right + wrong)
        class_rates = shrunk_share(wrong, right + wrong, noise_rate, rate_strength)
        spread = shrunk_share(cell, wrong, 1 / (self.num_used - 1), params.prior_strengths[1])
        return xp.where(is_diagonal, 1 - class_rates, class_rates * spread), class_rates

    def log_likelihood(self, params: Params, classes: Any, noise_rate: Any, counted: Any = None) -> Any:
        entries, _ = self.entries(params, classes, noise_rate, counted)
        return (self.votes[:, None] * entries.__array_namespace__().log(entries)).sum(0)

    def initial_posterior(self, classes: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """[S, N]: the shares of each row's votes, with the `predicted` class in the place of one."""
        total = np.maximum(self.votes.sum(0), 1)
        shares = (self.votes[:, None] * (classes == self.labels[:, None])).sum(0) / total
        return (predicted + (total - 1) * shares) / total

    def is_observed(self) -> np.ndarray:
        return np.asarray(self.votes.any(0))

    def null_log_likelihood(self) -> float:
        return categorical_log_likelihood(self.labels.ravel(), self.votes.ravel())
