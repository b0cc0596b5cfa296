"""What a run asks of a family of label models."""

import abc
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ....rows.labels import Votes
from ...auto.outcome import Tuning
from ...data.labelled import Labelled
from ...estimation.survey import Survey
from ...inference.beliefs import Beliefs
from ...report.audit import Audit
from ...store.state import State
from ...tasks.interface import Task
from ..answers import Answers
from ..corrections import Corrected


class Engine(abc.ABC):
    @abc.abstractmethod
    def with_opinions(
        self, task: Task, beliefs: Beliefs, votes: Votes, opinions: Mapping[str, np.ndarray], seed: int
    ) -> tuple[Beliefs, dict[str, dict[str, Any]]]:
        """With other models' predictions [U, K], and how each of them fared."""

    @abc.abstractmethod
    def weighed(self, task: Task, beliefs: Beliefs, votes: Votes) -> Beliefs:
        """With the evidence for changes."""

    @abc.abstractmethod
    def annotator_findings(
        self, task: Task, beliefs: Beliefs, votes: Votes, names: Sequence[str]
    ) -> Iterator[str]: ...

    @abc.abstractmethod
    def of_batch(
        self,
        task: Task,
        probs: np.ndarray,
        votes: Votes,
        is_kept: np.ndarray,
        old: State,
        old_posterior: np.ndarray,
    ) -> Beliefs:
        """New rows, by an `old` run's model and label model.

        The units that are `is_kept` keep their labels.
        """

    @abc.abstractmethod
    def taught(self, answers: Answers) -> tuple[Beliefs, Survey]:
        """Once the reviews have been added, and what they measure."""

    @abc.abstractmethod
    def targets(self, state: State, beliefs: Beliefs) -> np.ndarray:
        """[U, K], for a network to learn."""

    @abc.abstractmethod
    def held_out_logits(
        self, seed: int, task: Task, data: Labelled, posterior: np.ndarray, known: np.ndarray, tuned: Tuning
    ) -> np.ndarray:
        """[U, K], of `auto` once it is refitted; at least for the `known` examples."""

    @abc.abstractmethod
    def corrected(self, answers: Answers, beliefs: Beliefs, audit: Audit, changes: str) -> Corrected: ...
