"""Binary relevance: each tag of each row is a question of yes or no, with a 2 x 2 matrix a tag."""

import dataclasses
from typing import Any, Self

import numpy as np

from ..rows.labels import Votes
from .confusion import ConfusionModel
from .dawid_skene import DawidSkeneModel
from .dependence import dependence_weights
from .interface import Opinion, Params, Statistics, categorical_log_likelihood

_RIDGE_PENALTY = 2.0  # keeps a pair of rare tags from explaining each other by chance


@dataclasses.dataclass
class PerTagModel(ConfusionModel):
    """The classes of `by_tag` are each tag's no and yes. An annotator has one skill across them all."""

    by_tag: ConfusionModel
    tag: np.ndarray  # [N]

    @classmethod
    def of_tags(cls, votes: Votes, num_tags: int) -> Self:
        tag = np.arange(votes.num_rows) % num_tags
        kind = DawidSkeneModel if len(np.unique(votes.annotator)) > 1 else ConfusionModel
        weights = dependence_weights(votes)
        by_tag = kind.of(votes._replace(label=votes.label + 2 * tag[votes.row]), 2 * num_tags, weights)
        by_tag = dataclasses.replace(by_tag, num_used=2)
        return cls(**vars(ConfusionModel.of(votes, 2, weights)), by_tag=by_tag, tag=tag)

    def __post_init__(self) -> None:
        self.prior_strengths = self.by_tag.prior_strengths

    def pooled(self) -> Self:
        return dataclasses.replace(self, by_tag=self.by_tag.pooled())

    def take(self, rows: Any) -> Self:
        return dataclasses.replace(super().take(rows), by_tag=self.by_tag.take(rows), tag=self.tag[rows])

    def statistics(self, classes: Any, posterior: Any) -> Statistics:
        return self.by_tag.statistics(classes + 2 * self.tag, posterior)

    def log_likelihood(self, params: Params, classes: Any, noise_rate: Any, counted: Any = None) -> Any:
        return self.by_tag.log_likelihood(params, classes + 2 * self.tag, noise_rate, counted)

    def null_log_likelihood(self) -> float:
        """Each tag has its own frequency: that some are commoner is no sign that anything predicts them."""
        of_the_tags = categorical_log_likelihood(self.tag, self.votes.sum(0))
        return self.by_tag.pooled().null_log_likelihood() - of_the_tags


def other_tags_opinion(probs: np.ndarray, votes: Votes, fold: np.ndarray) -> Opinion:
    """What a row's other tags say of each, beyond what its features do.

    It is a cross-fitted logistic regression of each tag on the others' residuals, by one Newton step from 0.
    `probs` [rows, tags] are out of fold, and `fold` is of the rows.
    """
    counts = np.bincount(votes.row, None, probs.size).reshape(probs.shape)
    positives = np.bincount(votes.row, votes.label, probs.size).reshape(probs.shape)
    residuals = (positives - counts * probs) / np.maximum(counts, 1)
    variances = probs * (1 - probs)
    log_odds = np.zeros(probs.shape, np.float32)
    for number in np.unique(fold):
        is_held_out = fold == number
        training = residuals[~is_held_out]
        hessian = (training**2).T @ variances[~is_held_out] + _RIDGE_PENALTY
        coefficients = training.T @ training / hessian
        np.fill_diagonal(coefficients, 0)
        log_odds[is_held_out] = residuals[is_held_out] @ coefficients
    return Opinion(np.array([np.zeros(probs.size, np.float32), log_odds.ravel()]))
