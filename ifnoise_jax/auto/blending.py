"""Members weighted by their out-of-fold likelihood."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..models.stored import Model
from ..models.terms import SUM, summed
from ..noise.calibration import Calibration, calibrate
from ..noise.evidence import Evidence
from .roster import Member

_MEMBER_SLOTS = 6
# A row's entropy penalty. Few rows need more of it, to outweigh the priors that favour T = I.
MILD_SHARPENING, _MOST_SHARPENING, _SHARPENING_IN_ALL = 0.04, 0.15, 36.0


class Blend(NamedTuple):
    """Its logits are sum_m weights[m] members[m] + bias."""

    members: list[Member]
    weights: np.ndarray
    bias: np.ndarray

    @classmethod
    def of(cls, members: Sequence[Member], calibration: Calibration) -> "Blend":
        return cls(list(members), calibration.weights[: len(members)], calibration.bias)

    def held_out_logits(self) -> np.ndarray:
        return np.tensordot(self.weights, [fit.held_out_logits for _, fit in self.members], 1) + self.bias

    def spread(self) -> float:
        return float(np.sqrt(self.held_out_logits().var(1).mean()))

    def joined(self, member: Member, share: float) -> "Blend":
        return Blend(
            [*self.members, member], np.append((1 - share) * self.weights, share), (1 - share) * self.bias
        )

    def model(self, input_shape: tuple[int, ...]) -> Model:
        terms = [learner.term(fit) for learner, fit in self.members]
        module, variables = summed(zip(self.weights, terms, strict=True), self.bias)
        architecture = {"name": SUM, "settings": {"terms": module.terms}, "precision": "float32"}
        return Model(module, variables, input_shape, len(self.bias), architecture)

    def shares(self) -> list[dict[str, Any]]:
        return [
            {"model": learner.name, "penalty": fit.setting, "share": round(float(share), 3)}
            for (learner, fit), share in zip(self.members, self.weights / self.weights.sum(), strict=True)
        ]


class Blender(NamedTuple):
    """`given` are out-of-sample logits from elsewhere, which join every blend."""

    evidence: Evidence
    given: list[np.ndarray]

    def calibrate(self, members: Sequence[Member], noisy: bool, sharpening: float = 0.0) -> Calibration:
        evidence, logits = self.evidence, [fit.held_out_logits for _, fit in members] + self.given
        sharpening = sharpening or max(
            MILD_SHARPENING, min(_SHARPENING_IN_ALL / len(evidence), _MOST_SHARPENING)
        )
        return calibrate(logits, evidence.labels, evidence.trusted | (not noisy), _MEMBER_SLOTS, sharpening)
