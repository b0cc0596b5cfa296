"""`fit_auto`: features and labels in; a model, and what is believed of each row, out."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from ..errors import InputError
from ..model import Model
from ..models.blend import BLEND, Blend
from ..protocol import Labels
from ..validation import BLANK, MAX_VALUES, label_distributions
from .folds import make_folds
from .search import NOISE_EVIDENCE, SIGNAL_EVIDENCE, Outcome, Search, label_likelihood
from .student import HIDDEN, SHARE, Student, suits, teach

MAX_ROWS_TIMES_CLASSES = 20_000_000
ROWS_TO_JUDGE_A_CLASS = 4


class Beliefs(NamedTuple):
    """What is believed of the labels, from out-of-fold predictions."""

    matrix: np.ndarray  # T
    concentration: np.ndarray  # [K, K]: the expected counts behind T
    posterior: np.ndarray  # [N, K]: P(true class | the row's features and labels)
    trusted: np.ndarray  # [N]: verified, or in a class too small to judge
    small_classes: np.ndarray
    has_signal: bool  # whether the features predict the labels at all
    has_noise: bool


class AutoFit(NamedTuple):
    model: Model
    beliefs: Beliefs
    choice: str
    details: dict[str, Any]


def require_affordable(num_rows: int, num_features: int, num_classes: int) -> None:
    if num_rows * num_classes > MAX_ROWS_TIMES_CLASSES or num_rows * num_features > MAX_VALUES:
        raise InputError(
            f"{num_rows:,} rows of {num_features:,} features in {num_classes:,} classes are past the limit "
            f"of {MAX_VALUES:,} rows x features or {MAX_ROWS_TIMES_CLASSES:,} rows x classes; take a sample"
        )


def _vote_counts(votes: np.ndarray) -> Labels:
    shares = label_distributions(votes)
    return shares._replace(
        shares=np.round(shares.shares * (votes != BLANK).sum(1, keepdims=True)).astype(np.float32)
    )


def _as_model(outcome: Outcome, student: Student | None, input_shape: tuple[int, ...]) -> Model:
    """Each member is linear in its view, so the blend folds into one term a view."""
    classifier = outcome.classifier
    bias = classifier.bias.astype(np.float64)
    terms: dict[str, Any] = {}
    params: dict[str, Any] = {}
    for (head, fit), share in zip(classifier.members, classifier.weights, strict=True):
        weights, offset = head.unrotated(fit)
        terms[head.view.name] = terms.get(head.view.name, 0) + share * weights
        bias += share * offset
        if head.view.landmarks is not None:
            params = {"landmarks": head.view.landmarks, "sharpness": head.view.sharpness}
    if student:
        terms = {name: (1 - SHARE) * weights for name, weights in terms.items()}
        terms["network"], bias = SHARE * student.kernel, (1 - SHARE) * bias + SHARE * student.bias
        params["hidden"] = {"kernel": student.hidden_kernel, "bias": student.hidden_bias}
    params |= {name: {"kernel": weights} for name, weights in terms.items()}
    params["linear"]["bias"] = bias
    variables = jax.tree.map(
        lambda leaf: np.array(leaf, np.float32), {"params": params, "scaling": outcome.scaling}
    )
    settings: dict[str, Any] = {"num_landmarks": len(params.get("landmarks", ()))}
    settings["num_hidden"] = HIDDEN if student else 0
    architecture = {"name": BLEND, "settings": settings, "precision": "float32"}
    return Model(Blend(len(bias), **settings), variables, input_shape, len(bias), architecture)


def _explain(outcome: Outcome, beliefs: Beliefs, has_student: bool) -> tuple[str, dict[str, Any]]:
    weights = outcome.classifier.weights
    members: list[dict[str, Any]] = [
        {
            "model": "Gaussian" if fit.gaussian else head.view.name,
            "penalty": fit.penalty,
            "share": round(float(share), 3),
        }
        for (head, fit), share in zip(outcome.classifier.members, weights / weights.sum(), strict=True)
    ]
    names = dict.fromkeys(member["model"] for member in members)
    shares = {name: sum(member["share"] for member in members if member["model"] == name) for name in names}
    models = " + ".join(f"{share:.0%} {name}" for name, share in shares.items())
    if not beliefs.has_signal:
        reason = "no correction, as nothing predicts the labels"
    elif beliefs.has_noise:
        reason = f"corrected for noise, which held-out labels favour by {outcome.noise:,.0f} nats"
    else:
        reason = "no correction, as it does not fit held-out labels clearly better"
    details = {"scaling": outcome.scaling_name, "members": members, "network": has_student}
    network = ", averaged with a network that it taught" * has_student
    evidence = {"signal_nats": round(outcome.signal, 1), "noise_nats": round(outcome.noise, 1)}
    return f"{models} model on {outcome.scaling_name} features{network}; {reason}", details | evidence


def fit_auto(
    seed: int,
    inputs: np.ndarray,
    votes: np.ndarray,
    num_classes: int,
    verified: np.ndarray | None = None,
    given_logits: np.ndarray | None = None,
    announce: Callable[[str], object] = lambda phase: None,
) -> AutoFit:
    """`votes` [N, annotators] holds -1 where there is no label. The `verified` rows' labels are the truth."""
    require_affordable(len(inputs), inputs[0].size, num_classes)
    features = inputs.reshape(len(inputs), -1).astype(np.float32, copy=False)
    present = _vote_counts(votes)
    sizes = np.bincount(np.asarray(present.classes)[np.asarray(present.shares) > 0], minlength=num_classes)
    small = np.flatnonzero((sizes > 0) & (sizes < ROWS_TO_JUDGE_A_CLASS))
    top = votes.max(1)
    unanimous = (top != BLANK) & ((votes == top[:, None]) | (votes == BLANK)).all(1)
    trusted = (unanimous & np.isin(top, small)) | (False if verified is None else verified & (top != BLANK))

    rows, fold, place = make_folds(features, votes, trusted, seed)
    counts, logits = present.take(rows), None if given_logits is None else given_logits[rows]
    outcome = Search(counts, trusted[rows], fold, num_classes, logits, announce).run(features[rows])
    calibration, has_noise = outcome.calibration, outcome.noise >= NOISE_EVIDENCE
    matrix, concentration, posterior = calibration.matrix, calibration.concentration, calibration.posterior
    if not has_noise:
        # Half a wrong label in all the data: too few to flag any but the absurd, enough to rank them all.
        concentration = np.diag(sizes + 1.0) + np.outer(sizes + 1.0, sizes + 1.0) / (
            2 * (sizes + 1.0).sum() ** 2
        )
        matrix = concentration / concentration.sum(1, keepdims=True)
        posterior = calibration.probs * label_likelihood(matrix, counts, trusted[rows])
        posterior /= posterior.sum(1, keepdims=True)
    beliefs = Beliefs(
        matrix, concentration, posterior[place], trusted, small, outcome.signal >= SIGNAL_EVIDENCE, has_noise
    )
    student, true_sizes = None, posterior.sum(0)[sizes > 0]
    if beliefs.has_signal and given_logits is None and suits(true_sizes):
        announce("teaching a network")
        scaled = (features[rows] - outcome.scaling["mean"]) / outcome.scaling["deviation"]
        likelihood = label_likelihood(matrix, counts, trusted[rows])
        student = teach(seed, scaled, fold == 0, calibration.probs, posterior.astype(np.float32), likelihood)
    model = _as_model(outcome, student, inputs.shape[1:])
    return AutoFit(model, beliefs, *_explain(outcome, beliefs, student is not None))
