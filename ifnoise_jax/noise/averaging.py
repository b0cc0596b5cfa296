"""How much noise there is, where the labels leave that open.

Single labels cannot tell a blurred model from wrong labels. So nothing is decided: each rate of noise gets
its own blend of the predictions, and all are averaged by how likely they make the labels.
"""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np
from jax import Array
from scipy.optimize import minimize
from scipy.special import entr, softmax

from ..core import forward_loss
from ..runtime.compiling import jit_for_tables
from ..runtime.padding import bucket, pad_to
from .calibration import Calibration
from .evidence import Evidence, posterior_of

_RATES = np.array(
    [0.005, 0.01, 0.02, 0.035, 0.05, 0.075, 0.1, 0.125, 0.15, 0.18, 0.21, 0.25, 0.3, 0.35, 0.4, 0.45]
)
_PRIOR = {"none": 0.1, "even": 0.63, "fitted": 0.27}  # each spread evenly over the rates
_SHARPNESS, _LEAST_ENTROPY = 6.0, 0.02  # classes are likelier distinct than blurred: nats for each e-fold
_WEIGHT_SPREAD, _BIAS_SPREAD = 0.7, 0.5
_NEGLIGIBLE = 15.0  # nats behind the best
_FREE_MATRIX_COST = 12.0  # nats: what a free T can gain on right labels, by mending the model's own faults


class _Hypothesis(NamedTuple):
    score: float
    parameters: np.ndarray  # the members' weights, and the bias
    matrix: np.ndarray


@jit_for_tables
def _objective(parameters: Array, members: Array, likelihood: Array) -> tuple[Array, Array]:
    """[M + K], [M, K, N], [K, N] -> the loss and its gradient."""

    def loss(parameters: Array) -> Array:
        weights, bias = parameters[: len(members)], parameters[len(members) :]
        logits = jax.numpy.tensordot(weights, members, 1) + bias[:, None]
        drift = ((weights / _WEIGHT_SPREAD) ** 2).sum() + ((bias / _BIAS_SPREAD) ** 2).sum()
        return jax.vmap(forward_loss, 1)(logits, likelihood).sum() + drift / 2

    return jax.value_and_grad(loss)(parameters)


class _Blends:
    def __init__(self, members: np.ndarray, evidence: Evidence) -> None:
        self.members, self.evidence = members, evidence
        self.slots, self.size = bucket(len(members), 8), bucket(len(evidence), 256)
        self.placed = jax.device_put(pad_to(pad_to(members, self.slots).swapaxes(1, 2), self.size, -1))
        self.labelled = evidence.labels.weight > 0

    def probs(self, parameters: np.ndarray) -> np.ndarray:
        logits = np.tensordot(parameters[: len(self.members)], self.members, 1) + parameters[self.slots :]
        return softmax(logits.astype(np.float32), axis=1)

    def fitted(self, matrix: np.ndarray, start: np.ndarray, log_prior: float) -> _Hypothesis:
        likelihood, log_scale = self.evidence.scaled_likelihood(matrix)
        padded = jax.device_put(pad_to(likelihood.T, self.size, -1, fill=1))

        def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = _objective(point.astype(np.float32), self.placed, padded)
            return float(value), np.asarray(gradient, np.float64)

        bounds = [(0, None)] * self.slots + [(None, None)] * len(matrix)
        found = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-6})
        entropy = entr(self.probs(found.x)[self.labelled]).sum(1).mean()
        return _Hypothesis(
            log_scale - found.fun - _SHARPNESS * np.log(entropy + _LEAST_ENTROPY) + log_prior, found.x, matrix
        )

    def along(
        self, kind: str, direction: np.ndarray, sizes: np.ndarray, none: _Hypothesis
    ) -> Iterator[_Hypothesis]:
        """I + rate x direction, for rising rates, until one is negligible or a wrong label is commonest."""
        last, best, identity = none, -np.inf, np.eye(len(direction))
        for rate, width in zip(_RATES, 2 * np.gradient(_RATES), strict=True):
            wrong = (matrix := identity + rate * direction) * (1 - identity)
            if (np.diag(matrix) < 0.95 * wrong.max(1)).any() or last.score < best - _NEGLIGIBLE:
                return
            counts = sizes[:, None] * wrong  # a fitted pattern has seen these labels, and pays for each cell
            cost = (np.log1p(counts).sum() - np.log1p(counts.sum())) * (kind == "fitted")
            yield (last := self.fitted(matrix, last.parameters, np.log(_PRIOR[kind] * width) - cost))
            best = max(best, last.score, none.score)


def averaged(members: np.ndarray, evidence: Evidence, free: Calibration, gain: float) -> Calibration:
    """Over no noise, even noise, the pattern of the `free` T at any rate, and `free` itself.

    `members` [M, N, K] are held-out logits, starting with those that `free` blends. `gain` is its held-out
    log-likelihood over that of no noise.
    """
    count, size = len(members), evidence.num_classes
    free = free._replace(weights=pad_to(free.weights, count))
    if gain > _FREE_MATRIX_COST + _NEGLIGIBLE:
        return free
    blends, identity, sizes = _Blends(members, evidence), np.eye(size), free.concentration.sum(1)
    # Half a wrong label in all the data: too few to flag any but the absurd, enough to rank them all.
    nearly_none = identity + sizes / (2 * sizes.sum() ** 2)
    start = np.r_[pad_to(np.full(count, 1 / count), blends.slots), np.zeros(size)]
    none = blends.fitted(nearly_none / nearly_none.sum(1, keepdims=True), start, np.log(_PRIOR["none"]))
    rate = max(1 - np.trace(free.concentration) / sizes.sum(), 1e-6)
    hypotheses = [
        none,
        *blends.along("even", (1 - size * identity) / (size - 1), sizes, none),
        *blends.along("fitted", (free.matrix - identity) / rate, sizes, none),
        _Hypothesis(
            none.score + gain - _FREE_MATRIX_COST,
            np.r_[pad_to(free.weights, blends.slots), free.bias],
            free.matrix,
        ),
    ]
    shares = softmax([each.score for each in hypotheses])
    probs, posterior = np.zeros((2, *free.probs.shape), np.float32)
    for share, (_, parameters, matrix) in zip(shares, hypotheses, strict=True):
        if share > 1e-6:
            probs += share * (own := blends.probs(parameters))
            posterior += share * posterior_of(own, evidence.likelihood(matrix))
    parameters, matrix = (np.tensordot(shares, [each[field] for each in hypotheses], 1) for field in (1, 2))
    totals = evidence.labels.weight @ posterior + 1
    return Calibration(
        parameters[:count],
        parameters[blends.slots :],
        totals[:, None] * matrix,
        probs,
        posterior,
        free.log_likelihood,
    )
