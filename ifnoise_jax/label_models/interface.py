"""The interface of a label model: p(evidence | true class).

Evidence is whatever was said of a row: labels, votes, reviews or another model's opinion. Its sources are
conditionally independent given the true class, so their log-likelihoods add.

Arrays have the N rows last, where NumPy is quick. `classes` [S, N] are the candidate true classes of each
row, or [K, 1] where all K are. The class K stands for any that is not listed.
"""

import dataclasses
from typing import Any, NamedTuple, Self

import numpy as np

Statistics = tuple[Any, ...]  # arrays of expected counts, which add up over rows, batches and devices


class Params(NamedTuple):
    """A label model's parameters: a Dirichlet posterior, as expected counts and the priors' strengths."""

    statistics: Statistics
    prior_strengths: tuple[float, ...]  # in pseudo-counts
    summary: Any = None  # what `update` derives from the statistics, to spare each E-step the work


def add_statistics(old: Statistics, new: Statistics, decay: Any = 1.0) -> Statistics:
    """decay x old + new. The empty tuple is the statistics of no rows."""
    if not old:
        return new
    return tuple(decay * before + added for before, added in zip(old, new, strict=True))


class LabelModel:
    """One source of evidence on some rows, and how it depends on their true class.

    The three methods of EM are pure, and keep to NumPy or to JAX as their arguments do. So batch EM calls
    `update` with all rows' statistics, and a jitted step calls it with a batch's and a decay (online EM;
    Cappe and Moulines, 2009). The defaults are those of evidence that says nothing.
    """

    prior_strengths: tuple[float, ...] = ()
    scores: Any = None  # [S, N] logits that join the learners', with a weight that is fitted

    def init(self) -> Params:
        """The parameters before any row is counted."""
        return Params((), self.prior_strengths)

    def log_likelihood(self, params: Params, classes: Any, noise_rate: Any, counted: Any = None) -> Any:
        """[S, N]: log p(evidence | true class), for the E-step.

        `noise_rate` is the share of all labels that is wrong. If these rows are among the statistics,
        `counted` [S, N] is the posterior that they were counted with: each row is then left out of its own
        counts, as in leave-one-out cross-validation.
        """
        return 0

    def statistics(self, classes: Any, posterior: Any) -> Statistics:
        """The expected sufficient statistics of these rows, under `posterior` [S, N]."""
        return ()

    def update(self, params: Params, statistics: Statistics, decay: Any = None) -> Params:
        """The M-step. The new statistics replace the old, or with a `decay` join that share of them."""
        if decay is not None:
            statistics = add_statistics(params.statistics, statistics, decay)
        return Params(statistics, params.prior_strengths, self.summarize(statistics))

    def summarize(self, statistics: Statistics) -> Any:
        """`Params.summary`."""
        return None

    def take(self, rows: Any) -> Self:
        """The same source's evidence on some of the rows."""
        raise NotImplementedError

    def is_observed(self) -> Any:
        """[N]: whether it says anything of the row's label."""
        return False

    def null_log_likelihood(self) -> float:
        """Of all the evidence, under the null model in which it is independent of the rows."""
        return 0.0


def categorical_log_likelihood(labels: np.ndarray, weights: np.ndarray | None = None) -> float:
    """sum_k n_k log(n_k / n): of `labels` under their own frequencies."""
    counts = np.bincount(labels, weights)
    seen = counts[counts > 0]
    return float(seen @ np.log(seen / counts.sum()))


@dataclasses.dataclass
class Opinion(LabelModel):
    """Another model's logits [S, N], for a logarithmic opinion pool."""

    scores: np.ndarray

    def take(self, rows: Any) -> Self:
        return dataclasses.replace(self, scores=self.scores[:, rows])


@dataclasses.dataclass
class KnownLikelihood(LabelModel):
    """Evidence with no parameters to fit, such as a verified label. `logs` is [K, N]."""

    logs: Any

    def take(self, rows: Any) -> Self:
        return dataclasses.replace(self, logs=self.logs[:, rows])

    def log_likelihood(self, params: Params, classes: Any, noise_rate: Any, counted: Any = None) -> Any:
        xp = self.logs.__array_namespace__()
        with_unlisted = xp.vstack([self.logs, self.logs.min(0)])
        return xp.take_along_axis(with_unlisted, classes, 0)

    def is_observed(self) -> np.ndarray:
        return np.ptp(self.logs, axis=0) > 0

    def null_log_likelihood(self) -> float:
        return categorical_log_likelihood(self.logs.argmax(0)[self.is_observed()])
