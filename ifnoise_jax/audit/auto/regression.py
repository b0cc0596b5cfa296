"""`auto` for labels that are numbers: the same learners on soft targets, stacked by least squares."""

import numpy as np
from scipy.optimize import nnls

from ...models.stored import Model
from ..data.labelled import Labelled
from ..inference.fusion import as_probs, as_values
from ..tasks.interface import Task
from .blend import WeightedMembers
from .outcome import Learnt, Tuning
from .recipe import soft_members

_MAX_VALUE = 4.0  # standard units: a wild label pulls no harder than this one


def stacked(predictions: np.ndarray, values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, float]:
    """The non-negative weights of `predictions` [models, N] that best give the `values`, and an intercept."""
    centre = np.average(values, weights=weights)
    centres = np.average(predictions, 1, weights)
    roots = np.sqrt(weights)
    shares = (
        nnls(((predictions - centres[:, None]) * roots).T, (values - centre) * roots)[0]
        if len(predictions)
        else np.zeros(0)
    )
    return shares, float(centre - shares @ centres)


def regression_blend(
    seed: int, task: Task, data: Labelled, values: np.ndarray, weights: np.ndarray, tuned: Tuning
) -> tuple[WeightedMembers, np.ndarray]:
    """With its predictions [N], out of fold."""
    rows = tuned.rows
    values = values[rows].clip(-_MAX_VALUE, _MAX_VALUE)
    members = soft_members(
        seed, task, data.features.flat().take(rows), tuned.fold[rows], weights[rows], as_probs(values)
    )
    predictions = np.array([np.diff(member.fit.held_out_logits)[:, 0] for member in members], float).reshape(
        len(members), len(rows)
    )
    shares, intercept = stacked(predictions, values, weights[rows])
    kept = np.flatnonzero(shares)
    blend = WeightedMembers([members[place] for place in kept], shares[kept], np.array([0, intercept]))
    return blend, (intercept + shares @ predictions)[np.argsort(rows)]


def fit_regression(seed: int, task: Task, data: Labelled) -> Learnt:
    """Twice, if the first fit shows gross errors: the second leaves them out."""
    folds, _ = task.folds(data._replace(features=data.features.flat()), seed)
    tuned = Tuning(folds.rows, folds.fold[folds.place])
    given = task.commonest(data.votes)
    values = as_values(task.targets_of(given))
    weights = 1.0 * (given >= 0)
    trusted = folds.trusted[folds.place]
    for _ in range(2):
        blend, predicted = regression_blend(seed, task, data, values, weights, tuned)
        beliefs = task.beliefs_from(as_probs(predicted), data.votes, trusted)
        assert beliefs.fused
        if beliefs.fused.gross.max() < 0.5:
            break
        weights = weights * (1 - beliefs.fused.gross)
        values = np.where(beliefs.fused.gross > 0.5, predicted, values)
    details = {"members": blend.shares()}
    return Learnt(
        blend.model(data.features.dense.shape[1:]),
        beliefs,
        blend.in_words().replace("logistic ", ""),
        {"auto": details, "device_count": 1},
        tuned,
    )


def refit_regression(
    seed: int, task: Task, data: Labelled, posterior: np.ndarray, known: np.ndarray, tuned: Tuning
) -> Model:
    weights = 1.0 * (known | (task.commonest(data.votes) >= 0))
    return regression_blend(seed, task, data, as_values(posterior), weights, tuned)[0].model(
        data.features.dense.shape[1:]
    )
