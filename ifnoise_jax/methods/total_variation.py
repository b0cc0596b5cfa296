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
    forward_loss,
    symmetric_matrix,
    total_variation,
)
from ..core.compact import add_counts
from ..core.devices import named_axes
from ..core.keys import example_keys
from ..core.simplex import sample_class
from ..core.total_variation import mean_over_pairs
from ..models.outputs import Outputs
from ..rows.labels import Labels
from ..support.settings import About
from .protocol import (
    Method,
    MethodState,
    Problem,
    Progress,
    Recipe,
    Stage,
    class_level,
    on_own_rows,
)
from .shared.guarded import Evening, Guarded, Published

Gamma = Annotated[float, About("weight of the total-variation regulariser", 0)]
DirichletGamma = Annotated[float | None, About("weight of the regulariser: 2, or 0.1 if published", 0)]
DirichletPrior = Annotated[float | None, About("the first weight of T = I: 300, or 30 if published", 1e-3)]
Memory = Annotated[
    float | None, About("the share of the run that the counts remember: 0.05, or 0.1 if published", 1e-3)
]

# A draw costs K^2 gamma variates a step; past this many classes the mean stands in for it.
MAX_CLASSES_TO_SAMPLE = 128


class Posterior(NamedTuple):
    concentration: Array
    beta1: Array
    beta2: Array


def regularizer(key: Array, probs: Array, labels: Labels) -> Array:
    return mean_over_pairs(key, total_variation, probs, labels.weight, 1)


def dirichlet_method(gamma: float, prior: float, memory: float) -> Method:
    """TVD as published."""

    def init(key: Array, problem: Problem) -> MethodState:
        return MethodState(
            shared=Posterior(
                *dirichlet_schedule(problem.num_classes, problem.steps, problem.batch_size, prior, memory)
            )
        )

    @on_own_rows
    def loss(
        key: Array, state: MethodState, outputs: Outputs, labels: Labels, progress: Progress
    ) -> tuple[Array, MethodState]:
        keys = jax.random.split(key, 3)
        posterior = state.shared
        if len(posterior.concentration) <= MAX_CLASSES_TO_SAMPLE:
            matrix = dirichlet_sample(keys[0], posterior.concentration)
            totals = 1.0
        else:
            matrix = posterior.concentration
            totals = posterior.concentration.sum(1) + 1e-30
        fit = labels.mean(lambda logits, y: forward_loss(logits, matrix[:, y] / totals), outputs.logits)
        probs = jax.nn.softmax(outputs.logits)
        drawn = jax.vmap(sample_class)(example_keys(keys[2], len(probs), named_axes().rows), probs)
        concentration = add_counts(
            posterior.concentration,
            drawn[:, None],
            labels.classes,
            posterior.beta2 * labels.shares,
            posterior.beta1,
        )
        counted = posterior._replace(concentration=concentration)
        return fit - gamma * regularizer(keys[1], probs, labels), state._replace(shared=counted)

    return Method(
        loss, init, transition=lambda state: class_level(dirichlet_mean(state.shared.concentration))
    )


def _or(given: float | None, default: float) -> float:
    return default if given is None else given


def guarded_tv(gamma: float | None, prior: float | None, memory: float | None, evening: float) -> Guarded:
    usual = Guarded(gamma=_or(gamma, 2.0), evening=evening)
    return usual._replace(prior=_or(prior, usual.prior), memory=_or(memory, usual.memory))


def tvd(
    gamma: DirichletGamma = None,
    prior: DirichletPrior = None,
    memory: Memory = None,
    evening: Evening = 0.2,
    published: Published = False,
) -> Recipe:
    """The total-variation regulariser, with T counted from the predictions and the labels."""
    if published:
        return (Stage("tvd", dirichlet_method(_or(gamma, 0.1), _or(prior, 30.0), _or(memory, 0.1))),)
    return (guarded_tv(gamma, prior, memory, evening).stage("tvd", 0, 1),)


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
        peak = matrix_rate * 4000 / max(problem.steps, 100)
        rise = max(problem.steps // 10, 1)
        ramps = [
            optax.linear_schedule(0, peak, rise),
            optax.linear_schedule(peak, 0.1 * peak * problem.endless, problem.steps - rise),
        ]
        return optax.adam(optax.join_schedules(ramps, [rise]))

    @on_own_rows
    def loss(
        key: Array, state: MethodState, outputs: Outputs, labels: Labels, progress: Progress
    ) -> tuple[Array, MethodState]:
        matrix = jax.nn.softmax(state.learned)
        fit = labels.mean(lambda logits, y: forward_loss(logits, matrix[:, y]), outputs.logits)
        return fit - gamma * regularizer(key, jax.nn.softmax(outputs.logits), labels), state

    return (
        Stage("tvg", Method(loss, init, optimizer, lambda state: class_level(jax.nn.softmax(state.learned)))),
    )
