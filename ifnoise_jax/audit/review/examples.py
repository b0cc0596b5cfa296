"""A row as the page shows it."""

import functools
from typing import Any

import numpy as np

from ..data.neighbours import narrowed
from ..store.state import State
from .conclusions import Conclusion

_CELLS = 30
_CHARACTERS = 20_000
_NEIGHBOUR_CHARACTERS = 240
_NEIGHBOURS = 2
_VALUES_TO_SEARCH = 4_000_000


class ShownRows:
    def __init__(self, state: State) -> None:
        self.state = state

    @functools.cached_property
    def _values(self) -> np.ndarray:
        return narrowed(self.state.data.features.dense)

    def _nearest(self, row: int, label: int, suggested: np.ndarray) -> list[dict[str, Any]]:
        """Rows whose label and verdict agree on that class."""
        sure = (self.state.given == label) & (suggested == label) & self.state.readable
        sure[row] = False
        rows = np.flatnonzero(sure)
        rows = rows[:: 1 + len(rows) * self._values.shape[1] // _VALUES_TO_SEARCH]
        nearest = rows[np.argsort(np.square(self._values[rows] - self._values[row]).sum(1))[:_NEIGHBOURS]]
        return [
            {"row": int(each), "cells": self.state.previews.cells_of(each, 4, _NEIGHBOUR_CHARACTERS)}
            for each in nearest
        ]

    def on_page(self, label: int) -> Any:
        return self.state.task.to_page(label) if label >= 0 else int(label)

    def about(self, row: int, cells: int, characters: int) -> dict[str, Any]:
        state = self.state
        return {
            "row": row,
            "id": state.keys[row],
            "given": self.on_page(state.given[row]),
            "cells": state.previews.cells_of(row, cells, characters),
            "words": state.task.page_words(row),
        }

    def example(self, row: int, conclusion: Conclusion, is_blind: bool) -> dict[str, Any]:
        """A row that is asked blind comes without our suggestion or an earlier answer, which would sway."""
        state = self.state
        suggested = conclusion.audit.issues.suggested_label
        beliefs = state.beliefs if conclusion.audit.reviewed[row] else conclusion.beliefs
        posterior = beliefs.posterior[state.task.units_of(np.array([row]))]
        votes = state.task.votes_on(state.data.votes, row)
        likely, rivals = state.task.page_choices(
            posterior, int(state.given[row]), [label for _, label in votes]
        )
        named_votes = [(state.annotators[annotator], self.on_page(label)) for annotator, label in votes]
        return self.about(row, _CELLS, _CHARACTERS) | {
            "votes": named_votes if len(state.annotators) > 1 else [],
            "suggested": None if is_blind else self.on_page(suggested[row]),
            "likely": likely,
            "rivals": [
                {"label": label, "examples": self._nearest(row, label, suggested)}
                for label in rivals
                if self._values.shape[1]
            ],
        }
