"""What learning from a user's data gives."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..inference.beliefs import Beliefs

if TYPE_CHECKING:  # reading a run needs no network
    from ...models.stored import Model
    from ...training.api import Result


class Tuning(NamedTuple):
    """What lets a fit after a review skip the search."""

    rows: np.ndarray
    fold: np.ndarray  # of every row
    settings: dict[str, Any] = {}  # by learner: its variant and its setting


class Learnt(NamedTuple):
    model: "Model"
    beliefs: Beliefs
    choice: str  # for a person
    metrics: dict[str, Any]
    tuning: Tuning
    network: "Result | None" = None  # a named method's
    notes: tuple[str, ...] = ()
