"""The two ways to learn from a user's data, behind one call."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from ...errors import InputError, require_known
from ...label_models.votes import majority_likelihood
from ...methods import METHODS
from ...models.stored import Model
from ...rows.arrays import as_key
from ...rows.labels import BLANK
from ...training.api import train_chosen, training_metrics
from ...training.loop import Watching
from ...training.setup import Choice, choose
from ...training.targets import Targets
from ..data.labelled import Labelled, require_affordable
from ..inference.pipeline import infer_from
from ..learners.interface import ALL_ROWS, TrainingSet
from ..learners.method import MethodLearner
from ..tasks.interface import Task
from .outcome import Learnt, Tuning
from .recipe import fit_auto, refit_auto
from .regression import fit_regression, refit_regression

AUTO = "auto"
_LEAST_SHARE = 0.05  # of a row's likeliest class: less is left out of its soft label
_FROM_ONE_RUN = (
    "The labels were judged by a network that also trained on them. It will have learnt some wrong ones, so "
    "trust the ranking more than the count."
)


class AutoRecipe(NamedTuple):
    fit: Callable[..., Learnt]
    refit: Callable[..., Model]


RECIPES = {
    "categorical": AutoRecipe(partial(fit_auto, shown=True), partial(refit_auto, shown=True)),
    "Gaussian": AutoRecipe(fit_regression, refit_regression),
}


class AutoPlan:
    """A blend of every learner."""

    model = None

    def with_values(self, values: Mapping[str, Any]) -> "AutoPlan":
        return self

    def require_affordable(self, task: Task, shape: tuple[int, ...]) -> None:
        task.require_affordable(shape)

    def learn(self, seed: int, task: Task, data: Labelled, checkpoints: Path | None) -> Learnt:
        return RECIPES[task.learning.family].fit(seed, task, data)

    def relearn(
        self, seed: int, task: Task, data: Labelled, posterior: np.ndarray, known: np.ndarray, tuned: Tuning
    ) -> Model:
        return RECIPES[task.learning.family].refit(seed, task, data, posterior, known, tuned)


class MethodPlan(NamedTuple):
    """One learner: the method that the user named."""

    choice: Choice

    @property
    def model(self) -> Any:
        return self.choice.model

    def with_values(self, values: Mapping[str, Any]) -> "MethodPlan":
        return MethodPlan(self.choice.with_values(values))

    def require_affordable(self, task: Task, shape: tuple[int, ...]) -> None:
        require_affordable(shape[0], 1, task.num_classes)

    def learn(self, seed: int, task: Task, data: Labelled, checkpoints: Path | None) -> Learnt:
        folds, small = data.folds(seed)
        fold = folds.fold[folds.place]
        trusted = folds.trusted[folds.place]
        learner = MethodLearner(
            TrainingSet(data.features, fold, np.ones(len(fold)), data.num_classes, seed),
            data.votes,
            np.where(trusted, data.votes.commonest(), BLANK),
            self.choice,
            checkpoints,
        )
        # On images, a network for each fold would take hours.
        if one_run := data.features.dense.ndim == 4 and METHODS[self.choice.method].build()[-1].recall:
            result = learner.train_without(ALL_ROWS)
            probabilities = np.asarray(result.mean_predictions)
        else:
            fit = learner.fit(majority_likelihood(data.votes, trusted, data.num_classes))
            result = fit.state
            probabilities = softmax(fit.held_out_logits, axis=1)
        beliefs, _ = infer_from(task, probabilities, data.votes, trusted, seed)
        beliefs = beliefs._replace(small_classes=small)
        metrics = {**training_metrics(result), "transition_source": "one run" if one_run else "out of fold"}
        metrics.pop("noise", None)  # the folds know more
        choice = f"{learner.name}, as asked"
        tuned = Tuning(folds.rows, fold)
        return Learnt(
            result.model, beliefs, choice, metrics, tuned, result, (_FROM_ONE_RUN,) if one_run else ()
        )

    def relearn(
        self, seed: int, task: Task, data: Labelled, posterior: np.ndarray, known: np.ndarray, tuned: Tuning
    ) -> Model:
        """One more training. The posterior holds what the votes and the reviews say of the other rows."""
        shares = np.where(posterior >= _LEAST_SHARE * posterior.max(1, keepdims=True), posterior, 0)
        targets = Targets.of_shares(shares / shares.sum(1, keepdims=True))
        targets = targets.with_truth(np.where(known, posterior.argmax(1), BLANK))
        return train_chosen(
            as_key(seed), data.features.dense, targets, self.choice, None, Watching(progress=True)
        ).model


Plan = AutoPlan | MethodPlan


def plan_for(method: str, model: str | None, settings: Mapping[str, Any]) -> Plan:
    require_known("method", method, [AUTO, *METHODS])
    if method != AUTO:
        return MethodPlan(choose(method, model, settings))
    if model or settings:
        flag = "model" if model else next(iter(settings)).replace("_", "-")
        raise InputError(f"auto chooses its own settings and takes no --{flag}; name a --method to set one")
    return AutoPlan()
