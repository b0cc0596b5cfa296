"""The prior of an annotator's confusion matrix, in batch and online. dawid_skene.py has its equations."""

from typing import Any

import numpy as np

PRIOR_VOTES = 8.0  # c and d, where empirical Bayes starts them


def annotator_prior(shared: Any, is_diagonal: Any, class_rates: Any, noise_rate: Any, skill: Any) -> Any:
    """prior_a[i, j], from those entries of T and their classes' noise rates."""
    if_right = (skill / (1 - noise_rate)).astype(np.float32)
    if_wrong = ((1 - skill) / noise_rate).astype(np.float32)
    normalizer = if_right + (if_wrong - if_right) * class_rates
    return shared * shared.__array_namespace__().where(is_diagonal, if_right, if_wrong) / normalizer
