"""The feature maps that the dense learners are linear in. None of them sees a label."""

import numpy as np

from ...models.terms import Basis, Term
from .interface import ALL_ROWS, Fit, TrainingSet
from .softmax import SoftmaxLearner

ROWS_FOR_AXES = 8000
_MAX_COMPONENTS = 1024


def _principal_axes(centred: np.ndarray) -> np.ndarray:
    """Of those along which the rows vary, as many as the budget allows."""
    if centred.shape[1] > _MAX_COMPONENTS:  # a random sketch of the rows spans their main axes
        sketch = np.random.default_rng(0).standard_normal(
            (len(centred), min(_MAX_COMPONENTS, len(centred))), np.float32
        )
        span = np.linalg.qr(centred.T @ sketch)[0]
        return span @ _principal_axes(centred @ span)
    eigenvalues, eigenvectors = np.linalg.eigh((centred.T @ centred).astype(np.float64))
    is_kept = eigenvalues > 1e-7 * eigenvalues.mean()
    is_kept[-1] = True
    return eigenvectors[:, is_kept].astype(np.float32)


class View:
    """A basis's values, rotated to uncorrelated columns whose variances sum to 1.

    Rotating changes no fit, but lets a diagonal preconditioner do the optimiser's work. A `whitening` takes
    the rotation's place, so its columns must be nearly uncorrelated already.
    """

    def __init__(self, kind: str, basis: Basis, raw: np.ndarray, whitening: np.ndarray | None = None) -> None:
        self.kind = kind
        self.basis = basis
        self._centre = raw.mean(0)
        is_sampled = whitening is not None or raw.shape[1] > _MAX_COMPONENTS
        centred = raw[: ROWS_FOR_AXES if is_sampled else None] - self._centre
        axes = _principal_axes(centred) if whitening is None else whitening
        total_variance = (centred if whitening is None else centred @ axes).var(0).sum()
        self._projection = axes / (np.sqrt(total_variance) or 1)
        self.design = np.ones((1 + axes.shape[1], len(raw)), np.float32)  # [D, N], with the bias's ones first
        np.matmul(self._projection.T, raw.T, out=self.design[1:])
        self.design[1:] -= (self._centre @ self._projection)[:, None]

    def term(self, weights: np.ndarray) -> Term:
        """From weights [K, D] on the design."""
        final = weights.T.astype(np.float64)
        unrotated = self._projection @ final[1:]
        return Term(self.kind, self.basis, unrotated, final[0] - self._centre @ unrotated)


class ViewLearner(SoftmaxLearner):
    def __init__(self, name: str, view: View, training: TrainingSet) -> None:
        super().__init__(name, view.design, np.einsum("dn,dn->d", view.design, view.design), training)
        self.view = view

    def term(self, fit: Fit, without: int = ALL_ROWS) -> Term:
        return self.view.term(fit.state[without])
