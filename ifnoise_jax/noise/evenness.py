"""Whether noise is even: one rate for every class, spread equally over the other classes.

Even noise blurs the labels, but moves no boundary between classes.
"""

import numpy as np
from scipy.special import betaln, gammaln

_RIGHT, _WRONG = 3.0, 1.0  # the prior's counts of labels


def _log_dirichlet_norm(concentration: np.ndarray) -> float:
    return float(gammaln(concentration).sum() - gammaln(concentration.sum(1)).sum())


def evidence_for_even_noise(counts: np.ndarray) -> float:
    """The log Bayes factor of even noise against a free T. `counts` [K, K] are of (predicted, given)."""
    others, right = len(counts) - 1, np.trace(counts)
    wrong = counts.sum() - right
    even = betaln(right + _RIGHT, wrong + _WRONG) - betaln(_RIGHT, _WRONG) - wrong * np.log(others)
    prior = np.where(np.eye(len(counts), dtype=bool), _RIGHT, _WRONG / others)
    return float(even - _log_dirichlet_norm(counts + prior) + _log_dirichlet_norm(prior))
