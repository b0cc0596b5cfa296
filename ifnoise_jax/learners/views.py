"""The feature maps that the dense learners are linear in. None of them sees a label."""

import jax.numpy as jnp
import numpy as np

from ..models.terms import Basis, Term
from ..runtime.padding import bucket, pad_to

ROWS_FOR_AXES = 8000
_MAX_COMPONENTS = 1024


def _principal_axes(centred: np.ndarray) -> np.ndarray:
    if centred.shape[1] <= _MAX_COMPONENTS:
        return np.linalg.eigh((centred.T @ centred).astype(np.float64))[1].astype(np.float32)
    from sklearn.utils.extmath import randomized_svd

    return randomized_svd(centred, min(_MAX_COMPONENTS, len(centred)), n_iter=2, random_state=0)[2].T


class View:
    """A basis's values, rotated to uncorrelated columns whose variances sum to 1, and kept on the device.

    Rotating changes no fit, but lets a diagonal preconditioner do the optimiser's work.
    """

    def __init__(
        self, kind: str, basis: Basis, raw: np.ndarray, fold: np.ndarray, whitening: np.ndarray | None = None
    ) -> None:
        self.kind, self.basis, self.num_rows, self._centre = kind, basis, len(raw), raw.mean(0)
        centred = raw[:ROWS_FOR_AXES] - self._centre
        centred = centred if whitening is None else centred @ whitening
        axes = _principal_axes(centred)
        self._projection = (axes if whitening is None else whitening @ axes) / (
            np.sqrt(centred.var(0).sum()) or 1
        )
        values, width = raw @ self._projection - self._centre @ self._projection, axes.shape[1]
        design = np.zeros((16 * (width // 16 + 1), bucket(self.num_rows, 256)), np.float32)
        design[0, : self.num_rows], design[1 : width + 1, : self.num_rows] = 1, values.T
        self.design = jnp.asarray(design)  # [D, padded rows], with the bias's ones first
        self.fold = pad_to(fold, design.shape[1], fill=-1)
        self.squares = np.einsum("dn,dn->d", design, design)

    def padded(self, likelihood: np.ndarray) -> np.ndarray:
        """[N, K] -> [K, padded rows]."""
        return pad_to(likelihood.T, len(self.fold), -1, fill=1)

    def term(self, weights: np.ndarray) -> Term:
        """From weights [K, D] on the design."""
        final = weights.T.astype(np.float64)
        unrotated = self._projection @ final[1 : self._projection.shape[1] + 1]
        return Term(self.kind, self.basis, unrotated, final[0] - self._centre @ unrotated)
