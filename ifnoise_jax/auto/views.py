"""The feature maps that auto's heads are linear in. None of them sees a label."""

from typing import Any, NamedTuple

import numpy as np

from ..models.layers import input_scaling

_MAX_COMPONENTS = 1024
_ROWS_FOR_AXES = 8000


class View(NamedTuple):
    """`values` = (raw - centre) @ projection: uncorrelated columns whose variances sum to 1.

    The raw features are the scaled inputs, or their similarities to `landmarks`.
    """

    name: str
    values: np.ndarray
    centre: np.ndarray
    projection: np.ndarray
    landmarks: np.ndarray | None = None
    sharpness: float = 0.0


def scalings(features: np.ndarray) -> dict[str, dict[str, np.ndarray]]:
    """A unit deviation suits columns in different units. It blows up the faint ones among pixels or words."""
    standard = input_scaling(features)
    spreads = features.std(0)
    common = np.full_like(spreads, np.sqrt(np.mean(spreads**2)) or 1)
    if np.allclose(standard["deviation"], common, rtol=0.25):
        return {"standardised": standard}
    return {"standardised": standard, "unscaled": {**standard, "deviation": common}}


def _principal_axes(centred: np.ndarray) -> np.ndarray:
    if centred.shape[1] <= _MAX_COMPONENTS:
        return np.linalg.eigh((centred.T @ centred).astype(np.float64))[1].astype(np.float32)
    from sklearn.utils.extmath import randomized_svd

    return randomized_svd(centred, min(_MAX_COMPONENTS, len(centred)), n_iter=2, random_state=0)[2].T


def _rotated(name: str, raw: np.ndarray, whitening: np.ndarray | None = None, **kernel: Any) -> View:
    """Rotating changes no fit, but lets a diagonal preconditioner do the optimiser's work."""
    centre, sample = raw.mean(0), raw[:_ROWS_FOR_AXES]
    centred = sample - centre if whitening is None else (sample - centre) @ whitening
    axes = _principal_axes(centred)
    projection = (axes if whitening is None else whitening @ axes) / (np.sqrt(centred.var(0).sum()) or 1)
    return View(name, raw @ projection - centre @ projection, centre, projection, **kernel)


def linear_view(scaled: np.ndarray) -> View:
    return _rotated("linear", scaled)


def kernel_view(scaled: np.ndarray, num_landmarks: int, narrowing: float) -> View:
    """Nystrom features of a Gaussian kernel, with the first rows as landmarks."""
    from sklearn.metrics.pairwise import rbf_kernel

    landmarks, sharpness = scaled[:num_landmarks], narrowing / float(scaled.var(0).sum() or 1)
    similarities = np.empty((len(scaled), len(landmarks)), np.float32)
    for start in range(0, len(scaled), _ROWS_FOR_AXES):
        rows = slice(start, start + _ROWS_FOR_AXES)
        similarities[rows] = rbf_kernel(scaled[rows], landmarks, sharpness)
    strengths, axes = np.linalg.eigh(similarities[:num_landmarks].astype(np.float64))
    stable = strengths > 1e-3  # below this, float32 could not apply the fitted weights
    whitening = (axes[:, stable] / np.sqrt(strengths[stable])).astype(np.float32)
    return _rotated("kernel", similarities, whitening, landmarks=landmarks, sharpness=sharpness)
