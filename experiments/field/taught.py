"""A fair peer for reviews: fit the noisy labels, then go on with the true ones (Zhu et al., 2023)."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.model_selection import KFold

_PENALTIES = (10.0, 1.0, 0.1, 0.01, 0.001)


def _tuned_further(
    design: np.ndarray, logits: np.ndarray, truth: np.ndarray, penalty: float
) -> tuple[float, np.ndarray]:
    """A factor on the noisy model's logits, and weights [D, K] whose logits are added to them."""
    targets = np.eye(logits.shape[1])[truth]

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        factor, weights = flat[0], flat[1:].reshape(design.shape[1], -1)
        scores = (1 + factor) * logits + design @ weights
        errors = softmax(scores, 1) - targets
        value = (
            -np.vdot(targets, log_softmax(scores, 1)) + (penalty * np.vdot(weights, weights) + factor**2) / 2
        )
        return value, np.append(np.vdot(errors, logits) + factor, design.T @ errors + penalty * weights)

    start = np.zeros(1 + design.shape[1] * logits.shape[1])
    flat = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 100}).x
    return 1 + flat[0], flat[1:].reshape(design.shape[1], -1)


def taught_predictions(model: Any, features: Any, truth: np.ndarray, test_features: Any) -> np.ndarray:
    """Of the test rows, by a fitted `model` that then learns these rows.

    They choose its penalty by cross-validation.
    """

    def similarities(rows: Any) -> np.ndarray:
        products = rows @ features.T
        return 1 + (products.toarray() if sparse.issparse(products) else products)

    # The weights move only within the span of the true rows, so the fit is as small as they are few.
    eigenvalues, eigenvectors = np.linalg.eigh(similarities(features).astype(float))
    axes = eigenvectors[:, eigenvalues > 1e-4] / np.sqrt(eigenvalues[eigenvalues > 1e-4])
    design, test_design = (similarities(rows) @ axes for rows in (features, test_features))
    logits, test_logits = (np.log(model.predict_proba(rows) + 1e-9) for rows in (features, test_features))

    def held_out_loss(penalty: float) -> float:
        total = 0.0
        for fitted, held in KFold(5).split(design):
            factor, weights = _tuned_further(design[fitted], logits[fitted], truth[fitted], penalty)
            total -= log_softmax(factor * logits[held] + design[held] @ weights, 1)[
                np.arange(len(held)), truth[held]
            ].sum()
        return total

    factor, weights = _tuned_further(design, logits, truth, min(_PENALTIES, key=held_out_loss))
    return (factor * test_logits + test_design @ weights).argmax(1)
