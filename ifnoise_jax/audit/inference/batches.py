"""New rows, judged by what a run has learnt, with no refit."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...label_models.mixture import NoiseModel
from .beliefs import Beliefs
from .pipeline import infer

if TYPE_CHECKING:
    from ..tasks.interface import Task


import numpy as np
from scipy.stats import mannwhitneyu

from ...label_models.blocks import Block
from ...label_models.mixture import MixtureParams
from ...label_models.shortlists import smoothed_logs
from ...rows.labels import Votes
from ..data.neighbours import narrowed

_ROWS_TO_COMPARE = 2000
_LEAST_ROWS = 10
_APART, _BY_CHANCE = 0.7, 0.001  # the area under the ROC curve, and its p-value


def batch_beliefs(
    task: Task,
    probs: np.ndarray,
    votes: Votes,
    old_votes: Votes,
    old_posterior: np.ndarray,
    trusted: np.ndarray,
) -> Beliefs:
    """One E-step, from the model's `probs` and the label model that the old units' posterior gives.

    The annotators of `votes` are numbered as in `old_votes`, and new ones after those.
    """
    size = probs.shape[1]
    num_old = old_votes.num_rows
    both = Votes(
        np.r_[old_votes.row, votes.row + num_old],
        np.r_[old_votes.annotator, votes.annotator],
        np.r_[old_votes.label, votes.label],
        num_old + votes.num_rows,
        votes.num_annotators,
    )
    model = task.label_model(both)
    statistics = model.take(slice(num_old)).statistics(np.arange(size)[:, None], old_posterior.T)
    fitted = model.update(model.init(), statistics)
    params = MixtureParams(fitted.summary.noise_rate, np.ones(1), np.zeros(size + 1), (fitted,))
    block = Block.whole([smoothed_logs(probs, size)], [model.take(slice(num_old, None))])
    noise = NoiseModel(params, None, np.inf, num_old, converged=True)
    return infer(task, block, votes, trusted, 0, fitted=noise)[0]


def told_apart(old: np.ndarray, new: np.ndarray, seed: int) -> float | None:
    """How well a linear model tells new rows from old on rows that it has not seen, if that is clearly."""
    generator = np.random.default_rng(seed)
    parts = [each[generator.permutation(len(each))[:_ROWS_TO_COMPARE]] for each in (old, new)]
    if min(map(len, parts)) < _LEAST_ROWS or not old[0].size:
        return None
    values = narrowed(np.concatenate(parts)).astype(np.float64)
    values -= values.mean(0)
    lengths = np.linalg.norm(values, axis=1)  # a batch may differ in its spread alone
    values = np.c_[values, lengths - lengths.mean()]
    is_new = np.arange(len(values)) >= len(parts[0])
    scores = np.zeros(len(values))
    for half in (np.arange(len(values)) % 2 == side for side in (0, 1)):
        spread = np.cov(values[half].T)
        ridge = (spread.diagonal().mean() + 1e-9) * np.eye(len(spread))
        gap = values[half & is_new].mean(0) - values[half & ~is_new].mean(0)
        scores[~half] = values[~half] @ np.linalg.solve(spread + ridge, gap)
    test = mannwhitneyu(scores[is_new], scores[~is_new], alternative="greater")
    area = float(test.statistic / is_new.sum() / (~is_new).sum())
    return area if area > _APART and test.pvalue < _BY_CHANCE else None
