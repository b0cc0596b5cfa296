"""The scales on which the dense learners may read their columns."""

import numpy as np
from scipy.special import ndtri

from ...models.layers import input_scaling
from ...models.terms import unskewed

_ROWS_TO_MEASURE = 1000
_CLEARLY_BETTER = 0.03  # in correlation with a normal distribution's quantiles


def _unskewing(features: np.ndarray) -> dict[str, np.ndarray]:
    """For each column, the asinh transform that leaves it nearest to normal, by its Q-Q correlation.

    Far from `origin` it is a logarithm."""
    ordered = np.sort(features[:_ROWS_TO_MEASURE], axis=0)
    normal = ndtri((np.arange(len(ordered), dtype=np.float32) + 0.5) / len(ordered))
    deviation = ordered.std(0) + np.float32(1e-12)
    middle = ordered[len(ordered) // 2]
    # A column of few values has no tail to draw in, whatever its quantiles say.
    is_measured = np.mean(np.diff(ordered, axis=0) > 0, 0) > 0.05
    transforms = [(middle, 1e3 * deviation)] + [
        (origin, share * deviation)
        for origin in (ordered[0], middle, ordered[-1])
        for share in (1, 0.1, 0.01, 0.001)
    ]
    correlations = []
    for origin, reach in transforms:
        transformed = unskewed({"origin": origin, "reach": reach}, ordered)
        correlations.append(normal @ transformed / (len(transformed) * transformed.std(0) + 1e-12))
    gains = (np.array(correlations) - correlations[0] - _CLEARLY_BETTER) * is_measured
    best = np.where(gains.max(0) > 0, gains.argmax(0), 0)
    origin, reach = np.array(transforms, np.float32)[best, :, np.arange(len(best))].T
    return {"origin": origin, "reach": reach} if best.any() else {}


def scalings(features: np.ndarray) -> dict[str, dict[str, np.ndarray]]:
    """A unit deviation suits columns in different units. It blows up the faint ones among pixels or words."""
    transform = _unskewing(features)
    found = {"standardised": input_scaling(features)}
    deviations = features.std(0)
    common = np.full_like(deviations, np.sqrt(np.mean(deviations**2)) or 1)
    if not np.allclose(
        deviations[deviations > 0], np.mean(deviations[deviations > 0] if deviations.any() else 1), rtol=0.25
    ):
        found["unscaled"] = {**found["standardised"], "deviation": common}
    if transform:
        found["unskewed"] = transform | input_scaling(unskewed(transform, features))
    return found
