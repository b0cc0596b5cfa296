"""From ratings to standard units, and back."""

from typing import NamedTuple

import numpy as np

MOST_POINTS = 11
_DEVIATIONS_A_UNIT = 2.0  # so that most values lie where a logistic curve is nearly straight


class Scale(NamedTuple):
    centre: float
    unit: float
    is_logarithmic: bool
    step: float  # between two points of a scale; 0 for a measurement
    tolerance: (
        float  # two ratings that are further apart contradict each other. In logarithms, if those are used
    )
    lowest: float
    highest: float

    @classmethod
    def of(cls, values: np.ndarray) -> "Scale":
        """Positive measurements that are skewed, as prices are, are taken by their logarithms."""
        points = np.unique(values)
        step = float(np.diff(points).min()) if len(points) <= MOST_POINTS else 0.0
        low, middle, high = np.quantile(values, [0.1, 0.5, 0.9])
        is_logarithmic = bool(not step and points[0] > 0 and high - middle > 1.2 * (middle - low))
        bent = np.log(values) if is_logarithmic else values
        deviation = float(np.ptp(np.quantile(bent, [0.1, 0.9])) / 2.56 or np.std(bent))
        tolerance = max(step, np.ptp(points) / 8) if step else deviation / 2
        ends = (points[0], points[-1]) if step else np.quantile(values, [0.005, 0.995])
        return cls(
            float(np.median(bent)),
            _DEVIATIONS_A_UNIT * deviation,
            is_logarithmic,
            step,
            float(tolerance),
            *map(float, ends),
        )

    def standard(self, values: np.ndarray) -> np.ndarray:
        return (
            (np.log(np.maximum(values, 1e-30)) if self.is_logarithmic else values) - self.centre
        ) / self.unit

    def values(self, standard: np.ndarray) -> np.ndarray:
        bent = self.centre + self.unit * standard
        if self.step:
            return bent.clip(self.lowest, self.highest)
        return np.exp(bent) if self.is_logarithmic else bent
