"""From predictions and evidence to beliefs."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ...label_models.blocks import Block
from ...label_models.em import fit_noise_model
from ...label_models.mixture import NoiseModel
from ...rows.labels import Votes
from .beliefs import Beliefs

if TYPE_CHECKING:
    from ..tasks.interface import Task


def beliefs_of(noise: NoiseModel, block: Block, trusted: np.ndarray, small: np.ndarray) -> Beliefs:
    return Beliefs(
        block.by_row(noise.posterior), block.by_row(noise.mean.probs), trusted, small, noise.has_signal
    )


def with_other_units(
    task: Task, beliefs: Beliefs, block: Block, probs: np.ndarray, votes: Votes, fold: np.ndarray, seed: int
) -> Beliefs:
    """Each unit keeps the more doubtful of two posteriors: with its example's other units, and without.

    False labels come together too, so the others' agreement is no evidence that a label is right.
    """
    opinion = task.cross_unit_opinion(probs, votes, fold)
    if opinion is None:
        return beliefs
    block = block._replace(evidence=[*block.evidence, opinion])
    noise = fit_noise_model(block, seed)
    informed = block.by_row(noise.posterior)
    given = votes.commonest()
    at_given = np.arange(len(given)), given
    is_taken = (informed[at_given] < beliefs.posterior[at_given]) | (given < 0)
    return beliefs._replace(
        posterior=np.where(is_taken[:, None], informed, beliefs.posterior),
        has_signal=beliefs.has_signal or noise.has_signal,
    )
