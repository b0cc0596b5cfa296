"""Logistic regression on the dense features."""

from ...models.terms import Basis, scaled
from .interface import TrainingSet
from .views import View, ViewLearner


class LinearLearner(ViewLearner):
    def __init__(self, training: TrainingSet, scaling_name: str, scaling: Basis) -> None:
        super().__init__(
            "linear", View("scaled", scaling, scaled(scaling, training.features.dense)), training
        )
        self.variant = scaling_name
