"""Logistic regression on the dense features."""

import numpy as np

from ..models.layers import input_scaling
from ..models.terms import Basis, scaled
from .interface import Task
from .views import View, ViewLearner


def scalings(features: np.ndarray) -> dict[str, dict[str, np.ndarray]]:
    """A unit deviation suits columns in different units. It blows up the faint ones among pixels or words."""
    standard = input_scaling(features)
    spreads = features.std(0)
    common = np.full_like(spreads, np.sqrt(np.mean(spreads**2)) or 1)
    if np.allclose(standard["deviation"], common, rtol=0.25):
        return {"standardised": standard}
    return {"standardised": standard, "unscaled": {**standard, "deviation": common}}


class LinearLearner(ViewLearner):
    def __init__(self, task: Task, scaling_name: str, scaling: Basis) -> None:
        super().__init__("linear", View("scaled", scaling, scaled(scaling, task.features.dense)), task.fold)
        self.variant = scaling_name
