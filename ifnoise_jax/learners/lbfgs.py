"""L-BFGS for a penalised linear model.

The logits are linear in the step, so a line search needs no product.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

_MAX_STEPS, _TOLERANCE, _MEMORY, _HALVINGS = 60, 5e-5, 5, 20


def minimize(
    design: Any,
    loss: Callable[[np.ndarray], tuple[float, np.ndarray]],
    penalties: np.ndarray,
    curvature: np.ndarray,
    weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The weights that minimise loss(weights @ design) + sum(penalties weights^2) / 2, and their logits.

    `loss` gives its value and its gradient by the logits. `curvature` is a guess at the Hessian's diagonal.
    """

    def total(weights: np.ndarray, logits: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        (value, slopes), pull = loss(logits), penalties * weights
        return value + float(np.vdot(pull, weights)) / 2, slopes, pull

    def times(left: np.ndarray, right: Any) -> np.ndarray:
        return np.ascontiguousarray(left @ right)

    logits = times(weights, design)
    value, slopes, pull = total(weights, logits)
    gradient, pace, scale = times(slopes, design.T) + pull, 30 * _TOLERANCE, np.float32(0.5)
    history: list[tuple[np.ndarray, np.ndarray, float]] = []
    for _ in range(_MAX_STEPS):
        direction, along = -gradient, []
        for step, change, dot in reversed(history):
            along.append(float(np.vdot(step, direction)) / dot)
            direction -= along[-1] * change
        direction *= scale / curvature
        for (step, change, dot), length in zip(history, reversed(along), strict=True):
            direction += (length - float(np.vdot(change, direction)) / dot) * step
        moved, slope, before = times(direction, design), float(np.vdot(gradient, direction)), value
        for length in 0.5 ** np.arange(_HALVINGS, dtype=np.float32):
            tried = weights + length * direction, logits + length * moved
            value, slopes, pull = total(*tried)
            if value <= before + 1e-4 * length * slope:
                break
        else:
            break
        (weights, logits), pace = tried, max(1 - value / max(before, 1e-9), pace / 3)
        if pace < _TOLERANCE:
            break
        change, gradient = gradient, times(slopes, design.T) + pull
        change, step = gradient - change, length * direction
        if (dot := float(np.vdot(step, change))) > 1e-9:
            history = [*history[1 - _MEMORY :], (step, change, dot)]
            scale = np.float32(dot / np.vdot(change, change / curvature))
    return weights, logits
