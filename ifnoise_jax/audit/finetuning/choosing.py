"""How far to trust the reviewed rows, and how to blend the network with `auto`: by held-out likelihood.

The blend's logits are a net + b auto, where net lies a share of the way from the network's weights before its
pass over the reviewed rows to those after (Wortsman et al., 2022). Each of the three is a posterior mean over
a grid. The reviews give the likelihood, and the given labels a prior that is worth a few reviews.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

REVIEW_SHARES = (0.0, 0.5, 1.0)
_NETWORK_SHARES = np.linspace(0, 1, 6)
_INVERSE_TEMPERATURES = np.array([0.5, 0.7, 1.0, 1.4])
_LABELS_WORTH = 50  # reviews
_MOST_UNITS = 20_000  # of the labels


UnitScores = Callable[[np.ndarray, np.ndarray], np.ndarray]  # a task's `log_likelihoods`


class HeldOut(NamedTuple):
    """Logits [units, K] from fits that have seen neither these units nor their reviews."""

    networks: np.ndarray  # [review shares, units, K]
    auto: np.ndarray
    likelihood: np.ndarray  # of what is known of each unit, given each true class
    weights: np.ndarray  # [units]

    def log_likelihoods(self, by_unit: UnitScores) -> np.ndarray:
        """[review shares, network shares, temperatures]."""
        kept = slice(None, None, 1 + len(self.auto) // _MOST_UNITS)
        weights = self.weights[kept] * kept.step

        def of(logits: np.ndarray) -> float:
            return float(weights @ by_unit(logits[kept], self.likelihood[kept]))

        return np.array(
            [
                [
                    [
                        of(sharpness * (share * network + (1 - share) * self.auto))
                        for sharpness in _INVERSE_TEMPERATURES
                    ]
                    for share in _NETWORK_SHARES
                ]
                for network in self.networks
            ]
        )


class Mixing(NamedTuple):
    review_share: float
    network: float
    auto: float


def chosen_mixing(by_labels: HeldOut, by_reviews: HeldOut | None, by_unit: UnitScores) -> Mixing | None:
    """None where `auto` alone does best. The labels' weights sum to 1, and the reviews' to their number."""
    scores = _LABELS_WORTH * by_labels.log_likelihoods(by_unit)
    if by_reviews is not None:
        scores = scores + by_reviews.log_likelihoods(by_unit)
    if scores[:, 0].max() >= scores.max():
        return None
    posterior = softmax(scores)
    return Mixing(
        float(posterior.sum((1, 2)) @ REVIEW_SHARES[: len(scores)]),
        float(_NETWORK_SHARES @ posterior.sum(0) @ _INVERSE_TEMPERATURES),
        float((1 - _NETWORK_SHARES) @ posterior.sum(0) @ _INVERSE_TEMPERATURES),
    )
