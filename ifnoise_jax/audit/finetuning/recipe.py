"""Fine-tuning from end to end: a fit without each fold, the choice of blend, and a fit on all rows.

Each fit learns the posterior of its rows, and then its reviewed rows alone.
"""

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from safetensors.numpy import load_file, save_file
from scipy.special import softmax

from ...rows.arrays import PyTree
from ...support.progress import ProgressBar
from ..store.state import State
from .backbone import Backbone
from .budget import REVIEW_EPOCHS, epochs_for, folds_for
from .choosing import REVIEW_SHARES, HeldOut, Mixing, chosen_mixing
from .fitting import Lesson, fitted
from .sequences import Sequences

_DOUBT_STRATA = 5


class Teaching(NamedTuple):
    """What is believed with the reviews of some rows left out. [U, K] each."""

    posterior: np.ndarray
    held_out: Callable[[], np.ndarray]  # `auto`'s logits, refitted on that posterior, for the reviewed units


class Tuned(NamedTuple):
    params: PyTree
    mixing: Mixing
    held_out: np.ndarray  # [U, K]: the blend's probabilities, out of fold


def _between(before: PyTree, after: PyTree, share: float) -> PyTree:
    return jax.tree.map(lambda old, new: old + np.float32(share) * (new - old), before, after)


def _review_weights(doubts: np.ndarray, is_reviewed: np.ndarray) -> np.ndarray:
    """[N], with a mean of 1 over the reviewed rows.

    They lean to doubtful ones, so they are post-stratified.
    """
    stratum = np.argsort(np.argsort(doubts, kind="stable")) * _DOUBT_STRATA // len(doubts)
    weights = is_reviewed / (np.bincount(stratum, is_reviewed)[stratum] + 1)
    return weights * is_reviewed.sum() / (weights.sum() or 1)


class FineTuning:
    """`teach` takes the rows [N] whose reviews it must leave out. `scratch` keeps what a kill would lose."""

    def __init__(
        self,
        seed: int,
        state: State,
        backbone: Backbone,
        true_label: np.ndarray,
        teach: Callable[[np.ndarray], Teaching],
        scratch: Path,
    ) -> None:
        task = state.task
        self.seed = seed
        self.state = state
        self.backbone = backbone
        self.teach = teach
        self.scratch = scratch
        self.sequences: Sequences = backbone.read(task, state.previews)
        self.is_reviewed = (true_label >= 0) & state.readable
        self.truth = task.targets_of(true_label)
        self.review_weights = _review_weights(state.row_doubts, self.is_reviewed)
        self.is_taught = state.readable & ((state.given >= 0) | self.is_reviewed)
        tokens = int(self.sequences.lengths[self.is_taught].sum())
        self.epochs = epochs_for(tokens)
        self.num_folds = folds_for(tokens)
        self.fold = np.full(task.num_rows, -1)
        self.fold[task.row_of_example[state.readable[task.row_of_example]]] = (
            state.tuning.fold % self.num_folds
        )

    def _lessons(self, fold: int, posterior: np.ndarray) -> list[Lesson]:
        generator = np.random.default_rng([self.seed, fold])
        task = self.state.task
        reviewed = self.truth * self.review_weights[task.row_of_unit, None]
        parts = ((self.is_taught, self.epochs, posterior), (self.is_reviewed, REVIEW_EPOCHS, reviewed))
        return [
            Lesson.of(generator, self.sequences, rows, epochs, targets.reshape(-1, self.backbone.outputs))
            for is_in, epochs, targets in parts
            if len(rows := np.flatnonzero(is_in & (self.fold != fold)))
        ]

    def _steps(self, fold: int) -> int:
        return sum(lesson.steps for lesson in self._lessons(fold, self.truth))

    def _fit(self, fold: int, posterior: np.ndarray, progress: ProgressBar) -> tuple[PyTree, PyTree]:
        """The parameters before the reviewed rows, and after."""
        stages = [self.backbone.first_params()]
        for number, lesson in enumerate(self._lessons(fold, posterior)):
            folder = self.scratch / f"fit{fold}-{number}"
            stages.append(fitted(self.backbone, stages[-1], self.sequences, lesson, folder, progress.advance))
        return stages[:2][-1], stages[-1]

    def _held_out(self, fold: int, progress: ProgressBar) -> dict[str, np.ndarray]:
        """Logits [U, K] that are zero outside the fold.

        Those of the later stage are of reviewed rows alone.
        """
        path = self.scratch / f"fold{fold}.safetensors"
        if path.exists():
            return load_file(path)
        is_out = self.fold == fold
        teaching = self.teach(is_out)
        before, after = self._fit(fold, teaching.posterior, progress)
        networks = np.zeros((len(REVIEW_SHARES), *self.truth.shape), np.float32)
        for place, share in enumerate(REVIEW_SHARES):
            if len(rows := np.flatnonzero(is_out & (self.is_reviewed | (share == 0)))):
                logits = self.backbone.logits(_between(before, after, share), self.sequences, rows)
                networks[place] = logits.reshape(self.truth.shape)
        is_scored = (is_out & self.is_reviewed)[self.state.task.row_of_unit, None]
        found = {
            "networks": networks,
            "auto": is_scored * (teaching.held_out() if is_scored.any() else networks[0]),
        }
        save_file(found, path.with_suffix(".partial"))
        path.with_suffix(".partial").replace(path)
        return found

    def _mixing(self, networks: np.ndarray, refitted: np.ndarray, auto: np.ndarray) -> Mixing | None:
        beliefs = self.state.beliefs
        task = self.state.task
        row = task.row_of_unit
        units = np.flatnonzero(self.is_taught[row])
        weights = np.full(len(units), 1 / self.is_taught.sum())
        by_labels = HeldOut(
            networks[:1, units], auto[units], task.label_likelihood(beliefs, self.state.given)[units], weights
        )
        units = np.flatnonzero(self.is_reviewed[row])
        by_reviews = HeldOut(
            networks[:, units], refitted[units], self.truth[units], self.review_weights[row[units]]
        )
        return chosen_mixing(by_labels, by_reviews if len(units) else None, task.log_likelihoods)

    def run(self) -> Tuned | None:
        """None if the network does not help."""
        folds = range(self.num_folds)
        done = sum(self._steps(fold) for fold in folds if (self.scratch / f"fold{fold}.safetensors").exists())
        total = sum(map(self._steps, range(self.num_folds + 1)))
        with contextlib.closing(ProgressBar("Fine-tuning", total, done, seconds=30)) as progress:
            networks = np.zeros((len(REVIEW_SHARES), *self.truth.shape), np.float32)
            refitted = np.zeros(self.truth.shape, np.float32)
            for fold in folds:
                found = self._held_out(fold, progress)
                networks += found["networks"]
                refitted += found["auto"]
            auto = np.log(self.state.beliefs.probs + 1e-12)
            if (mixing := self._mixing(networks, refitted, auto)) is None:
                return None
            before, after = self._fit(
                self.num_folds, self.teach(self.fold == self.num_folds).posterior, progress
            )
        held_out = softmax(mixing.network * networks[0] + mixing.auto * auto, axis=1)
        return Tuned(_between(before, after, mixing.review_share), mixing, held_out.astype(np.float32))
