"""Arrays padded to a few sizes, so that problems of similar size share one compiled program."""

from typing import Any

import numpy as np


def bucket(size: int, least: int) -> int:
    """`size` rounded up: to a power of two while that is cheap, and then by at most an eighth."""
    step = 2 ** max((size - 1).bit_length() - (0 if size <= 4 * least else 4), 0)
    return max(least, -(-size // step) * step)


def pad_to(array: Any, size: int, axis: int = 0, fill: float = 0) -> np.ndarray:
    widths = [(0, 0)] * array.ndim
    widths[axis] = (0, size - array.shape[axis])
    return np.pad(array, widths, constant_values=fill)
