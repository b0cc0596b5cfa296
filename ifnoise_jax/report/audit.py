"""All that the tables and the pages are made from."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..labels import BLANK, Votes
from ..noise.neighbours import Oddities
from ..noise.verdicts import Beliefs, LabelIssues
from .examples import Examples


class Audit(NamedTuple):
    title: str
    class_names: Sequence[str]
    annotators: Sequence[str]
    examples: Examples
    votes: Votes
    beliefs: Beliefs
    issues: LabelIssues
    oddities: Oddities
    reviewed: np.ndarray  # [N]
    metrics: dict[str, Any]

    def names(self, indices: Any) -> list[str]:
        return ["" if index == BLANK else self.class_names[index] for index in indices]
