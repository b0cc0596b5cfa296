"""How a correction steps through a recipe's stages, on a global batch of class logits."""

import functools
import warnings
import zlib
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ...core import CompactMatrix, bayes_posterior
from ...core.compact import Matrix, add_counts, as_shares, empty_matrix
from ...core.devices import batch_sum, row_gradient, row_shares
from ...core.simplex import normalize
from ...core.wide_rows import class_sum, top_classes
from ...errors import InputError
from ...methods.protocol import MethodState, Problem, Recipe, class_level, label_columns
from ...methods.shared.guard_state import GuardState
from ...methods.shared.label_reader import LabelReader
from ...methods.shared.stepping import Stepper, first_method_state
from ...rows.labels import Labels, SideEvidence
from ..verdicts import doubted
from .batches import LogitBatch
from .state import FORMAT_VERSION, CorrectionState, StageSpan, Verdicts

_MEMORY = 0.1


def _warn_if_due(name: str, is_due: Array) -> None:
    message = f"the stage {name!r} is due, but waits for correction.estimate; until then nothing is corrected"
    jax.lax.cond(
        is_due, lambda: jax.debug.callback(lambda: warnings.warn(message, stacklevel=1)), lambda: None
    )


class Stages:
    def __init__(
        self, recipe: Recipe, problems: list[Problem], reader: LabelReader, knows_rows: bool, name: str
    ) -> None:
        self.reader = reader
        self.recipe = recipe
        self.knows_rows = knows_rows
        self.kind = np.array([FORMAT_VERSION, zlib.crc32(name.encode()) >> 1], np.int32)
        self.aside_share = problems[0].distinct_rows[1] / sum(problems[0].distinct_rows)
        self.num_classes = problems[0].num_classes
        self.steppers = [
            Stepper(stage.method, problem) for stage, problem in zip(recipe, problems, strict=True)
        ]
        self.firsts = np.cumsum([0, *(problem.steps for problem in problems)])
        self.spans = tuple(
            StageSpan(
                stage.name,
                int(first),
                bool(first and stage.start and not stage.carry),
                bool(first and stage.restart),
            )
            for stage, first in zip(recipe, self.firsts, strict=False)
        )

    def _is_set_aside(self, batch: LogitBatch) -> Array:
        """[B], by Fibonacci hashing, which spreads them evenly over any order of the rows."""
        hashes = (batch.rows.astype(jnp.uint32) + 1) * np.uint32(2654435769)
        return hashes < np.uint32(self.aside_share * 2**32 if batch.is_named is not None else 0)

    def init(self, key: Array) -> CorrectionState:
        methods = []
        for stage, stepper in zip(self.recipe, self.steppers, strict=True):
            state = jax.tree.map(jnp.asarray, first_method_state(key, stage, stepper.problem, None))
            methods.append((state, stepper.first_optimizer(state)))
        zero = jnp.zeros((), jnp.int32)
        rate = jnp.float32(self.recipe[0].rate_scale)
        confusion = empty_matrix(self.num_classes, self.steppers[0].problem.compact)
        return CorrectionState(
            zero,
            zero,
            rate,
            jnp.float32(0),
            confusion,
            tuple(methods),
            self.reader.init(),
            jnp.asarray(self.kind),
        )

    @functools.cached_property
    def reads_shortlists(self) -> bool:
        """Whether every stage's loss looks only at each row's likeliest classes."""
        shared = [method.shared for method, _ in jax.eval_shape(self.init, jax.random.key(0)).methods]
        return all(
            isinstance(each, GuardState) and isinstance(each.tally.sure, CompactMatrix) for each in shared
        )

    def entered(self, state: CorrectionState, index: int, method: MethodState) -> CorrectionState:
        method = jax.tree.map(lambda new, old: jnp.asarray(new, old.dtype), method, state.methods[index][0])
        methods = (
            *state.methods[:index],
            (method, self.steppers[index].first_optimizer(method)),
            *state.methods[index + 1 :],
        )
        return state._replace(
            stage=jnp.int32(index), rate_scale=jnp.float32(self.recipe[index].rate_scale), methods=methods
        )

    def _in_its_stage(self, function: Callable[..., Any], state: CorrectionState, *arguments: Any) -> Any:
        branches = [functools.partial(function, index) for index in range(len(self.recipe))]
        return jax.lax.switch(state.stage, branches, jax.lax.stop_gradient(state), *arguments)

    def _advanced(self, index: int, state: CorrectionState) -> CorrectionState:
        """Into the next stage, once it is due, if that needs no pass over the data."""
        if index + 1 == len(self.recipe):
            return state
        following = self.recipe[index + 1]
        blank = state.methods[index + 1][0]
        first = self.firsts[index + 1]
        if self.spans[index + 1].needs_estimate:
            # An accelerator's step must not call the host.
            jax.lax.platform_dependent(
                state.step == first + 1,
                cpu=functools.partial(_warn_if_due, following.name),
                default=lambda _: None,
            )
            return state
        carry = following.carry or (lambda blank, previous: blank)
        return jax.lax.cond(
            state.step >= first,
            lambda: self.entered(state, index + 1, carry(blank, state.methods[index][0])),
            lambda: state,
        )

    def _step(
        self, index: int, state: CorrectionState, key: Array, batch: LogitBatch, aside: Array | None
    ) -> tuple[Array, CorrectionState]:
        stepper = self.steppers[index]._replace(soft=batch.side.soft is not None)
        step = state.step - self.firsts[index]
        rows = (
            batch.outputs,
            batch.weighted_labels,
            batch.rows,
            step,
            batch.weights > 0,
            batch.weights,
            aside,
        )
        loss, method, optimizer = stepper.step_alone(
            key, state.methods[index][0], state.methods[index][1], *rows
        )
        if stepper.method.end_epoch:
            close = functools.partial(
                stepper.end_epoch, labels=jax.tree.map(jnp.asarray, stepper.problem.labels), last_step=step
            )
            method = jax.lax.cond((step + 1) % stepper.steps_per_epoch == 0, close, lambda same: same, method)
        methods = (*state.methods[:index], (method, optimizer), *state.methods[index + 1 :])
        return loss, self._advanced(index, state._replace(step=state.step + 1, methods=methods))

    def _is_in_range(self, batch: LogitBatch) -> Array:
        """[B]. A gather would clamp a label or a row number that is out of range, without a word."""
        given = batch.weighted_labels
        is_known = (batch.rows < self.steppers[0].problem.num_rows) | (not self.knows_rows)
        is_good = (
            (given.classes * (given.shares > 0) < self.num_classes).all(1) & (batch.weights >= 0) & is_known
        )
        truth, annotators, _ = batch.side
        if truth is not None:
            is_good &= (truth < self.num_classes) | (batch.weights == 0)
        if annotators is not None:
            if not self.reader.num_annotators:
                raise InputError("to learn each annotator's matrix, give make_correction num_annotators=")
            is_listed = (annotators >= 0) & (annotators < self.reader.num_annotators)
            is_good &= (is_listed | (given.shares == 0)).all(1)
        return is_good

    def _without_bad_rows(self, batch: LogitBatch) -> tuple[LogitBatch, Array]:
        """Also gives a factor for the loss: NaN if there were any."""
        logits, features = jax.lax.stop_gradient(batch.outputs)
        is_broken = class_sum(1 * ~(logits < jnp.inf).all(1)) + (
            class_sum(1 * (logits > -jnp.inf).any(1)) == 0
        )
        is_good = (
            self._is_in_range(batch)
            & (is_broken == 0)
            & jnp.isfinite(features).all(1)
            & jnp.isfinite(batch.weights)
        )
        outputs, labels = jax.tree.map(
            lambda each: jnp.where(is_good[:, None], each, 0), (batch.outputs, batch.labels)
        )
        kept = batch._replace(outputs=outputs, labels=labels, weights=jnp.where(is_good, batch.weights, 0))
        return kept, jnp.where(batch_sum(jnp.sum(~is_good)) > 0, jnp.nan, 1)

    def loss(self, key: Array, state: CorrectionState, batch: LogitBatch) -> tuple[Array, CorrectionState]:
        batch, unless_bad = self._without_bad_rows(batch)
        # The methods count rows, so the weights' scale must not pass for more or fewer of them.
        usual = jax.lax.stop_gradient(batch_sum(row_shares(1.0 * (batch.weights > 0)) @ batch.weights))
        batch = batch._replace(weights=batch.weights / jnp.where(usual > 0, usual, 1))
        state = jax.lax.stop_gradient(state)
        reader = self.reader.learn(
            state.reader, batch.outputs, batch.labels, batch.side, batch.weights, batch.named_rows
        )
        read = self.reader.read(reader, batch.outputs, batch.labels, batch.side)
        given = jax.lax.stop_gradient(read.labels.scaled(batch.weights))
        is_aside = self._is_set_aside(batch)
        if batch.side.truth is not None:
            is_aside &= batch.side.truth < 0
        trained = batch._replace(
            labels=read.labels,
            weights=batch.weights * ~is_aside,
            side=SideEvidence(soft=jnp.ones(len(is_aside), bool) if read.soft else None),
        )
        loss, state = self._in_its_stage(self._step, state, key, trained, given.shares * is_aside[:, None])
        loss = read.scaled(trained.weights).total(loss, batch.outputs.logits)
        given = given.decided() if read.soft else given
        predicted = top_classes(batch.outputs.logits, 1)
        memory = np.exp(-1 / (_MEMORY * self.firsts[-1]))
        return loss * unless_bad, state._replace(
            reader=reader,
            agreement=given.average(predicted == given.classes),
            confusion=add_counts(state.confusion, predicted, *given, float(memory)),
        )

    def losses(self, key: Array, state: CorrectionState, batch: LogitBatch) -> tuple[Array, CorrectionState]:
        """Read from how the mean moves with each row's weight, so that any method has them."""

        def loss(factors: Array) -> tuple[Array, CorrectionState]:
            return self.loss(key, state, batch._replace(weights=factors * batch.weights))

        (mean, state), gradient = jax.value_and_grad(loss, has_aux=True)(
            1 + 0 * jax.lax.stop_gradient(batch.weights)
        )
        shares = row_shares(batch.counts)
        excess = jnp.where(shares > 0, row_gradient(gradient) / jnp.where(shares > 0, shares, 1), 0)
        return jnp.where(shares > 0, mean + (excess - batch_sum(shares @ excess)), 0), state

    def _transition(self, index: int, state: CorrectionState, method: MethodState) -> Any:
        if transition := self.recipe[index].method.transition:
            return transition(method)
        counted = as_shares(state.confusion)
        return counted if isinstance(counted, CompactMatrix) else class_level(counted)

    def _likelihood(self, index: int, state: CorrectionState, batch: LogitBatch) -> Array:
        method = state.methods[index][0]
        own = method._replace(rows=jax.tree.map(lambda table: table[batch.rows], method.rows))
        if likelihood := self.recipe[index].method.likelihood:
            return likelihood(own, batch.outputs, batch.weighted_labels)
        return label_columns(self._transition(index, state, own), batch.labels)

    def judge(self, state: CorrectionState, batch: LogitBatch) -> Verdicts:
        labels = batch.labels
        if batch.side.soft is not None and labels.classes.shape[1] > 2:
            labels = Labels(labels.decided().classes, labels.weight[:, None])
        batch = batch._replace(labels=labels)
        probs = jax.nn.softmax(batch.outputs.logits)
        columns = doubted(self._in_its_stage(self._likelihood, state, batch))
        by_label = jax.vmap(jax.vmap(bayes_posterior, (None, 0)))(probs, columns)
        shares = normalize(batch.weighted_labels.shares, 0)[..., None]
        by_method = jnp.where(shares.sum(1) > 0, (shares * by_label).sum(1), probs)
        posterior = self.reader.judge(
            state.reader, by_method, batch.outputs, labels, batch.side, batch.weights, batch.named_rows
        )
        classes = jnp.arange(self.num_classes)
        if batch.side.annotators is None:
            by_label += (posterior - by_method)[:, None]
            error = (shares * by_label * (classes != labels.classes[..., None])).sum((1, 2))
        else:
            commonest = (labels.dense(self.num_classes) + 1e-4 * posterior).argmax(1, keepdims=True)
            error = shares.sum((1, 2)) * (posterior * (classes != commonest)).sum(1)
        error = jnp.clip(error, 0, 1)
        return Verdicts(
            jnp.where(batch_sum(jnp.sum(~self._is_in_range(batch))) > 0, jnp.nan, error),
            posterior,
            posterior.argmax(1),
        )

    def _matrix(self, index: int, state: CorrectionState) -> Matrix:
        transition = self._transition(index, state, state.methods[index][0])
        if isinstance(transition, CompactMatrix):
            return transition if self.steppers[0].problem.compact else transition.dense()
        bases, weights = transition
        return transition._replace(weights=weights.reshape(-1, len(bases)).mean(0)).matrix()

    def matrix(self, state: CorrectionState, annotator: Any = None) -> Matrix:
        if annotator is None:
            return state.reader.matrix(self._in_its_stage(self._matrix, state))
        if not self.reader.num_annotators or self.reader.compact:
            raise InputError("an annotator's matrix needs num_annotators=, and a head that is not compact")
        if isinstance(annotator, int) and not 0 <= annotator < self.reader.num_annotators:
            raise InputError(f"annotators run from 0 to {self.reader.num_annotators - 1}, not to {annotator}")
        return state.reader.annotators.matrix(annotator)
