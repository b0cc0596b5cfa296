"""Finding T, and the members' fits under it."""

from typing import NamedTuple

import numpy as np

from ..learners.gaussian import GaussianLearner
from ..noise.calibration import Calibration
from ..noise.evidence import Evidence
from . import sizes
from .blending import Blender
from .roster import Member, Members, linear_of, retuned

_COUNTING_ROUNDS, _CLUSTER_ROUNDS, _SETTLED = 8, 3, 0.01
_NEAR_TIE = 0.015  # nats a row


class Correction(NamedTuple):
    """The fits under one frozen T."""

    members: list[Member]
    gaussian: list[Member]  # empty where it would cost too much
    calibration: Calibration


def _cluster_logits(evidence: Evidence, gaussian: GaussianLearner) -> np.ndarray:
    """Clusters keep apart two classes that are often given each other's labels; a softmax merges them."""
    matrix = (np.eye(evidence.num_classes) + 1 / evidence.num_classes) / 2
    for _ in range(_CLUSTER_ROUNDS):
        logits = gaussian.fit(evidence.likelihood(matrix)).held_out_logits
        matrix = evidence.counted_matrix(logits.argmax(1))
    return logits


def _distance(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.abs(first - second).sum() / (2 * len(first)))


def _sharp_matrix(evidence: Evidence, best: Member, predicted: np.ndarray, added: np.ndarray) -> np.ndarray:
    """Counts hard predictions, refits under that T, and repeats. Likelihood would settle for T = I.

    The `added` logits join each round's.
    """
    (learner, fit), matrix = best, evidence.counted_matrix(predicted)
    for _ in range(_COUNTING_ROUNDS):
        fit, before = learner.refit(evidence.likelihood(matrix), fit), matrix
        matrix = evidence.counted_matrix((fit.held_out_logits + added).argmax(1))
        if _distance(matrix, before) < _SETTLED:
            break
    return matrix


def best_correction(blender: Blender, plain: Members, fold: np.ndarray, predicted: np.ndarray) -> Correction:
    """Counts from the plain fits and, on few rows, from clusters, which win a near-tie."""
    evidence = blender.evidence
    gaussian = GaussianLearner(linear_of(plain).view, fold) if len(fold) <= sizes.ROWS_FOR_GAUSSIAN else None
    # Word counts can learn a labelling rule exactly, and would then count none of its mistakes.
    dense = [member for member in plain.values() if member.learner.is_dense]
    best = min(dense, key=lambda member: member.fit.loss)

    def corrected(matrix: np.ndarray) -> Correction:
        likelihood = evidence.likelihood(matrix)
        members = retuned(plain.values(), likelihood)
        extra = [Member(gaussian, gaussian.fit(likelihood))] if gaussian else []
        return Correction(members, extra, blender.calibrate(members + extra, noisy=True))

    matrix = _sharp_matrix(evidence, best, predicted, np.zeros(1))
    usual = corrected(matrix)
    if gaussian is None or len(fold) > sizes.ROWS_FOR_CLUSTERS:
        return usual
    clusters = _cluster_logits(evidence, gaussian)
    other = _sharp_matrix(evidence, best, clusters.argmax(1), clusters)
    if _distance(matrix, other) < _SETTLED:
        return usual
    clustered = corrected(other)
    first, second = (
        evidence.hard_likelihoods(each.calibration.probs.argmax(1)).sum() for each in (usual, clustered)
    )
    return usual if first - second > _NEAR_TIE * len(evidence) else clustered
