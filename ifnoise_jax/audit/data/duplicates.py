"""The rest of an audit, from distances alone: copies, near-copies and outliers."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .contents import row_digests
from .neighbours import NEIGHBOURS, narrowed, nearest

_CHANCE_PAIRS, _NEVER_NEAR = 0.05, 0.4  # pairs expected in data with no copies; a share of the usual distance
_DEPENDENCE = 1.4  # columns repeat each other, so agreeing in all is less of a surprise than it adds up to
_FENCE, _LEAST_FENCE = 3.0, 0.15  # of the log distance: in interquartile ranges, and at least


class Oddities(NamedTuple):
    duplicate_group: np.ndarray  # [N], from 1 with the groups whose labels conflict first; 0 for none
    is_exact: np.ndarray  # [N]: another row of its group is the same, and not merely near
    num_conflicting: int
    test_twin: np.ndarray  # [N]: the number of a test row that repeats this one, or 0
    num_repeated_tests: int
    outlier: np.ndarray  # [N]


def _beyond_chance(
    values: np.ndarray, distinct: np.ndarray, first: np.ndarray, second: np.ndarray
) -> np.ndarray:
    """Whether each pair agrees, column by column, more closely than two of this many different rows would."""
    surprise = np.zeros(len(first))
    wanted = _DEPENDENCE * np.log(len(values) ** 2 / 2)
    for column in values.T:
        if not (surprise < wanted).any():
            break
        ordered = np.sort(column[distinct])
        own = column[first]
        gap = np.abs(column[first] - column[second])
        as_near = np.searchsorted(ordered, own + gap, "right") - np.searchsorted(ordered, own - gap)
        surprise += np.log(len(ordered) / np.maximum(as_near, 1))
    return surprise >= wanted


def _near_pairs(found: np.ndarray, distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Those that lie closer than chance would put any, given the data's own dimension."""
    reach = np.maximum(distances[:, -1:], 1e-12)
    middle = np.maximum(distances[:, NEIGHBOURS // 2 - 1], 1e-12)
    dimension = np.log(2) / max(np.median(np.log(reach[:, 0] / middle)), 1e-3)
    ratio = min((_CHANCE_PAIRS / distances.size) ** (1 / dimension), _NEVER_NEAR)
    row, place = np.nonzero(distances <= ratio * np.minimum(reach, np.median(reach)))
    return row, found[row, place]


def _twins(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each row: the number of its set of copies and near-copies, of its equals, and its distance."""
    _, distinct, equal = np.unique(row_digests(values), return_index=True, return_inverse=True)
    first = np.flatnonzero(distinct[equal] != np.arange(len(values)))
    second = distinct[equal[first]]
    distance = np.ones(len(values))
    if len(distinct) > 2 * NEIGHBOURS:
        found, distances = nearest(values[distinct])
        one, other = _near_pairs(found, distances)
        first = np.r_[first, distinct[one]]
        second = np.r_[second, distinct[other]]
        distance = distances[:, NEIGHBOURS // 2 :].mean(1)[equal]
    is_pair = _beyond_chance(values, distinct, first, second)
    links = sparse.coo_array((np.ones(is_pair.sum()), (first[is_pair], second[is_pair])), (len(values),) * 2)
    return connected_components(links, directed=False)[1], equal, distance


def _numbered_groups(twin: np.ndarray, given: np.ndarray) -> tuple[np.ndarray, int]:
    sizes = np.bincount(twin)
    labels = np.bincount(np.unique(np.c_[twin, given][given >= 0], axis=0)[:, 0], minlength=len(sizes))
    number = np.zeros(len(sizes), int)
    number[np.lexsort((-sizes, labels < 2))] = np.arange(1, len(sizes) + 1)
    return np.where(sizes > 1, number, 0)[twin], int(np.sum(labels > 1))


def _test_twins(values: np.ndarray, test_values: np.ndarray, numbers: np.ndarray) -> tuple[np.ndarray, int]:
    ours, theirs = np.split(_twins(np.concatenate([values, test_values]))[0], [len(values)])
    test_of = np.zeros(len(values) + len(test_values), int)
    test_of[theirs[::-1]] = numbers[::-1]
    return test_of[ours], int(np.isin(theirs, ours).sum())


def find_oddities(
    values: np.ndarray, usable: np.ndarray, given: np.ndarray, test: tuple[np.ndarray, np.ndarray] | None
) -> Oddities:
    """`test` holds the test rows and their numbers. Only the `usable` rows have values."""
    groups, test_twin = np.zeros((2, len(values)), int)
    is_exact, outlier = np.zeros((2, len(values)), bool)
    if values[0].size == 0:
        return Oddities(groups, is_exact, 0, test_twin, 0, outlier)
    values = narrowed(values if usable.all() else values[usable])
    repeated = 0
    twin, equal, distance = _twins(values)
    low, high = np.quantile(logs := np.log(np.maximum(distance, 1e-12)), [0.25, 0.75])
    outlier[usable] = logs > high + max(_FENCE * (high - low), _LEAST_FENCE)
    groups[usable], conflicting = _numbered_groups(twin, given[usable])
    is_exact[usable] = (np.bincount(equal)[equal] > 1) & (groups[usable] > 0)
    if test is not None:
        test_twin[usable], repeated = _test_twins(values, narrowed(test[0]), test[1])
    return Oddities(groups, is_exact, conflicting, test_twin, repeated, outlier)
