"""The noise floor: the disagreement of labels and held-out predictions that remains as the margin grows.

Rank the rows by margin, from u = 0 for the surest to u = 1. A row's label differs from its prediction with
probability

    d(u) = f + (1 - f) a u^g

The second term is the learner's own mistakes, which thin out. The floor f does not, so only it is evidence of
wrong labels. f is s times the noise rate that a fit assumes, and s, a and g have flat priors on a grid.
"""

import numpy as np
from scipy.special import softmax

# Of u. The bins are narrowest where the curve's limit shows.
_BIN_EDGES = np.array([0, 0.04, 0.1, 0.18, 0.28, 0.4, 0.52, 0.64, 0.76, 0.86, 0.94, 1])
_SHARES = np.linspace(0, 1.3, 40)  # s
_SCALES = np.linspace(0.01, 0.97, 25)  # a
# g. A smaller least one would let any floor pass for a slope, and a larger one a weak learner for noise.
_EXPONENTS = np.array([0.3, 0.5, 0.8, 1.2, 2, 3, 5, 9])


def margin_ranks(margins: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """u [N], within each of the `groups`."""
    order = np.lexsort((-margins, groups))
    sizes = np.bincount(groups)
    firsts = np.cumsum(sizes) - sizes
    ranks = np.empty(len(margins))
    ranks[order] = np.arange(len(margins)) - firsts[groups[order]]
    return (ranks + 0.5) / sizes[groups]


def floor_statistics(ranks: np.ndarray, disagrees: np.ndarray, assumed_rates: np.ndarray) -> np.ndarray:
    """[3, bins]: the rows, those whose label disagrees, and those assumed wrong. They add up over rows."""
    bins = np.searchsorted(_BIN_EDGES, ranks) - 1
    return np.array(
        [np.bincount(bins, each, len(_BIN_EDGES) - 1) for each in (None, disagrees, assumed_rates)]
    )


def probability_of_floor(statistics: np.ndarray, share: float) -> float:
    """The posterior probability that the floor is over this `share` of the assumed noise."""
    rows, disagreeing, assumed = statistics
    power = _EXPONENTS[:, None] + 1
    mean_of_u_to_g = np.diff(_BIN_EDGES**power) / power / np.diff(_BIN_EDGES)
    floor = np.minimum(_SHARES[:, None, None, None] * assumed / np.maximum(rows, 1), 0.95)
    rates = floor + (1 - floor) * _SCALES[:, None, None] * mean_of_u_to_g
    log_likelihood = (disagreeing * np.log(rates) + (rows - disagreeing) * np.log1p(-rates)).sum(-1)
    return float(softmax(log_likelihood)[share < _SHARES].sum())
