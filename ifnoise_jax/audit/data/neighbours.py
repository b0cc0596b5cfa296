"""Each row's nearest neighbours, in time that grows in step with the rows."""

from collections.abc import Iterator

import numpy as np

NEIGHBOURS = 10
_CELL = 2000
_SEARCHES = 6
_WIDEST = 512


def narrowed(values: np.ndarray) -> np.ndarray:
    """Rows as float32, randomly projected if they are wide, which keeps their distances."""
    values = values.reshape(len(values), -1).astype(np.float32, copy=False)
    if values.shape[1] <= 2 * _WIDEST:
        return values
    return values @ np.random.default_rng(0).standard_normal((values.shape[1], _WIDEST), np.float32)


def _cells(values: np.ndarray, rows: np.ndarray, generator: np.random.Generator) -> Iterator[np.ndarray]:
    """Halves along the line between two rows drawn by lot."""
    if len(rows) <= _CELL:
        yield rows
        return
    first, second = values[generator.choice(rows, 2, replace=False)]
    for half in np.array_split(rows[np.argsort(values[rows] @ (first - second), kind="stable")], 2):
        yield from _cells(values, half, generator)


def _in_cell(values: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    cell = values - values.mean(0)
    gaps = np.square(cell).sum(1) / 2 - cell @ cell.T
    np.fill_diagonal(gaps, np.inf)
    best = gaps.argmin(1)[:, None] if count == 1 else np.argpartition(gaps, count - 1, axis=1)[:, :count]
    exact = np.linalg.norm(cell[best] - cell[:, None], axis=2)
    return np.take_along_axis(best, exact.argsort(1), 1), np.sort(exact)


def nearest(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The neighbours and their distances, nearest first. [N, D] -> [N, 10] each.

    A cut may part two near rows, so the nearest is sought again in other cells.
    """
    found = np.zeros((len(values), NEIGHBOURS), int)
    distances = np.full((len(values), NEIGHBOURS), np.inf)
    generator = np.random.default_rng(0)
    for search in range(_SEARCHES if len(values) > _CELL else 1):
        for rows in _cells(values, np.arange(len(values)), generator):
            best, exact = _in_cell(values[rows], 1 if search else NEIGHBOURS)
            is_nearer = exact[:, 0] < distances[rows, 0]
            place = rows[is_nearer], slice(best.shape[1])
            found[place] = rows[best[is_nearer]]
            distances[place] = exact[is_nearer]
    return found, distances
