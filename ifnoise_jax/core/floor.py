"""The noise floor, online: the curve of `label_models/floor.py`, fitted in closed form.

Rank the rows by margin within their predicted class, from u = 0 for the surest to u = 1. A label differs from
its prediction with probability d(u) = f + b u^g. The network's own mistakes thin out, and the floor f does
not. For each g, weighted least squares gives f a normal posterior, and the fits are averaged over g.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

# Of a margin, in standard deviations from its class's mean. The surest bin comes first.
BIN_EDGES = np.array([1.7, 1.2, 0.8, 0.4, 0, -0.5, -1], np.float32)
_EXPONENTS = np.array([0.3, 0.5, 0.8, 1.2, 2, 3, 5, 9], np.float32)[:, None]
_MISFIT = 0.03  # of a bin's rate: the curve's shape is never exact, however many rows there are


def normal_log_odds(score: Array) -> Array:
    """Of the standard normal's CDF, to within 2e-4 (Page, 1977). The exact one would slow a small step."""
    score = jnp.clip(score, -10, 10)
    return score * (1.5976 + 0.070566 * score**2)


def _log_cdf(score: Array) -> Array:
    return jax.nn.log_sigmoid(normal_log_odds(score))


class Floor(NamedTuple):
    """The posterior of f: a mixture of normals, one for each exponent."""

    weights: Array
    means: Array
    deviations: Array

    def above(self, level: Array) -> Array:
        """P(f > level), given that f > 0."""
        beyond = _log_cdf((self.means - level) / self.deviations) - _log_cdf(self.means / self.deviations)
        return self.weights @ jnp.exp(jnp.minimum(beyond, 0))

    @property
    def mean(self) -> Array:
        return self.weights @ jax.nn.relu(self.means)

    @property
    def deviation(self) -> Array:
        return jnp.sqrt(self.weights @ (self.deviations**2 + (jax.nn.relu(self.means) - self.mean) ** 2))


def fit_floor(rows: Array, disagreeing: Array) -> Floor:
    """From the counts [bins] of distinct rows."""
    ends = jnp.cumsum(rows) / (rows.sum() + 1e-6)
    widths = jnp.maximum(rows / (rows.sum() + 1e-6), 1e-3)
    starts = jax.nn.relu(ends - widths)
    power = _EXPONENTS + 1
    curve = ((starts + widths) ** power - starts**power) / power / widths  # the mean of u^g in each bin

    rates = disagreeing / (rows + 1e-6)
    smoothed = (disagreeing + 1) / (rows + 2)
    precision = (rows + 1e-3) / (smoothed * (1 - smoothed) + rows * (_MISFIT * smoothed) ** 2)
    total = precision.sum()
    curve_mean = curve @ precision / total
    rate_mean = rates @ precision / total
    centred = curve - curve_mean[:, None]
    spread = centred**2 @ precision + 4  # the slope's prior has a deviation of a half
    slope = jax.nn.relu(centred @ (precision * (rates - rate_mean)) / spread)
    means = rate_mean - slope * curve_mean
    deviations = jnp.sqrt(1 / total + curve_mean**2 / spread)

    misfit = (rates - rate_mean - slope[:, None] * centred) ** 2 @ precision
    log_evidence = _log_cdf(means / deviations) - (misfit + jnp.log(spread)) / 2
    return Floor(jax.nn.softmax(log_evidence), means, deviations)
