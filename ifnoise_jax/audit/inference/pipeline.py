"""The one way from logits and evidence to beliefs. docs/how-auto-chooses.md gives the equations."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy.special import softmax

from ...label_models.blocks import Block
from ...label_models.em import fit_noise_model
from ...label_models.interface import KnownLikelihood, LabelModel
from ...label_models.mixture import NoiseModel
from ...label_models.shortlists import smoothed_logs
from ...label_models.votes import majority_likelihood
from ...rows.labels import Votes
from ..data.folds import NUM_FOLDS
from .beliefs import Beliefs

if TYPE_CHECKING:
    from ..tasks.interface import Task


def evidence_on(task: Task, votes: Votes, trusted: np.ndarray) -> list[LabelModel]:
    """The labels that may be wrong, and then any that are known: a `trusted` unit's is its true class."""
    is_known = trusted[votes.row]
    labels = task.label_model(votes.where(~is_known))
    if not is_known.any():
        return [labels]
    likelihood = majority_likelihood(votes.where(is_known), trusted, task.num_classes)
    return [labels, KnownLikelihood(np.log(likelihood.T))]


def _more_doubtful(first: np.ndarray, second: np.ndarray, given: np.ndarray) -> np.ndarray:
    at_given = np.arange(len(given)), given
    return np.where(((second[at_given] < first[at_given]) | (given < 0))[:, None], second, first)


def infer(
    task: Task,
    block: Block,
    votes: Votes,
    trusted: np.ndarray,
    seed: int,
    *,
    fitted: NoiseModel | None = None,
    plain: np.ndarray | None = None,
    fold: np.ndarray | None = None,
) -> tuple[Beliefs, NoiseModel]:
    """Fits the mixture to the block, unless it is `fitted` on other rows, and reads the posterior from it.

    `plain` [U, K] are the probabilities of a learner that took the labels as they are, if the block's did
    not, and `fold` is of the examples. `with_support` then weighs the result, on the task's own rows.
    """
    if fitted is None:
        block = block._replace(evidence=[*block.evidence, *task.second_opinions(block, seed)])
    noise = fitted or fit_noise_model(block, seed)
    posterior = block.by_row(lambda chunk: noise.posterior(chunk, was_fitted=fitted is None))
    probs = block.by_row(noise.likeliest.probs)
    shortlists = block.classes.T if block.classes.shape[1] > 1 else None
    beliefs = Beliefs(posterior, probs, trusted, np.zeros(0, int), noise.has_signal, shortlists=shortlists)
    if not (noise.has_signal and task.pools_with_predictions):
        return beliefs, noise

    # The mixture's own probabilities are the sharper, but lean as its label model does. A plain fit's do not.
    if plain is None:
        plain = unbiased = softmax(block.predictions[0].T, axis=1)
    else:
        unbiased = softmax(np.log(plain * probs + 1e-24) / 2, axis=1)
    if fold is None:
        fold = np.arange(len(probs) // task.units_per_example) % NUM_FOLDS
    if fitted is None and (opinion := task.cross_unit_opinion(plain, votes, fold)):
        # False labels come together too, so an example's other units may raise a doubt and never lower one.
        informed = block._replace(evidence=[*block.evidence, opinion])
        posterior = _more_doubtful(
            posterior, informed.by_row(fit_noise_model(informed, seed).posterior), votes.commonest()
        )
    return beliefs._replace(posterior=task.pool(posterior, unbiased, votes, trusted)), noise


def infer_from(
    task: Task, probs: np.ndarray, votes: Votes, trusted: np.ndarray, seed: int
) -> tuple[Beliefs, NoiseModel]:
    """From one model's probabilities [U, K]."""
    block = Block.whole([smoothed_logs(probs, task.num_classes)], evidence_on(task, votes, trusted))
    return infer(task, block, votes, trusted, seed)
