"""Linear discriminant analysis of a model's predictions, as a second opinion on them.

A model that has learnt the noise gives a class's rows 60% for it and 40% for its usual wrong label, and often
the other way round. Those rows still look alike, so Gaussian classes over the predictions tell them apart.
"""

import numpy as np
from scipy import sparse

from .blocks import Block
from .em import hard_em_step, rows_to_fit
from .interface import Opinion
from .mixture import posterior_of
from .shortlists import LIKELIEST

# A power transform of the probabilities. At 1 only the likeliest class shows; near 0 the tail's noise does.
_POWER = 0.15
_SHRINKAGE = 0.3  # of the covariance, towards a sphere: more is steadier on few rows, and less sharp
_MAX_DIMENSIONS = 32  # of the random projection, which bounds the cost with many classes
_ITERATIONS = 4  # a fixed few: run to its end, EM would drift from the classes to any clusters
_INVERSE_TEMPERATURE = 0.1  # Gaussian logits are overconfident; this only starts their weight near its fit


def _by_class(block: Block, values: np.ndarray) -> sparse.csr_array:
    """[S, N] -> [N, K + 1]."""
    classes = np.broadcast_to(block.classes[: len(values)], values.shape)
    starts = np.arange(0, values.size + 1, len(values))
    shape = block.num_rows, block.num_classes + 1
    return sparse.csr_array((values.T.ravel(), classes.T.ravel(), starts), shape)


def _num_unbiased(block: Block) -> int:
    """The rest of a shortlist depends on the row's labels, so an opinion of it would give them away."""
    return len(block.classes) if block.classes.shape[1] == 1 else LIKELIEST


def _points(block: Block, projection: np.ndarray) -> np.ndarray:
    """[N, D]."""
    values = np.exp(_POWER * block.predictions[0][: _num_unbiased(block)])
    if block.classes.shape[1] > 1:
        values = values - values.min(0)
    return _by_class(block, values) @ projection


class _GaussianClasses:
    """With one covariance, fitted to `points` [N, D] under `posterior` [S, N]."""

    def __init__(self, points: np.ndarray, block: Block, posterior: np.ndarray) -> None:
        self.centre = points.mean(0)
        self.sizes = block.class_totals(posterior).astype(np.float32) + 1
        centred = points - self.centre
        means = _by_class(block, posterior).T @ centred / self.sizes[:, None]
        covariance = (centred.T @ centred - (means.T * self.sizes) @ means) / len(points)
        eigenvalues, eigenvectors = np.linalg.eigh(covariance)
        eigenvalues = eigenvalues.clip(0)
        variances = (1 - _SHRINKAGE) * eigenvalues + _SHRINKAGE * eigenvalues.mean() + 1e-8
        self.whitening = eigenvectors / np.sqrt(variances)
        self.means = means @ self.whitening

    def logits(self, points: np.ndarray, block: Block, counted: np.ndarray | None = None) -> np.ndarray:
        """[S, N]. Rows that were `counted`, with that posterior, are left out of the classes' means."""
        whitened = (points - self.centre) @ self.whitening
        classes = block.classes[: _num_unbiased(block)]
        products = np.array([np.einsum("...d,...d->...", self.means[each], whitened) for each in classes])
        squared_distances = (self.means**2).sum(1)[classes] - 2 * products + (whitened**2).sum(1)
        sizes = self.sizes[classes]
        others = sizes if counted is None else sizes - counted[: len(classes)]
        logits = np.log(others) - squared_distances * (sizes / others) ** 2 / 2
        unlisted = [logits.min(0)] * (len(block.classes) - len(classes))
        return np.vstack([logits, *unlisted]) - logits.max(0)


def discriminant_opinion(block: Block, seed: int) -> Opinion:
    size = block.num_classes + 1
    directions = np.random.default_rng(seed).standard_normal((size, min(size, _MAX_DIMENSIONS)), np.float32)
    projection = np.linalg.qr(directions).Q
    rows = rows_to_fit(block, seed)
    sample = block.take(rows)
    points = _points(sample, projection)

    current = sample
    for _ in range(_ITERATIONS):
        params, predicted = hard_em_step(current, np.ones(1))
        posterior = posterior_of(params.probs(current), params.likelihood(sample, predicted).relative)
        gaussians = _GaussianClasses(points, sample, posterior)
        current = sample._replace(predictions=gaussians.logits(points, sample, posterior)[None])

    logits = np.hstack([gaussians.logits(_points(chunk, projection), chunk) for chunk in block.chunks()])
    logits[:, rows] = current.predictions[0]
    return Opinion(_INVERSE_TEMPERATURE * logits)
