"""Other models' predictions, as a linear opinion pool of posteriors.

In one joint fit, the model that has best learnt the labels' mistakes would win, and hide them. So each model
m gets a label model of its own, and their posteriors are averaged with weights in proportion to

    gain_m exp(beta gain_m) doubt_m

where gain is its log-likelihood ratio a row, and doubt the share of the labels that it finds wrong.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...label_models.votes import majority_likelihood
from ...rows.labels import Votes
from ..inference.beliefs import Beliefs
from ..inference.pipeline import infer_from
from ..tasks.interface import Task

_INVERSE_TEMPERATURE = 6.0  # beta. Higher follows the best model alone; lower lets a weak one blur it
_HARD_LABEL_WEIGHT = 0.45  # where a predicted label and a given one differ, nothing shows which is wrong
# A model seems to have trained on the labels if it disagrees with under this share of them, or with under
# this part of the share that the next closest model does.
_LEAK_DISAGREEMENT = 0.01
_LEAK_RATIO = 0.5


class _Expert(NamedTuple):
    probs: np.ndarray  # [U, K]
    posterior: np.ndarray  # [U, K]
    covers: np.ndarray  # [U]
    gain: float
    disagreement: float  # the share of the rows


def _expert(task: Task, probs: np.ndarray, votes: Votes, trusted: np.ndarray, seed: int) -> _Expert:
    given = votes.commonest()
    covers = probs.sum(1) > 0
    is_scored = covers & (given >= 0)
    if not (is_scored & ~trusted).any():
        return _Expert(probs, probs, covers, 0, 1)

    votes = votes.take(np.flatnonzero(covers))
    beliefs, noise = infer_from(task, probs[covers], votes, trusted[covers], seed)
    posterior = np.zeros_like(probs)
    posterior[covers] = beliefs.posterior
    if np.isin(probs, (0, 1)).all():
        as_given = majority_likelihood(votes, trusted[covers], task.num_classes) * (posterior[covers] + 0.01)
        as_given /= as_given.sum(1, keepdims=True)
        posterior[covers] = _HARD_LABEL_WEIGHT * posterior[covers] + (1 - _HARD_LABEL_WEIGHT) * as_given

    differs = task.any_by_row(is_scored & (probs.argmax(1) != given))
    gain = noise.has_signal * noise.log_likelihood_ratio / noise.num_rows * len(given) / task.num_rows
    return _Expert(probs, posterior, covers, gain, float(differs[task.any_by_row(is_scored)].mean()))


def _seems_leaked(gains: np.ndarray, disagreements: np.ndarray) -> np.ndarray:
    is_no_rival = np.eye(len(gains), dtype=bool) | (gains == 0)
    next_closest = np.nan_to_num(np.where(is_no_rival, np.inf, disagreements).min(1), posinf=0)
    return disagreements < np.maximum(_LEAK_DISAGREEMENT, _LEAK_RATIO * next_closest)


def _mean_doubt(expert: _Expert, given: np.ndarray) -> float:
    doubts = 1 - expert.posterior[np.arange(len(given)), given]
    return float(doubts[expert.covers & (given >= 0)].mean()) if expert.gain else 0.0


def _pooled(shares: np.ndarray, values: Sequence[np.ndarray], fallback: np.ndarray) -> np.ndarray:
    total = 1e-9 * fallback + sum(share[:, None] * each for share, each in zip(shares, values, strict=True))
    return (total / total.sum(1, keepdims=True)).astype(np.float32)


def with_opinions(
    task: Task, beliefs: Beliefs, votes: Votes, opinions: Mapping[str, np.ndarray], seed: int
) -> tuple[Beliefs, dict[str, dict[str, Any]]]:
    """`opinions` are probabilities [U, K], with zeros where a model is silent. Also says how each fared."""
    given = votes.commonest()
    experts = [_expert(task, probs, votes, beliefs.trusted, seed) for probs in opinions.values()]
    if beliefs.has_signal:
        own = _expert(task, beliefs.probs, votes, beliefs.trusted, seed)
        experts.append(own._replace(posterior=beliefs.posterior))

    gains = np.array([expert.gain for expert in experts], float)
    is_leaked = _seems_leaked(gains, np.array([expert.disagreement for expert in experts]))
    is_leaked[len(opinions) :] = False
    gains = np.minimum(gains, gains[~is_leaked].max(initial=0) or np.inf)
    doubts = np.array([_mean_doubt(expert, given) for expert in experts])
    weights = gains * np.exp(_INVERSE_TEMPERATURE * (gains - gains.max())) * (doubts + 1e-6)
    weights /= weights.sum() or 1

    fared = {
        name: {
            "agrees_with_labels": float(1 - experts[place].disagreement),
            "weight": float(weights[place]),
            "seems_trained_on_labels": bool(is_leaked[place]),
        }
        for place, name in enumerate(opinions)
    }
    if not weights.any():
        return beliefs, fared
    shares = np.array([weight * expert.covers for weight, expert in zip(weights, experts, strict=True)])
    probs = _pooled(shares, [expert.probs for expert in experts], beliefs.probs)
    posterior = _pooled(shares, [expert.posterior for expert in experts], beliefs.posterior)
    is_unheard = ~shares.any(0) & (given >= 0)
    posterior[is_unheard] = np.arange(task.num_classes) == given[is_unheard, None]
    return beliefs._replace(posterior=posterior, probs=probs, has_signal=True), fared
