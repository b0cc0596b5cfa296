"""Preconditioned L-BFGS for a penalised linear model (Nocedal and Wright, algorithm 7.5).

SciPy's would multiply by the design at every trial point, in float64 and with no preconditioner. Here the
logits are linear in the step, so a line search needs no matrix product.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...support.convergence import report_unconverged

_MAX_ITERATIONS = 60  # a warm start needs far fewer, and a tiny penalty gains nothing out of fold from more
_TOLERANCE = 1e-3  # of the relative decrease in the objective; a closer fit is no better out of fold
_HISTORY = 5
_MAX_HALVINGS = 20
_ARMIJO = 1e-4


class _Pair(NamedTuple):
    step: np.ndarray  # s
    gradient_change: np.ndarray  # y
    dot: float  # s . y


def _two_loop_direction(
    gradient: np.ndarray, history: list[_Pair], inverse_diagonal: np.ndarray
) -> np.ndarray:
    direction = -gradient
    alphas = []
    for pair in reversed(history):
        alphas.append(float(np.vdot(pair.step, direction)) / pair.dot)
        direction -= alphas[-1] * pair.gradient_change
    direction *= inverse_diagonal
    for pair, alpha in zip(history, reversed(alphas), strict=True):
        beta = float(np.vdot(pair.gradient_change, direction)) / pair.dot
        direction += (alpha - beta) * pair.step
    return direction


def _product(left: np.ndarray, right: Any) -> np.ndarray:
    return np.ascontiguousarray(left @ right)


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

    def objective(weights: np.ndarray, logits: np.ndarray) -> tuple[float, np.ndarray]:
        value, logit_gradient = loss(logits)
        return value + float(np.vdot(penalties * weights, weights)) / 2, logit_gradient

    def gradient_at(weights: np.ndarray, logit_gradient: np.ndarray) -> np.ndarray:
        return _product(logit_gradient, design.T) + penalties * weights

    logits = _product(weights, design)
    value, logit_gradient = objective(weights, logits)
    gradient = gradient_at(weights, logit_gradient)
    recent_decrease = (
        30 * _TOLERANCE
    )  # it fades by a third a step, so that one short step does not stop the fit
    scale = np.float32(0.5)
    history: list[_Pair] = []
    for _ in range(_MAX_ITERATIONS):
        direction = _two_loop_direction(gradient, history, scale / curvature)
        logit_direction = _product(direction, design)
        derivative = float(np.vdot(gradient, direction))
        previous_value = value
        for length in 0.5 ** np.arange(_MAX_HALVINGS, dtype=np.float32):
            next_weights = weights + length * direction
            next_logits = logits + length * logit_direction
            value, logit_gradient = objective(next_weights, next_logits)
            if value <= previous_value + _ARMIJO * length * derivative:
                break
        else:
            return weights, logits  # no decrease that float32 can show
        weights = next_weights
        logits = next_logits

        recent_decrease = max(1 - value / max(previous_value, 1e-9), recent_decrease / 3)
        if recent_decrease < _TOLERANCE:
            return weights, logits

        next_gradient = gradient_at(weights, logit_gradient)
        step = length * direction
        change = next_gradient - gradient
        gradient = next_gradient
        dot = float(np.vdot(step, change))
        if dot > 1e-9:
            history = [*history[1 - _HISTORY :], _Pair(step, change, dot)]
            scale = np.float32(dot / np.vdot(change, change / curvature))
    report_unconverged("L-BFGS of a linear model", _MAX_ITERATIONS)
    return weights, logits
