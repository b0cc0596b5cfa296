"""The area under the margin (Pleiss et al., 2020), gathered from the training steps' own logits."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from ..core import label_margin
from ..core.devices import all_rows
from ..rows.labels import Labels


def no_margins(num_rows: int) -> Array:
    """[N, 2]: each row's sum of margins, and its visits."""
    return jnp.zeros((num_rows, 2))


def with_batch(totals: Array, logits: Array, labels: Labels, rows: Array) -> Array:
    margins = (labels.shares * labels.map(label_margin, logits)).sum(1)
    rows, sums = all_rows((rows, jnp.stack([margins, labels.weight], 1)))
    return totals.at[rows].add(sums)


def mean_margins(totals: np.ndarray) -> np.ndarray:
    """NaN for a row whose label was never trained on."""
    return totals[:, 0] / np.where(totals[:, 1] > 0, totals[:, 1], np.nan)
