"""All that the tables and the report are made from."""

from typing import Any, NamedTuple

import numpy as np

from ..estimation.survey import Survey
from ..inference.label_issues import LabelIssues
from ..store.state import State
from ..tasks.records import Judged


class Audit(NamedTuple):
    state: State
    posterior: np.ndarray
    issues: LabelIssues
    reviewed: np.ndarray  # [N]
    survey: Survey
    metrics: dict[str, Any]

    def names(self, indices: Any) -> list[str]:
        """Of a label for each row."""
        return self.state.task.label_names(range(len(indices)), indices)

    @property
    def judged(self) -> Judged:
        state = self.state
        votes = state.data.votes
        votes = votes.where(state.readable[state.task.row_of_unit[votes.row]])
        return Judged(
            state.previews.ids,
            votes,
            state.given_units,
            self.posterior,
            self.issues,
            self.reviewed,
            self.survey,
            state.beliefs,
        )
