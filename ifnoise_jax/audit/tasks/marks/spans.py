"""Typed spans of units. A tag is a span of one."""

from typing import Any, NamedTuple

import numpy as np


class Spans(NamedTuple):
    """[M] each. Units are numbered through all rows, and a span covers those from `start` up to `end`."""

    start: np.ndarray
    end: np.ndarray
    type: np.ndarray

    def take(self, kept: Any) -> "Spans":
        return Spans(self.start[kept], self.end[kept], self.type[kept])

    def joined(self, others: "Spans") -> "Spans":
        return Spans._make(np.hstack([self, others]))

    def only_where(self, is_there: np.ndarray | bool) -> "Spans":
        """The others get the type -1, which stands for no span."""
        return self._replace(type=np.where(is_there, self.type, -1))

    def places_in(self, others: "Spans") -> np.ndarray:
        """Each one's place among `others`, or -1."""
        both = np.array(others.joined(self), np.int64)
        keys = np.ravel_multi_index(tuple(both), both.max(1, initial=0) + 1)
        _, numbers = np.unique(keys, return_inverse=True)
        theirs, ours = np.split(numbers, [len(others.start)])
        place = np.full(len(numbers), -1)
        place[theirs] = np.arange(len(theirs))
        return place[ours]


class Findings(NamedTuple):
    """[F] each. Where a finding lacks one of its two spans, that one's type is -1."""

    row: np.ndarray
    kind: np.ndarray
    given: Spans
    suggested: Spans
    error_probability: np.ndarray


def argmax_by_group(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    order = np.argsort(-values, kind="stable")
    return order[np.unique(groups[order], return_index=True)[1]]
