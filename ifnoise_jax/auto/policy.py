"""`auto`, step by step. docs/how-auto-chooses.md gives the reasons."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.special import entr

from ..labels import BLANK, Votes
from ..learners.folds import make_folds
from ..learners.interface import Task
from ..models.stored import Model
from ..noise.evidence import Evidence, posterior_of
from ..noise.verdicts import Beliefs
from ..runtime.features import Features
from ..training.api import Result
from . import sizes
from .blending import Blend, Blender
from .correcting import best_correction
from .finishing import NETWORK_SHARE, hedged, student_of, suits_a_network
from .roster import LEARNERS, Offer, linear_of, recruit, retuned

# In nats of out-of-fold likelihood. Chance alone gains three about once in twenty times.
_SIGNAL_EVIDENCE, _NOISE_EVIDENCE = 3.0, 2.5
_SHARPNESS_CREDIT = 5.0  # nats for each nat of mean entropy that the correction removes


class Labelled(NamedTuple):
    """Rows and their votes. The `verified` rows' labels are the truth."""

    features: Features
    votes: Votes
    num_classes: int
    verified: np.ndarray | None = None


class Learnt(NamedTuple):
    model: Model
    beliefs: Beliefs
    choice: str  # for a person
    metrics: dict[str, Any]
    network: Result | None = None  # a named method's


def fit_auto(
    seed: int,
    data: Labelled,
    offers: Mapping[str, Offer] = LEARNERS,
    given_logits: np.ndarray | None = None,
    announce: Callable[[str], object] = lambda phase: None,
) -> Learnt:
    features, votes, num_classes = data.features.flat(), data.votes, data.num_classes
    sizes.require_affordable(*features.dense.shape, num_classes)
    classes, counts = map(np.asarray, votes.counts())
    class_sizes = np.bincount(classes[counts > 0], minlength=num_classes)
    small = np.flatnonzero((class_sizes > 0) & (class_sizes < sizes.ROWS_TO_JUDGE_A_CLASS))
    trusted = ((counts > 0).sum(1) == 1) & np.isin(classes[:, 0], small)
    trusted |= False if data.verified is None else data.verified & (votes.commonest() != BLANK)
    rows, fold, place = make_folds(features.dense, votes, trusted, seed)
    task = Task(features.take(rows), fold, num_classes, seed)
    evidence = Evidence(votes.take(rows), trusted[rows], num_classes)
    blender = Blender(evidence, [] if given_logits is None else [given_logits[rows]])

    announce("fitting without correction")
    plain = recruit(task, evidence.as_given, offers)
    calibration = believing = blender.calibrate(list(plain.values()), noisy=False)
    blend, noise = Blend.of(list(plain.values()), believing), 0.0
    signal = evidence.gain_over_shares(believing.probs) - len(believing.weights) / 2
    if signal >= _SIGNAL_EVIDENCE:
        announce("counting the noise")
        corrected, gaussian, doubting = best_correction(blender, plain, believing.probs.argmax(1))
        corrected += retuned(corrected, evidence.likelihood(doubting.matrix)) + gaussian
        doubting = blender.calibrate(corrected, noisy=True)
        rival = max(believing.log_likelihood, blender.calibrate(corrected, noisy=False).log_likelihood)
        sharper = (entr(believing.probs) - entr(doubting.probs)).sum(1).mean()
        noise = doubting.log_likelihood - rival + _SHARPNESS_CREDIT * float(sharper)
        if noise >= _NOISE_EVIDENCE:
            blend, calibration = hedged(blender, list(plain.values()), corrected, doubting), doubting
    matrix, concentration, posterior = calibration.matrix, calibration.concentration, calibration.posterior
    if noise < _NOISE_EVIDENCE:
        # Half a wrong label in all the data: too few to flag any but the absurd, enough to rank them all.
        smoothed = class_sizes + 1.0
        concentration = np.diag(smoothed) + np.outer(smoothed, smoothed) / (2 * smoothed.sum() ** 2)
        matrix = concentration / concentration.sum(1, keepdims=True)
        posterior = posterior_of(calibration.probs, evidence.likelihood(matrix))
    beliefs = Beliefs(
        matrix,
        concentration,
        posterior[place],
        trusted,
        small,
        signal >= _SIGNAL_EVIDENCE,
        noise >= _NOISE_EVIDENCE,
    )
    if beliefs.has_signal and given_logits is None and suits_a_network(posterior.sum(0)[class_sizes > 0]):
        announce("teaching a network")
        scaling = linear_of(plain).view.basis
        if student := student_of(task, scaling, calibration.probs, evidence.likelihood(matrix)):
            blend = blend.joined(student, NETWORK_SHARE)
    members = blend.shares()
    shares = {
        each["model"]: sum(one["share"] for one in members if one["model"] == each["model"])
        for each in members
    }
    choice = " + ".join(f"{share:.0%} {name}" for name, share in shares.items())
    details = {"scaling": linear_of(plain).scaling_name, "members": members, "network": "network" in shares}
    return Learnt(
        blend.model(data.features.dense.shape[1:]), beliefs, choice, {"auto": details, "device_count": 1}
    )
