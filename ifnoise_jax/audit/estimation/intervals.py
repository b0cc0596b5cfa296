"""Intervals beside estimates that come from elsewhere."""

from collections.abc import Sequence


def covering(estimate: float, ends: Sequence[float]) -> list[float]:
    """The interval, widened to hold the estimate."""
    return [float(min(ends[0], estimate)), float(max(ends[1], estimate))]
