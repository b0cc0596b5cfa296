"""Total-variation regularisation (Zhang, Niu and Sugiyama, 2021): T and the network, learned together."""

from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from ..core import (
    dirichlet_mean,
    dirichlet_sample,
    dirichlet_schedule,
    dirichlet_update,
    forward_loss,
    pairwise_total_variation,
    sampled_confusion,
    symmetric_matrix,
)
from ..core.dirichlet import SETTLED_COUNTS
from ..labels import Labels
from ..models.linen import Outputs
from ..runtime.settings import About
from .protocol import Method, MethodState, Problem, Progress, Recipe, Stage, class_level

Gamma = Annotated[float, About("weight of the total-variation regulariser", 0)]
Prior = Annotated[float, About("a0, the Dirichlet's first diagonal", 1e-3)]
Memory = Annotated[float, About("the share of the stage that the counts remember", 1e-3)]

# A draw costs K^2 gamma variates a step; past this many classes the mean stands in for it.
MAX_CLASSES_TO_SAMPLE = 128


class Posterior(NamedTuple):
    concentration: Array
    beta1: Array
    beta2: Array

    def capped(self, gamma: Array | float, evening: float | None) -> Array | float:
        """Gamma, at most `evening` over the gap between the commonest and the rarest class's shares.

        The regulariser pays about twice gamma times that gap, in nats, for moving an example between them.
        """
        if evening is None:
            return gamma
        return jnp.minimum(gamma, evening * SETTLED_COUNTS / (jnp.ptp(self.concentration.sum(1)) + 1))

    def observe(
        self, keys: Array, logits: Array, labels: Labels, gamma: Array | float, evening: float | None
    ) -> tuple[Array, "Posterior"]:
        """The regulariser's reward for a batch, and this posterior with the batch counted. Takes two keys."""
        probs = jax.nn.softmax(logits)
        reward = self.capped(gamma, evening) * regularizer(keys[0], probs, labels)
        # With beta2 inside the counts, XLA adds them in place and never builds their K x K matrix.
        counts = sampled_confusion(keys[1], probs, labels.classes, self.beta2 * labels.shares)
        return reward, self._replace(
            concentration=dirichlet_update(self.concentration, counts, self.beta1, 1)
        )


def regularizer(key: Array, probs: Array, labels: Labels) -> Array:
    return pairwise_total_variation(key, probs, len(probs), labels.weight)


def dirichlet_method(gamma: float, prior: float, memory: float, evening: float | None = None) -> Method:
    def init(key: Array, problem: Problem) -> MethodState:
        return MethodState(
            shared=Posterior(
                *dirichlet_schedule(problem.num_classes, problem.steps, problem.batch_size, prior, memory)
            )
        )

    def loss(
        key: Array, state: MethodState, outputs: Outputs, labels: Labels, progress: Progress
    ) -> tuple[Array, MethodState]:
        keys, posterior = jax.random.split(key, 3), state.shared
        if len(posterior.concentration) <= MAX_CLASSES_TO_SAMPLE:
            matrix, totals = dirichlet_sample(keys[0], posterior.concentration), 1.0
        else:
            matrix, totals = posterior.concentration, posterior.concentration.sum(1) + 1e-30
        fit = labels.mean(lambda logits, y: forward_loss(logits, matrix[:, y] / totals), outputs.logits)
        reward, counted = posterior.observe(keys[1:], outputs.logits, labels, gamma, evening)
        return fit - reward, state._replace(shared=counted)

    return Method(
        loss, init, transition=lambda state: class_level(dirichlet_mean(state.shared.concentration))
    )


def tvd(gamma: Gamma = 0.1, prior: Prior = 30.0, memory: Memory = 0.1) -> Recipe:
    """T drawn from a Dirichlet posterior that counts sampled predictions against labels."""
    return (Stage("tvd", dirichlet_method(gamma, prior, memory)),)


def tvg(
    gamma: Gamma = 0.1,
    matrix_rate: Annotated[float, About("Adam's peak rate for T in a run of 4,000 steps", 0)] = 5e-3,
) -> Recipe:
    """T learned by gradient."""

    def init(key: Array, problem: Problem) -> MethodState:
        return MethodState(
            learned=jnp.log(symmetric_matrix(problem.num_classes, min(0.5, 1 - 1.5 / problem.num_classes)))
        )

    def optimizer(problem: Problem) -> optax.GradientTransformation:
        peak, rise = matrix_rate * 4000 / max(problem.steps, 100), max(problem.steps // 10, 1)
        ramps = [optax.linear_schedule(0, peak, rise), optax.linear_schedule(peak, 0, problem.steps - rise)]
        return optax.adam(optax.join_schedules(ramps, [rise]))

    def loss(
        key: Array, state: MethodState, outputs: Outputs, labels: Labels, progress: Progress
    ) -> tuple[Array, MethodState]:
        matrix = jax.nn.softmax(state.learned)
        fit = labels.mean(lambda logits, y: forward_loss(logits, matrix[:, y]), outputs.logits)
        return fit - gamma * regularizer(key, jax.nn.softmax(outputs.logits), labels), state

    return (
        Stage("tvg", Method(loss, init, optimizer, lambda state: class_level(jax.nn.softmax(state.learned)))),
    )
