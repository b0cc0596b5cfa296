"""A named method, such as `tv-if`, trained once without each fold and once on all rows."""

from pathlib import Path

import jax
import numpy as np

from ...models.terms import Term
from ...rows.arrays import as_key
from ...rows.labels import BLANK, Votes
from ...training.api import Result, train_chosen
from ...training.checkpoints.saving import Checkpoints
from ...training.loop import Watching
from ...training.setup import Choice
from ...training.targets import Targets
from .interface import ALL_ROWS, Fit, Learner, TrainingSet, held_out_loss


class MethodLearner(Learner):
    """It brings its own noise model, so it learns from the votes and is only scored by the likelihood.

    A fit's state is the `Result` on all rows.
    """

    def __init__(
        self, training: TrainingSet, votes: Votes, truth: np.ndarray, choice: Choice, checkpoints: Path | None
    ) -> None:
        self.truth = truth  # of the verified rows; -1 for the others
        self.name = f"{choice.method} with {choice.model}"
        self.training = training
        self.votes = votes
        self.choice = choice
        self.checkpoints = checkpoints

    def train_without(self, fold: int) -> Result:
        training = self.training
        votes = self.votes.where(training.fold[self.votes.row] != fold)
        key = jax.random.fold_in(as_key(training.seed), fold)
        checkpoints = self.checkpoints and self.checkpoints / f"fit{fold}"

        def trained(targets: Targets) -> Result:
            inputs = training.features.dense
            return train_chosen(key, inputs, targets, self.choice, checkpoints, Watching(progress=True))

        pooled = Targets.of_votes(votes, training.num_classes)
        if checkpoints and Checkpoints(checkpoints, {}).is_from_before_side_evidence():
            return trained(pooled)
        has_annotators = len(np.unique(votes.annotator)) > 1
        targets = Targets.of_annotators(votes, training.num_classes) if has_annotators else pooled
        return trained(targets.with_truth(np.where(training.fold == fold, BLANK, self.truth)))

    def fit(self, likelihood: np.ndarray, start: Fit | None = None) -> Fit:
        logits = np.zeros(likelihood.shape, np.float32)
        for fold in np.unique(self.training.fold):
            held_out = self.training.fold == fold
            logits[held_out] = self.train_without(int(fold)).model.logits(
                self.training.features.dense[held_out]
            )
        return Fit(logits, held_out_loss(logits, likelihood), self.train_without(ALL_ROWS))

    def term(self, fit: Fit, without: int = ALL_ROWS) -> Term:
        classes = self.training.num_classes
        return Term("outside", {"predict": fit.state.model.logits}, np.eye(classes), np.zeros(classes))
