"""`auto`: cross-fitted learners, refitted under the label model, and stacked by the labels' likelihood.

The steps are the same at every size. docs/how-auto-chooses.md gives the equations.
"""

from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import cast

import numpy as np
from scipy.special import softmax

from ...label_models.blocks import Block
from ...label_models.confusion import ConfusionModel
from ...label_models.em import fit_noise_model, hard_em_step
from ...label_models.interface import KnownLikelihood, LabelModel
from ...label_models.votes import NEVER, majority_likelihood
from ...models.stored import Model
from ...rows.features import Features
from ...support.convergence import report_unconverged
from ...support.progress import ProgressBar
from ..data.labelled import Labelled
from ..inference.pipeline import evidence_on, infer
from ..learners.catalogue import LEARNERS, LINEAR_LEARNERS, Members, Offer
from ..learners.interface import Fit, Member, TrainingSet
from ..tasks.interface import Task
from .blend import WeightedMembers
from .outcome import Learnt, Tuning

_MAX_CORRECTIONS = 8  # each costs a refit of two learners
_TOLERANCE = 0.01  # the share of the predictions that may still change
_STEPS_TO_TUNE = 4  # of the progress bar, where a refit is one


def offers_for(task: Task) -> dict[str, Offer]:
    names = task.learning.learners
    offers = {name: offer for name, offer in LEARNERS.items() if names is None or name in names}
    return offers | {"linear": LINEAR_LEARNERS[task.learning.linear]}


def _select_members(
    training: TrainingSet,
    likelihood: np.ndarray,
    offers: Mapping[str, Offer],
    progress: ProgressBar,
    tuned: Tuning | None = None,
) -> Members:
    """Each learner's best variant, with its best setting, by the out-of-fold loss."""
    members: Members = {}
    for name, offer in offers.items():
        start = None
        for learner in offer(training, members, likelihood) if training.features.dense.size else ():
            if tuned and name in tuned.settings:
                _, setting = tuned.settings[name]
                fit = learner.refit(likelihood, Fit(0 * likelihood, np.inf, None, setting))
            else:
                fit = learner.fit(likelihood, start)
            start = fit._replace(state=None)  # a variant's best setting is near the last one's
            if name not in members or fit.loss < members[name].fit.loss:
                members[name] = Member(learner, fit)
        progress.advance(_STEPS_TO_TUNE)
    return members


def _block(members: Sequence[Member], evidence: Sequence[LabelModel], shape: tuple[int, ...]) -> Block:
    logits = [member.fit.held_out_logits for member in members] or [np.zeros(shape, np.float32)]
    return Block.whole([each.reshape(-1, shape[-1]) for each in logits], evidence)


def _forward_corrected(
    plain: Members, evidence: Sequence[LabelModel], shape: tuple[int, ...], progress: ProgressBar
) -> Members:
    """Hard EM: counts T from the predicted classes, refits under the Forward loss, and repeats.

    Soft EM would settle for no noise and a blurred model. The best dense learner does the counting, since
    word counts can learn a labelling rule exactly. The Gaussian one joins it, and keeps apart classes that
    often get each other's labels.
    """
    dense = (name for name in plain if name != "Gaussian" and plain[name].learner.is_dense)
    counting = [min(dense, key=lambda name: plain[name].fit.loss), *plain.keys() & {"Gaussian"}]
    members = dict(plain)

    def refit(name: str, likelihood: np.ndarray) -> None:
        learner, fit = members[name]
        members[name] = Member(learner, learner.refit(likelihood.reshape(shape), fit))

    previous = None
    for done in range(_MAX_CORRECTIONS):
        block = _block([members[name] for name in counting], evidence, shape)
        params, predicted = hard_em_step(block, np.ones(len(counting)))
        if previous is not None and np.mean(predicted.argmax(0) != previous) < _TOLERANCE:
            progress.advance(_MAX_CORRECTIONS - done)
            break
        previous = predicted.argmax(0)
        likelihood = np.maximum(params.likelihood(block, predicted).relative.T, NEVER)
        for name in counting:
            refit(name, likelihood)
        progress.advance()
    else:
        report_unconverged("Hard EM of the learners", _MAX_CORRECTIONS)
    for name in plain.keys() - counting:
        refit(name, likelihood)
    return members


def _plain_probs(plain: Members, given: np.ndarray) -> np.ndarray:
    """[U, K], of the best fit that takes the labels as they are. With no fit, the labels' shares."""
    if plain:
        probs = softmax(
            min((each.fit for each in plain.values()), key=lambda fit: fit.loss).held_out_logits, axis=-1
        )
    else:
        probs = np.broadcast_to(given.sum(0) / given.sum(0).sum(-1, keepdims=True), given.shape)
    return probs.reshape(-1, given.shape[-1])


def _model(task: Task, blend: WeightedMembers, data: Labelled, posterior: np.ndarray) -> Model:
    thresholds = task.thresholds(blend.held_out_probs(), posterior) if blend.members else None
    bias = np.tile(blend.bias, task.units_per_example)
    return blend._replace(bias=bias).model(data.features.dense.shape[1:], thresholds)


def _training_set(
    task: Task, features: Features, fold: np.ndarray, weights: np.ndarray, seed: int
) -> TrainingSet:
    num_outputs = task.units_per_example * task.num_classes
    return TrainingSet(
        features, fold, weights.astype(np.float32), num_outputs, seed, rows_to_tune=task.learning.rows_to_tune
    )


def soft_members(
    seed: int, task: Task, features: Features, fold: np.ndarray, weights: np.ndarray, targets: np.ndarray
) -> list[Member]:
    """Each learner, tuned to match the `targets` [N, K]."""
    training = _training_set(task, features, fold, weights, seed)._replace(has_soft_targets=True)
    offers = offers_for(task)
    with closing(ProgressBar("Fitting", _STEPS_TO_TUNE * len(offers))) as progress:
        return list(_select_members(training, targets, offers, progress).values())


def fit_auto(
    seed: int, task: Task, data: Labelled, offers: Mapping[str, Offer] | None = None, shown: bool = False
) -> Learnt:
    offers = offers or offers_for(task)
    features = data.features.flat()
    folds, small = task.folds(data._replace(features=features), seed)
    weights = np.ones(len(folds.rows))
    if data.weights is not None:
        weights = np.bincount(folds.place, data.weights) / np.bincount(folds.place)
    training = _training_set(task, features.take(folds.rows), folds.fold, weights, seed)
    shape = (len(folds.rows), *task.unit_shape, task.num_classes)
    labels, *known = evidence = evidence_on(task, folds.votes, folds.trusted)

    steps = _STEPS_TO_TUNE * (len(offers) + 1) + _MAX_CORRECTIONS
    with closing(ProgressBar("Fitting", steps, shown=shown)) as progress:
        given = majority_likelihood(folds.votes, folds.trusted, task.num_classes).reshape(shape)
        plain = _select_members(training, given, offers, progress)
        corrected = plain and _forward_corrected(
            plain, [cast(ConfusionModel, labels).pooled(), *known], shape, progress
        )
        block = _block([*plain.values(), *corrected.values()], evidence, shape)
        beliefs, noise = infer(
            task, block, folds.votes, folds.trusted, seed, plain=_plain_probs(plain, given), fold=folds.fold
        )

    rounds = [list(plain.values()), list(corrected.values())]
    blend = WeightedMembers.of(rounds, noise.likeliest, task.learning.shrinks_weights)
    if data.weights is not None:  # the mixture's bias has undone what they say of the classes' shares
        ratio = (weights @ beliefs.posterior + NEVER) / (beliefs.posterior.sum(0) + NEVER)
        blend = blend._replace(bias=blend.bias + np.log(ratio))

    units = data.units_of(folds.place)
    posterior = beliefs.posterior[units]
    # A verified row's copy may differ from it.
    trusted = beliefs.trusted[units] & (data.votes.commonest() == posterior.argmax(1))
    settings = {name: [member.learner.variant, member.fit.setting] for name, member in plain.items()}
    details = {
        "scaling": plain["linear"].learner.variant if plain else None,
        "members": blend.shares(),
        "converged": noise.converged,
    }
    return Learnt(
        model=_model(task, blend, data, beliefs.posterior),
        beliefs=beliefs._replace(
            posterior=posterior, probs=beliefs.probs[units], trusted=trusted, small_classes=small
        ),
        choice=blend.in_words(),
        metrics={"auto": details, "device_count": 1},
        tuning=Tuning(folds.rows, folds.fold[folds.place], settings),
    )


def refitted_blend(
    seed: int,
    task: Task,
    data: Labelled,
    posterior: np.ndarray,
    known: np.ndarray,
    tuned: Tuning,
    shown: bool = False,
) -> tuple[WeightedMembers, np.ndarray]:
    """The same learners and blend, on all the evidence: each unit's `posterior` after the reviews.

    With the examples that they were fitted to.
    """
    offers = offers_for(task)
    is_soft = task.learning.refits_on_soft_targets
    rows = np.r_[tuned.rows, np.setdiff1d(np.flatnonzero(known), tuned.rows)]
    training = _training_set(
        task, data.features.flat().take(rows), tuned.fold[rows], np.ones(len(rows)), seed
    )
    variants = {name: variant for name, (variant, _) in tuned.settings.items()}
    training = training._replace(variants=variants, has_soft_targets=is_soft)
    shape = (len(rows), *task.unit_shape, task.num_classes)
    posterior = posterior[data.units_of(rows)]
    likelihood = np.maximum(posterior / posterior.max(1, keepdims=True), NEVER)

    targets = (posterior if is_soft else likelihood).reshape(shape)
    with closing(ProgressBar("Fitting", _STEPS_TO_TUNE * len(offers), shown=shown)) as progress:
        members = list(
            _select_members(training, targets, offers, progress, None if is_soft else tuned).values()
        )
    if is_soft:
        # The posterior echoes the first fits, so the loss would favour whichever learner copies them best.
        equal = np.ones(len(members)) / max(len(members), 1)
        blend = WeightedMembers(members, equal, np.zeros(task.num_classes))
    else:
        noise = fit_noise_model(_block(members, [KnownLikelihood(np.log(likelihood.T))], shape), seed)
        blend = WeightedMembers.of([members], noise.likeliest)
    return blend, rows


def refit_auto(
    seed: int,
    task: Task,
    data: Labelled,
    posterior: np.ndarray,
    known: np.ndarray,
    tuned: Tuning,
    shown: bool = False,
) -> Model:
    blend, rows = refitted_blend(seed, task, data, posterior, known, tuned, shown)
    return _model(task, blend, data, posterior[data.units_of(rows)])
