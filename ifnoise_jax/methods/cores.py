"""The confidence-regularised sample sieve, CORES^2 (Cheng et al., 2021), without its second phase."""

from typing import Annotated, NamedTuple

import jax.numpy as jnp
from jax import Array

from ..core import cores_loss, cores_sieve
from ..core.devices import batch_sum
from ..core.simplex import normalize
from ..models.outputs import Outputs
from ..rows.labels import Labels
from ..support.settings import About
from .protocol import Method, MethodState, Problem, Progress, Recipe, Stage, on_own_rows

# As shares of the run: the authors' epochs 10, 40 and 30 of 100.
_RAMP_START = 0.1
_RAMP_END = 0.4
_SIEVE_START = 0.3


class Frequencies(NamedTuple):
    prior: Array
    kept: Array  # this epoch's kept labels, by class


def cores(strength: Annotated[float, About("beta, the confidence regulariser's weight", 0)] = 2.0) -> Recipe:
    """A loss that rewards confidence, on the examples that pass a sieve."""

    def init(key: Array, problem: Problem) -> MethodState:
        empty = jnp.zeros(problem.num_classes)
        counts = empty.at[problem.labels.classes].add(problem.labels.shares)
        return MethodState(shared=Frequencies(counts / counts.sum(), empty))

    @on_own_rows
    def loss(
        key: Array, state: MethodState, outputs: Outputs, labels: Labels, progress: Progress
    ) -> tuple[Array, MethodState]:
        prior, counts = state.shared
        done = progress.epoch / progress.epochs
        beta = strength * jnp.clip((done - _RAMP_START) / (_RAMP_END - _RAMP_START), 0, 1)
        passes = labels.map(cores_sieve, outputs.logits) | (done <= _SIEVE_START)
        kept = labels._replace(shares=labels.shares * passes)
        # The authors divide the learning rate by 1 + beta.
        value = kept.mean(lambda logits, y: cores_loss(logits, y, prior, beta), outputs.logits) / (1 + beta)
        counts += batch_sum(jnp.zeros_like(counts).at[kept.classes].add(kept.shares))
        return value, MethodState(shared=Frequencies(prior, counts))

    def end_epoch(state: MethodState, labels: Labels, progress: Progress) -> MethodState:
        prior, counts = state.shared
        return MethodState(shared=Frequencies(normalize(counts, prior), jnp.zeros_like(counts)))

    return (Stage("cores", Method(loss, init, end_epoch=end_epoch)),)
