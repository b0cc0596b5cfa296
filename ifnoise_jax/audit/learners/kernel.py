"""Logistic regression on the Nystrom features of a Gaussian kernel, with the first rows as landmarks."""

import numpy as np
from scipy.linalg import eigh

from ...models.terms import Basis, scaled, similarities
from .interface import TrainingSet
from .views import ROWS_FOR_AXES, View, ViewLearner


class KernelLearner(ViewLearner):
    def __init__(
        self, training: TrainingSet, scaling: Basis, num_landmarks: int, gamma_factor: float
    ) -> None:
        self.variant = gamma_factor
        dense = training.features.dense
        variance = float(scaled(scaling, dense).var(0).sum() or 1)
        landmarks = scaled(scaling, dense[:num_landmarks])
        basis = {**scaling, "landmarks": landmarks, "sharpness": np.float32(gamma_factor / variance)}
        raw = np.empty((len(dense), len(landmarks)), np.float32)
        for start in range(0, len(dense), ROWS_FOR_AXES):
            raw[start : start + ROWS_FOR_AXES] = similarities(basis, dense[start : start + ROWS_FOR_AXES])
        eigenvalues, eigenvectors = eigh(raw[:num_landmarks], driver="evd")  # NumPy's would work in float64
        stable = eigenvalues > 1e-3  # below this, float32 could not apply the fitted weights
        whitening = (eigenvectors[:, stable] / np.sqrt(eigenvalues[stable])).astype(np.float32)
        super().__init__("kernel", View("similarities", basis, raw, whitening), training)
