"""Labels that are classes: of a row, of a tag or of a word."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ....label_models.dependence import copying_groups
from ....rows.labels import Votes
from ...auto.opinions import with_opinions
from ...auto.outcome import Tuning
from ...auto.recipe import refitted_blend
from ...data.labelled import Labelled
from ...estimation.survey import Survey
from ...inference.batches import batch_beliefs
from ...inference.beliefs import Beliefs, no_beliefs
from ...inference.support import with_support
from ...report.audit import Audit
from ...report.findings import copying_findings
from ...store.state import State
from ...tasks.interface import Task
from ..answers import Answers
from ..corrections import Corrected, corrected_classes
from ..teaching import taught
from .interface import Engine


class CategoricalEngine(Engine):
    def with_opinions(
        self, task: Task, beliefs: Beliefs, votes: Votes, opinions: Mapping[str, np.ndarray], seed: int
    ) -> tuple[Beliefs, dict[str, dict[str, Any]]]:
        return with_opinions(task, beliefs, votes, opinions, seed)

    def weighed(self, task: Task, beliefs: Beliefs, votes: Votes) -> Beliefs:
        return with_support(task, beliefs, votes)

    def annotator_findings(
        self, task: Task, beliefs: Beliefs, votes: Votes, names: Sequence[str]
    ) -> Iterator[str]:
        return copying_findings(copying_groups(votes), names)

    def of_batch(
        self,
        task: Task,
        probs: np.ndarray,
        votes: Votes,
        is_kept: np.ndarray,
        old: State,
        old_posterior: np.ndarray,
    ) -> Beliefs:
        """A unit or a class that the run lacks keeps its label too."""
        num_known = old.task.num_classes
        unjudged = no_beliefs(votes, task.num_classes)
        is_known = task.is_known_to(old.task)
        trusted = (votes.commonest() >= num_known) | ~is_known | is_kept
        votes = votes.where(votes.label < num_known).take(np.flatnonzero(is_known))
        old_votes = old.data.votes.where(old.readable[old.task.row_of_unit][old.data.votes.row])
        found = batch_beliefs(
            old.task, probs[is_known, :num_known], votes, old_votes, old_posterior, trusted[is_known]
        )
        posterior = np.zeros_like(probs)
        posterior[is_known, :num_known] = found.posterior
        posterior = np.where(trusted[:, None], unjudged.posterior, posterior)
        return unjudged._replace(
            posterior=posterior.astype(np.float32), probs=probs.astype(np.float32), trusted=trusted
        )

    def taught(self, answers: Answers) -> tuple[Beliefs, Survey]:
        return taught(answers)

    def targets(self, state: State, beliefs: Beliefs) -> np.ndarray:
        return beliefs.of_both_explanations(state.given_units)

    def held_out_logits(
        self, seed: int, task: Task, data: Labelled, posterior: np.ndarray, known: np.ndarray, tuned: Tuning
    ) -> np.ndarray:
        blend, rows = refitted_blend(seed, task, data, posterior, known, tuned)
        logits = np.zeros_like(posterior)
        logits[data.units_of(rows)] = np.log(blend.held_out_probs() + 1e-12)
        return logits

    def corrected(self, answers: Answers, beliefs: Beliefs, audit: Audit, changes: str) -> Corrected:
        return corrected_classes(answers, beliefs, audit, changes)
