"""Linear discriminant analysis with a shrunk covariance, fitted by EM under the labels' likelihood.

Where a softmax head learns only from labels, this also learns from where the rows cluster, which is worth
most when the rows are few and the labels bad.
"""

import numpy as np

from ...models.terms import Term
from ...support.convergence import report_unconverged
from ..data.folds import NUM_FOLDS
from .interface import ALL_ROWS, Fit, Learner, TrainingSet, temperature_scaled
from .views import View

_MAX_ITERATIONS = 9  # run to its end, EM would drift from the classes to any clusters
_TOLERANCE = 0.02  # of the mean change in a row's responsibilities
_SHRINKAGES = (0.05, 0.4, 0.8)
_LOG_FLOOR = -27.0  # no class is less likely, so no product underflows


def _solve_downdated(diagonal: np.ndarray, low_rank: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """targets @ inv(diag(diagonal) - low_rank.T @ low_rank), by the Woodbury identity where that is smaller.

    [D], [K, D] each.
    """
    if len(low_rank) >= len(diagonal):
        return np.linalg.solve(np.diag(diagonal) - low_rank.T @ low_rank, targets.T).T
    scaled = low_rank / diagonal
    inner = np.eye(len(low_rank)) - scaled @ low_rank.T
    return targets / diagonal + np.linalg.solve(inner, scaled @ targets.T).T @ scaled


def _e_step(logits: np.ndarray, likelihood: np.ndarray) -> np.ndarray:
    """[F, K, N], [K, N] -> the responsibilities. In place, since with many classes it is most of a fit."""
    joint = logits - logits.max(1, keepdims=True)
    np.maximum(joint, _LOG_FLOOR, out=joint)
    np.exp(joint, out=joint)
    joint *= likelihood
    joint /= joint.sum(1, keepdims=True)
    return joint


class GaussianLearner(Learner):
    """Its setting is how far the covariance is shrunk towards a sphere.

    The covariance is a fold's second moment, which is factored once, less a term for each class's mean.
    """

    name = "Gaussian"

    def __init__(self, view: View, training: TrainingSet) -> None:
        self.view = view
        self._fold = training.fold
        self._fit_weights = training.fit_weights()[:, None]
        values = view.design[1:]
        self._rank = max(values.any(1).sum(), 1)
        by_fold = []
        for fold in range(NUM_FOLDS):
            is_in = training.fold == fold
            weighted = values[:, is_in] * training.weights[is_in] ** 0.5
            by_fold.append(weighted @ weighted.T)
        total = sum(by_fold)
        self._second_moments = [np.linalg.eigh(total - left_out) for left_out in (*by_fold, 0)]

    def _m_step(self, responsibilities: np.ndarray, shrinkage: float) -> np.ndarray:
        """[F, K, N] -> the weights [F, K, D] on the design."""
        num_fits, num_classes, num_rows = responsibilities.shape
        sums = (responsibilities.reshape(-1, num_rows) @ self.view.design.T).reshape(
            num_fits, num_classes, -1
        )
        weights = np.empty_like(sums)
        for fit, (eigenvalues, eigenvectors) in enumerate(self._second_moments):
            sizes = sums[fit, :, :1].astype(np.float64) + 1e-3
            means = sums[fit, :, 1:] @ eigenvectors / sizes
            within_variance = max(eigenvalues.sum() - np.sum(sizes * means**2), 0) / sizes.sum()
            kept = (1 - shrinkage) / sizes.sum()
            diagonal = kept * eigenvalues.clip(0) + shrinkage * within_variance / self._rank + 1e-5
            coefficients = _solve_downdated(diagonal, np.sqrt(kept * sizes) * means, means)
            weights[fit, :, 0] = np.log(sizes[:, 0] / sizes.sum()) - np.sum(coefficients * means, 1) / 2
            weights[fit, :, 1:] = coefficients.astype(np.float32) @ eigenvectors.T
        return weights

    def _logits(self, weights: np.ndarray) -> np.ndarray:
        return (weights.reshape(-1, weights.shape[2]) @ self.view.design).reshape(*weights.shape[:2], -1)

    def _solve(self, likelihood: np.ndarray, shrinkage: float) -> Fit:
        evidence = np.ascontiguousarray(likelihood.T)
        responsibilities = evidence / evidence.sum(0)
        for _ in range(_MAX_ITERATIONS):
            previous = responsibilities
            weights = self._m_step(responsibilities * self._fit_weights, shrinkage)
            logits = self._logits(weights)
            responsibilities = _e_step(logits, evidence)
            # Both sum to 1, so this is their L1 distance.
            if 2 - 2 * np.minimum(responsibilities, previous).sum(1).mean() < _TOLERANCE:
                break
        else:
            report_unconverged("EM of the Gaussian classes", _MAX_ITERATIONS)
        held_out = logits[self._fold, :, np.arange(len(likelihood))]
        factor, loss = temperature_scaled(held_out, likelihood)
        return Fit(factor * held_out, loss, factor * weights, shrinkage)

    def fit(self, likelihood: np.ndarray, start: Fit | None = None) -> Fit:
        fits = (self._solve(likelihood, shrinkage) for shrinkage in _SHRINKAGES)
        return min(fits, key=lambda fit: np.nan_to_num(fit.loss, nan=np.inf))

    def term(self, fit: Fit, without: int = ALL_ROWS) -> Term:
        return self.view.term(fit.state[without])
