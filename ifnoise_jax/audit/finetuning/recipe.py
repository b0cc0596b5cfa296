"""Fine-tuning from end to end: a fit without each fold, the choice of blend, and a fit on all rows.

Each fit learns a teacher: the posterior, pooled with a network that has learnt the reviewed rows alone. That
network has never seen a wrong label, so it can mend errors that the labels and `auto` share. Where it does,
each fit ends with a stage on the reviewed rows, and the weights before and after it are interpolated.
"""

import contextlib
import functools
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
import optax
from safetensors.numpy import load_file
from scipy.special import softmax

from ...models.model_files import nested
from ...rows.arrays import PyTree
from ...support.progress import ProgressBar
from ..store.network import as_safetensors
from ..store.state import State
from .backbone import Backbone
from .budget import epochs_for, folds_for, review_epochs_for
from .choosing import UNPOOLED, HeldOut, Pooling, chosen_blend, chosen_last_stage, chosen_teacher
from .fitting import Lesson, fitted
from .sequences import Sequences

_DOUBT_STRATA = 5
_LEAST_PROBABILITY = 1e-6
_REVIEWS = "reviews"
_TEACHER = "teacher"
_LAST = "last"


class Teaching(NamedTuple):
    """What is believed with the reviews of some rows left out. [U, K] each."""

    posterior: np.ndarray
    held_out: Callable[[], np.ndarray]  # `auto`'s logits, refitted on that posterior, for the reviewed units

    @property
    def logits(self) -> np.ndarray:
        return np.log(self.posterior + _LEAST_PROBABILITY)


class Tuned(NamedTuple):
    params: PyTree
    teacher: Pooling
    last_stage: float  # the share of its change to the weights that is kept
    blend: Pooling
    held_out: np.ndarray  # [U, K]: the blend's probabilities, out of fold


def _review_weights(doubts: np.ndarray, is_reviewed: np.ndarray) -> np.ndarray:
    """[N], with a mean of 1 over the reviewed rows.

    They lean to doubtful ones, so they are post-stratified.
    """
    stratum = np.argsort(np.argsort(doubts, kind="stable")) * _DOUBT_STRATA // len(doubts)
    weights = is_reviewed / (np.bincount(stratum, is_reviewed)[stratum] + 1)
    return weights * is_reviewed.sum() / (weights.sum() or 1)


def _kept(path: Path, compute: Callable[[], PyTree]) -> PyTree:
    """Computed once, even across a kill."""
    if not path.exists():
        path.with_suffix(".partial").write_bytes(as_safetensors(compute()))
        path.with_suffix(".partial").replace(path)
    return nested(load_file(path))


class FineTuning:
    """`teach` takes the rows [N] whose reviews it must leave out. `scratch` keeps what a kill would lose.

    The fold numbered `num_folds` is empty, so the fit without it has all rows.
    """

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
        self.teaching = functools.cache(lambda fold: teach(self.fold == fold))
        self.scratch = scratch
        self.sequences: Sequences = backbone.read(task, state.previews)
        self.is_reviewed = (true_label >= 0) & state.readable
        self.truth = task.targets_of(true_label)
        self.review_weights = _review_weights(state.row_doubts, self.is_reviewed)
        self.review_targets = self.truth * self.review_weights[task.row_of_unit, None]
        self.is_taught = state.readable & ((state.given >= 0) | self.is_reviewed)
        tokens = int(self.sequences.lengths[self.is_taught].sum())
        self.epochs = epochs_for(tokens)
        self.num_folds = folds_for(tokens)
        self.fold = np.full(task.num_rows, -1)
        self.fold[task.row_of_example[state.readable[task.row_of_example]]] = (
            state.tuning.fold % self.num_folds
        )

    def _path(self, kind: str, fold: int) -> Path:
        return self.scratch / f"{kind}{fold}.safetensors"

    def _review_epochs(self, rows: int) -> float:
        """As many steps in every fold, so that one pooling suits the logits of all."""
        tokens = self.sequences.lengths[self.is_reviewed].sum()
        return review_epochs_for(tokens) * min(self.is_reviewed.sum() / rows, 2) if rows else 0

    def _lesson(self, kind: str, fold: int, targets: np.ndarray) -> Lesson:
        if kind == _TEACHER:
            rows = np.flatnonzero(self.is_taught & (self.fold != fold))
            epochs = self.epochs
        else:
            rows = np.flatnonzero(self.is_reviewed & (self.fold != fold))
            epochs = self._review_epochs(len(rows))
        generator = np.random.default_rng([self.seed, fold])
        return Lesson.of(generator, self.sequences, rows, epochs, targets.reshape(-1, self.backbone.outputs))

    def _fitted(self, kind: str, fold: int, targets: np.ndarray, start: PyTree = None) -> PyTree:
        lesson = self._lesson(kind, fold, targets)
        params = start or self.backbone.first_params(lesson.class_counts)
        if not lesson.lines:
            return params
        folder = self.scratch / f"{kind}{fold}"
        return fitted(self.backbone, params, self.sequences, lesson, folder, self.progress.advance)

    def _logits(self, params: PyTree, is_wanted: np.ndarray) -> np.ndarray:
        """[U, K], which are zero outside the rows that are wanted."""
        rows = np.flatnonzero(is_wanted)
        return self.backbone.logits(params, self.sequences, rows, may_round=True).reshape(self.truth.shape)

    def _of_reviews(self, fold: int) -> PyTree:
        return _kept(self._path(_REVIEWS, fold), lambda: self._fitted(_REVIEWS, fold, self.review_targets))

    def _by_reviews(self, network: np.ndarray, other: np.ndarray) -> HeldOut:
        row = self.state.task.row_of_unit
        units = np.flatnonzero(self.is_reviewed[row])
        return HeldOut(network[units], other[units], self.truth[units], self.review_weights[row[units]])

    def _teacher(self) -> Pooling:
        if not self.is_reviewed.any():
            return UNPOOLED
        task = self.state.task
        network = np.zeros(self.truth.shape, np.float32)
        posterior = np.zeros_like(network)
        for fold in range(self.num_folds):
            is_scored = self.is_reviewed & (self.fold == fold)
            network += self._logits(self._of_reviews(fold), is_scored)
            posterior += is_scored[task.row_of_unit, None] * self.teaching(fold).logits
        return chosen_teacher(self._by_reviews(network, posterior), task.log_likelihoods)

    def _taught(self, fold: int, teacher: Pooling) -> PyTree:
        teaching = self.teaching(fold)
        if teacher == UNPOOLED:
            return self._fitted(_TEACHER, fold, teaching.posterior)
        is_open = self.is_taught & ~self.is_reviewed & (self.fold != fold)
        pooled = softmax(teacher.of(self._logits(self._of_reviews(fold), is_open), teaching.logits), axis=1)
        is_pooled = is_open[self.state.task.row_of_unit] & ~self.state.beliefs.trusted
        return self._fitted(_TEACHER, fold, np.where(is_pooled[:, None], pooled, teaching.posterior))

    def _held_out(self, fold: int, teacher: Pooling) -> dict[str, np.ndarray]:
        """Logits [U, K] that are zero outside the fold. `auto`'s are of its reviewed rows alone."""
        is_out = self.fold == fold
        params = self._taught(fold, teacher)
        before = after = self._logits(params, is_out)
        if teacher != UNPOOLED:
            after = self._logits(self._fitted(_LAST, fold, self.review_targets, params), is_out)
        is_scored = (is_out & self.is_reviewed)[self.state.task.row_of_unit, None]
        auto = self.teaching(fold).held_out() if is_scored.any() else before
        return {"before": before, "after": after, "auto": is_scored * auto}

    def _last_stage(self, found: dict[str, np.ndarray]) -> float:
        """The logits are close to linear in the weights, so they are interpolated in their place."""
        before, after = (self._by_reviews(found[name], found["auto"]) for name in ("before", "after"))
        return chosen_last_stage(before, after, self.state.task.log_likelihoods)

    def _blend(self, network: np.ndarray, refitted: np.ndarray, auto: np.ndarray) -> Pooling | None:
        task = self.state.task
        units = np.flatnonzero(self.is_taught[task.row_of_unit])
        likelihood = task.label_likelihood(self.state.beliefs, self.state.given)[units]
        weights = np.full(len(units), 1 / self.is_taught.sum())
        by_labels = HeldOut(network[units], auto[units], likelihood, weights)
        by_reviews = self._by_reviews(network, refitted) if self.is_reviewed.any() else None
        return chosen_blend(by_labels, by_reviews, task.log_likelihoods)

    @functools.cached_property
    def progress(self) -> ProgressBar:
        """The fits that only some runs need are counted too."""
        total = done = 0
        for kind, fold in itertools.product((_REVIEWS, _TEACHER, _LAST), range(self.num_folds + 1)):
            steps = self._lesson(kind, fold, self.truth).steps
            total += steps
            done += steps * self._path(_TEACHER if kind == _LAST else kind, fold).exists()
        return ProgressBar("Fine-tuning", total, done, seconds=30)

    def run(self) -> Tuned | None:
        """None if the network does not help."""
        with contextlib.closing(self.progress):
            teacher = self._teacher()
            by_fold = [
                _kept(self._path(_TEACHER, fold), functools.partial(self._held_out, fold, teacher))
                for fold in range(self.num_folds)
            ]
            found = jax.tree.map(lambda *parts: sum(parts), *by_fold)
            last_stage = 0.0 if teacher == UNPOOLED else self._last_stage(found)
            network = optax.incremental_update(found["after"], found["before"], last_stage)
            auto = np.log(self.state.beliefs.probs + 1e-12)
            blend = self._blend(network, found["auto"], auto)
            if blend is None:
                return None
            params = self._taught(self.num_folds, teacher)
            if last_stage:
                after = self._fitted(_LAST, self.num_folds, self.review_targets, params)
                params = optax.incremental_update(after, params, last_stage)
        held_out = softmax(blend.of(network, auto), axis=1).astype(np.float32)
        return Tuned(params, teacher, last_stage, blend, held_out)
