"""The mixture that EM fits. The true class y is the latent variable:

p(y | x) = softmax(sum_m weights[m] scores_m(x) + bias)          a logarithmic pool of the learners
p(y | x, evidence) is proportional to p(y | x) prod_s p(evidence_s | y)
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..core.posterior import bayes_posterior
from .blocks import Block
from .interface import Params, Statistics

# The posterior mass that is kept for the noisiest fit whatever the likelihood says, by the inverse
# temperature of its logits. More ranks confident disagreements higher on nearly clean data, and overstates
# their doubt.
_NOISIEST_MASS = {1: 0.07, 3: 0.13}
_SIGNAL = 3.0  # nats of log-likelihood ratio; chance alone gains as much about once in twenty times
_LOG_FLOOR = -30.0  # nothing is less likely, so no product underflows


def posterior_of(probs: Any, likelihood: Any) -> np.ndarray:
    """`core.bayes_posterior`, for NumPy arrays with the rows last."""
    return np.asarray(bayes_posterior(probs, likelihood))


def _shifted_exp(logs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """exp(logs - max) [S, N], and each row's max [N]."""
    largest = logs.max(0)
    return np.exp(np.maximum(logs - largest, _LOG_FLOOR)), largest


class Likelihood(NamedTuple):
    relative: np.ndarray  # [S, N]: p(evidence | true class), over each row's largest
    log_scale: float  # the logarithms of those divisors, summed

    def marginal(self, probs: np.ndarray) -> float:
        """sum_n log sum_y p(y | x_n) p(evidence_n | y)."""
        by_row = np.einsum("sn,sn->n", probs, self.relative)
        return float(np.log(by_row).sum(dtype=np.float64) + self.log_scale)


class MixtureParams(NamedTuple):
    noise_rate: float
    weights: np.ndarray  # [M]
    bias: np.ndarray  # [K + 1]
    label_params: tuple[Params, ...]  # one for each source of evidence

    def probs(self, block: Block, scores: np.ndarray | None = None) -> np.ndarray:
        """[S, N]: p(y | x). `scores` are `block.scores()`, if they are at hand."""
        scores = block.scores() if scores is None else scores
        logits = np.tensordot(self.weights.astype(np.float32), scores, 1)
        offsets = self.bias.astype(np.float32)[block.classes] + block.log_sizes
        values, _ = _shifted_exp(logits + offsets)
        return values / values.sum(0)

    def likelihood(self, block: Block, counted: Any = None) -> Likelihood:
        """Of all the evidence. `counted` is as in `LabelModel.log_likelihood`."""
        logs = np.zeros(block.predictions.shape[1:], np.float32)
        for model, params in zip(block.evidence, self.label_params, strict=True):
            logs += model.log_likelihood(params, block.classes, self.noise_rate, counted)
        relative, largest = _shifted_exp(logs)
        return Likelihood(relative, float(largest.sum(dtype=np.float64)))

    def updated(self, block: Block, statistics: Sequence[Statistics]) -> "MixtureParams":
        """The label models' M-step."""
        each_source = zip(block.evidence, self.label_params, statistics, strict=True)
        return self._replace(label_params=tuple(model.update(old, new) for model, old, new in each_source))

    def posterior(
        self, block: Block, was_counted: bool, masses: Mapping[int, float] = {1: 1.0}
    ) -> np.ndarray:
        """[S, N]: the E-step. It sums the posteriors at some inverse temperatures, each with its mass."""
        scores = block.scores()
        tempered = [
            self._replace(weights=beta * self.weights, bias=beta * self.bias).probs(block, scores)
            for beta in masses
        ]
        likelihood = self.likelihood(block).relative
        if was_counted:
            likelihood = self.likelihood(block, posterior_of(tempered[0], likelihood)).relative
        total = np.zeros_like(likelihood)
        for mass, probs in zip(masses.values(), tempered, strict=True):
            total += mass * posterior_of(probs, likelihood)
        return total


class NoiseModel(NamedTuple):
    """A fitted mixture. Single labels barely tell noise from overlap, so it keeps two sets of parameters."""

    likeliest: MixtureParams  # of the fits at each noise rate
    noisiest: MixtureParams | None  # as many labels are wrong as the learners disagree with
    log_likelihood_ratio: float  # against the null model, less half a nat for each weight
    num_rows: int  # on which that was measured
    converged: bool  # whether EM did, at the likeliest rate

    @property
    def has_signal(self) -> bool:
        """Whether the predictions, or other votes, say anything of the labels."""
        return bool(self.log_likelihood_ratio >= _SIGNAL)

    def posterior(self, block: Block, was_fitted: bool = True) -> np.ndarray:
        """[S, N]: p(y | x, evidence). `was_fitted` is false for new rows."""
        if self.noisiest is None:
            return self.likeliest.posterior(block, was_fitted)
        of_the_likeliest = self.likeliest.posterior(block, was_fitted, {1: 1 - sum(_NOISIEST_MASS.values())})
        return of_the_likeliest + self.noisiest.posterior(block, was_fitted, _NOISIEST_MASS)
