"""Two last changes to the model, which leave the verdicts on the labels alone."""

import numpy as np

from ..learners.interface import Task
from ..learners.network import NetworkLearner
from ..models.terms import Basis
from ..noise.calibration import Calibration
from ..noise.evenness import evidence_for_even_noise
from . import sizes
from .blending import MILD_SHARPENING, Blend, Blender
from .roster import Member

NETWORK_SHARE = 2 / 3  # of the blended logits


def hedged(blender: Blender, plain: list[Member], corrected: list[Member], doubting: Calibration) -> Blend:
    """On few rows T is uncertain, and its errors move the boundaries. So the plain fits join again."""
    if len(blender.evidence) > sizes.ROWS_FOR_HEDGE or blender.given:
        return Blend.of(corrected, doubting)
    members = corrected + plain
    mild = Blend.of(members, blender.calibrate(members, noisy=True, sharpening=MILD_SHARPENING))
    if evidence_for_even_noise(blender.evidence.confusion(doubting.probs.argmax(1))) <= 0:
        return mild
    blurred = Blend.of(members, blender.calibrate(members, noisy=False))
    scale = mild.spread() / blurred.spread()
    return Blend(
        members, (mild.weights + scale * blurred.weights) / 2, (mild.bias + scale * blurred.bias) / 2
    )


def suits_a_network(class_sizes: np.ndarray) -> bool:
    is_even = class_sizes.max() <= sizes.IMBALANCE_FOR_NETWORK * class_sizes.min()
    return bool(is_even and round(class_sizes.sum()) >= sizes.ROWS_FOR_NETWORK)


def student_of(task: Task, scaling: Basis, teacher: np.ndarray, likelihood: np.ndarray) -> Member | None:
    """A network that the blend taught, unless it makes the held-out labels clearly less likely."""
    learner = NetworkLearner(task, scaling, teacher)
    fit, rows = learner.fit(likelihood), np.arange(len(teacher))
    alone = np.log(np.maximum(teacher, 1e-30))
    joined = (1 - NETWORK_SHARE) * alone + NETWORK_SHARE * fit.held_out_logits
    # Each is judged by its hard predictions, since a blurred model fits wrong labels best.
    gain = np.log(likelihood[rows, joined.argmax(1)]) - np.log(likelihood[rows, alone.argmax(1)])
    return None if gain.sum() < -np.linalg.norm(gain) else Member(learner, fit)
