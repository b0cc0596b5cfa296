"""The stages that all T-based methods share: train through a frozen T, then revise it by a slack."""

from collections.abc import Callable
from typing import Annotated

import jax
import jax.numpy as jnp
import optax
from jax import Array

from ...core import Transition, forward_loss, revise_transition
from ...models.outputs import Outputs
from ...rows.labels import Labels
from ...support.settings import About
from ..plain import warm_up_stage
from ..protocol import Method, MethodState, Problem, Progress, Stage, on_own_rows, push_rows
from .sources import Source, stored_transition

Revision = Annotated[float, About("share of the epochs that revise T", 0.01, 0.9)]
SlackRate = Annotated[float, About("how far the slack can move in the whole revision", 0, 1)]
RevisionRate = Annotated[float, About("the network's learning rate in the revision, as a share", 0)]

ExampleLoss = Callable[[Array, Array, Array, Array], Array]  # logits, label, T[:, y], T^T p -> loss


def forward_example(logits: Array, label: Array, column: Array, pushed: Array) -> Array:
    return forward_loss(logits, column)


def corrected(
    source: Source,
    example_loss: ExampleLoss,
    transition: Callable[[MethodState], Transition] = stored_transition,
    matrix_column: ExampleLoss = lambda logits, label, column, pushed: column,
) -> Method:
    """Minimises `example_loss` under the source's T. `matrix_column` is the column that it trains with."""

    @on_own_rows
    def loss(
        key: Array, state: MethodState, outputs: Outputs, labels: Labels, progress: Progress
    ) -> tuple[Array, MethodState]:
        bases, weights = batch_transition = transition(state)
        pushed = push_rows(batch_transition, jax.lax.stop_gradient(jax.nn.softmax(outputs.logits)))
        weights = jnp.broadcast_to(weights, (len(pushed), len(bases)))

        def one(logits: Array, label: Array, weights: Array, pushed: Array) -> Array:
            return example_loss(logits, label, Transition(bases, weights).column(label), pushed)

        return labels.mean(one, outputs.logits, weights, pushed), state

    def column(state: MethodState, logits: Array, label: Array) -> Array:
        own = transition(state)
        return matrix_column(logits, label, own.column(label), own.push(jax.nn.softmax(logits)))

    return Method(loss, source.init, transition=transition, column=column)


def first_stage(source: Source, share: float) -> Stage:
    """Cross-entropy where T is still to be estimated, and Forward where it is known."""
    return (
        warm_up_stage(share) if source.start else Stage("warm-up", corrected(source, forward_example), share)
    )


def revised_transition(state: MethodState) -> Transition:
    """Each base plus the slack, made row-stochastic again."""
    bases, weights = stored_transition(state)
    return Transition(jax.vmap(revise_transition, (0, None))(bases, state.learned), weights)


def revision_stage(method: Method, share: float, slack_rate: float, revision_rate: float) -> Stage:
    """Gives `method` a learned K x K slack that starts at 0, and the T of the stage before."""

    def init(key: Array, problem: Problem) -> MethodState:
        return method.init(key, problem)._replace(learned=jnp.zeros((problem.num_classes,) * 2))

    def carry(blank: MethodState, previous: MethodState) -> MethodState:
        return previous._replace(learned=blank.learned)

    # Adam moves an entry by about its rate a step, so this reach does not depend on the stage's length.
    with_slack = method._replace(init=init, optimizer=lambda problem: optax.adam(slack_rate / problem.steps))
    return Stage("revision", with_slack, share, rate_scale=revision_rate, carry=carry)


def remainder(*shares: float) -> float:
    """The main stage's share of the epochs."""
    return max(1 - sum(shares), 0.01)
