"""One sample, fixed once: sequential Poisson sampling with permanent random numbers (Ohlsson, 1998).

Each row of a stratum gets a number u, uniform on 0 to 1, and a size w. The rows are put in order of u / w.
Any first part of that order is a sample whose inclusion probabilities are in proportion to w.
"""

from typing import NamedTuple

import numpy as np

_GOLDEN = (5**0.5 - 1) / 2
_LARGEST_SIZE = 255
_STRETCHES = 20


class Order(NamedTuple):
    """A stratum's rows, in the order in which they are sampled."""

    key: str
    rows: np.ndarray
    sizes: np.ndarray
    purpose: str = ""  # what the sizes were chosen to measure, if not the labels
    name: str = ""  # of its batch


class Frame(NamedTuple):
    """One sample of some of the rows. [N] each."""

    is_sampled: np.ndarray
    weights: np.ndarray  # the rows that each would stand for; 0 where it could not be drawn
    drawn: int  # how many, by lot


def inclusion_probabilities(weights: np.ndarray, count: int) -> np.ndarray:
    """Probability proportional to size: in proportion to `weights` but at most 1, and `count` in all."""
    certain = np.zeros(len(weights), bool)
    while not certain.all():
        chances = np.where(certain, 1, weights * (count - certain.sum()) / weights[~certain].sum())
        if chances.max() <= 1:
            return chances
        certain = chances >= 1
    return np.ones(len(weights))


def sizes_for_doubt(count: int) -> np.ndarray:
    """Neyman allocation along a ranking.

    Unreviewed probabilities can be far too small, so only ranks count.
    """
    return np.sqrt(0.1 + 0.9 * np.linspace(0, 1, count) ** 4)


def draw_order(generator: np.random.Generator, ranked: np.ndarray, sizes: np.ndarray) -> Order:
    """The numbers step by the golden ratio, which spreads every first part evenly along the ranking.

    They are dealt by lot within stretches of it, or one random start would decide the whole sample.
    """
    stretch = np.arange(len(ranked)) * _STRETCHES // len(ranked)
    steps = np.lexsort((generator.random(len(ranked)), stretch))
    numbers = (generator.random() + _GOLDEN * steps) % 1
    sizes = np.ceil(_LARGEST_SIZE * sizes / sizes.max()).clip(1, _LARGEST_SIZE).astype(np.uint8)
    places = np.argsort(numbers / sizes)
    return Order("", ranked[places], sizes[places])


def sampled_places(was_put: np.ndarray, was_answered: np.ndarray) -> np.ndarray:
    """Along an order: the rows that were put to someone for its sake, and the picked ones that these passed.

    A picked row is never asked again for the sample. To leave it out would be to leave out likely errors.
    """
    unpicked = np.flatnonzero(was_put | ~was_answered)
    following = np.searchsorted(unpicked, np.arange(len(was_put))).clip(max=len(unpicked) - 1)
    is_passed = was_put[unpicked[following]] if len(unpicked) else was_answered
    return is_passed | np.logical_and.accumulate(was_put | was_answered)


def frame_of(order: Order, is_sampled: np.ndarray, num_rows: int) -> Frame:
    """`is_sampled` runs along the order. Sheets that are still out leave holes, which thin all rows alike."""
    frame = Frame(np.zeros(num_rows, bool), np.zeros(num_rows), int(is_sampled.sum()))
    if frame.drawn:
        reach = int(np.flatnonzero(is_sampled)[-1]) + 1
        chances = inclusion_probabilities(order.sizes.astype(float), reach) * frame.drawn / reach
        frame.is_sampled[order.rows] = is_sampled
        frame.weights[order.rows] = 1 / chances
    return frame
