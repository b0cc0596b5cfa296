"""The one stage loop. Keys and batch order derive from (key, stage, step), so that resuming is exact."""

import contextlib
import dataclasses
import functools
import itertools
import math
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np
from jax import Array

from ..errors import InputError, Terminated, TrainingError
from ..methods.protocol import MethodState
from ..rows.arrays import PyTree
from ..rows.labels import Labels, SideEvidence
from ..support.progress import ProgressBar
from .checkpoints.fingerprint import own_parts, require_same_parts
from .checkpoints.restoring import restored
from .checkpoints.saving import Checkpoints
from .evaluation import (
    Evaluator,
    NetworkSnapshot,
    observed,
    own_validation_scores,
    validation_scores,
)
from .feed import Feed
from .margins import mean_margins
from .noise_report import has_memorised
from .plan import epoch_order, plan_stages, split_rows
from .record import Record, epoch_score
from .setup import Setup
from .sharding import Layout, placed_like, to_host
from .signals import termination_request
from .stage import StageKeys, compile_step, first_train_state, state_shardings
from .step import TrainState
from .targets import Targets

Monitor = Callable[[NetworkSnapshot], Mapping[str, float]]

_STEPS_BETWEEN_HOST_POLLS = 25
_SECONDS_BETWEEN_LOG_LINES = 60


class Outcome(NamedTuple):
    chosen: NetworkSnapshot
    last: NetworkSnapshot
    record: Record
    resumed_from_step: int | None
    margins: np.ndarray | None


class Batches(Protocol):
    def batches(self, skipped: int) -> Iterator[tuple[PyTree, Labels]]:
        """Each step's inputs and labels, after those that a resumed run has had."""


class Watching(NamedTuple):
    """Neither changes the run."""

    monitor: Monitor | None = None  # adds figures to each epoch's
    callback: Callable[[dict[str, Any]], object] | None = None  # is told them
    progress: bool = False


class Loop:
    """Trains a recipe. With a `stream`, the `inputs` and `targets` are only its first batches."""

    def __init__(
        self,
        key: Array,
        setup: Setup,
        inputs: Any,
        targets: Targets,
        devices: Sequence[Any] | None = None,
        checkpoints: Checkpoints | None = None,
        watching: Watching | None = None,
        stream: Batches | None = None,
    ) -> None:
        recipe = setup.recipe
        module = setup.module
        options = setup.options
        self.key = key
        self.setup = setup
        self.recipe = recipe
        self.options = options
        self.stream = stream
        self.initialize = setup.initializer(inputs)
        self.checkpoints = checkpoints
        self.watching = watching or Watching()
        self.layout = Layout(options.batch_size, devices)
        self.feed = Feed(inputs, self.layout)
        training_rows, validation_rows = split_rows(
            jax.random.fold_in(key, 0), targets, options.validation_share
        )
        plans = plan_stages(recipe, options, targets, training_rows, stream is not None)
        self.learners = setup.learners(plans, targets)
        self.rows_of_stage = [plan.rows for plan in plans]
        if stream and options.margins:
            raise InputError(
                "margins are kept by row, which an iterator cannot name; give arrays or a Grain MapDataset"
            )
        if stream and any(
            jax.tree.leaves(each.method.init(key, each.problem).rows) for each in self.learners
        ):
            raise InputError(
                "this method remembers each row, which an iterator cannot name; give arrays or a Grain "
                "MapDataset, or for the IF methods transition='anchors'"
            )
        self.known = self.layout.replicate((plans[0].problem.labels, targets.side))
        self.targets = targets
        self.validation = targets.validation and (
            Feed(targets.validation[0], self.layout),
            targets.validation[1],
        )
        evaluator = Evaluator(module, self.layout, options.batch_size)
        self._view = functools.partial(
            NetworkSnapshot,
            evaluator,
            self.feed,
            targets.labels,
            training_rows,
            validation_rows,
            targets=targets,
        )
        self.record = Record()
        self.best: tuple[PyTree, MethodState] | None = None

    def run(self) -> Outcome:
        with contextlib.closing(self.checkpoints) if self.checkpoints else contextlib.nullcontext():
            return self._run()

    def _placed(self, state: TrainState) -> TrainState:
        return self.layout.place(state, state_shardings(self.layout, state, self.options.shard))

    def _run(self) -> Outcome:
        state = self._restore()
        self._streamed = self.stream.batches(self.record.total_steps) if self.stream else iter(())
        resumed_from_step = None if state is None else self.record.total_steps
        if state is None:
            state = self._begin_stage(None)
        progress = ProgressBar(
            "Training",
            sum(learner.problem.steps for learner in self.learners),
            self.record.total_steps,
            _SECONDS_BETWEEN_LOG_LINES,
            shown=self.watching.progress and jax.process_index() == 0,
        )
        with contextlib.closing(progress), termination_request(listen=self.checkpoints is not None) as stop:
            while True:
                state = self._run_stage(state, progress, stop)
                if self.record.stage == len(self.recipe) - 1:
                    last = self._snapshot(state)
                    margins = mean_margins(to_host(state.margins)) if self.options.margins else None
                    return Outcome(self._chosen(state), last, self.record, resumed_from_step, margins)
                state = self._begin_stage(state)

    def _snapshot(self, state: TrainState) -> NetworkSnapshot:
        method = self.recipe[self.record.stage].method
        return self._view(state.model_variables, method, *to_host((state.method, state.reader)))

    def _chosen(self, state: TrainState) -> NetworkSnapshot:
        if self.best is None:
            return self._snapshot(state)
        variables, method_state = self.best
        placed = self.layout.place(variables, self.layout.shardings(variables, self.options.shard))
        return dataclasses.replace(self._snapshot(state), variables=placed, state=method_state)

    def _begin_stage(self, before: TrainState | None) -> TrainState:
        index = 0 if before is None else self.record.stage + 1
        stage = self.recipe[index]
        learner = self.learners[index]
        record = Record(index, total_steps=self.record.total_steps, history=self.record.history)
        if (
            before is not None
            and stage.joins_schedule
            and self.recipe[index - 1].choose == stage.choose == "hard_loss"
        ):
            # One run in two stages. It goes back only from memorising, to an epoch that stays the one to
            # beat.
            if has_memorised(to_host(before.method.shared)) and self.best:
                record.best_score, record.best_epoch = self.record.best_score, self.record.best_epoch
            else:
                self.best = None
        previous = None if before is None else self._chosen(before)
        keys = StageKeys.derive(self.key, index)
        same_optimizer = learner.optimizer is self.learners[index - 1].optimizer
        state = first_train_state(keys, stage, learner, self.initialize, previous, before, same_optimizer)
        self.record = record
        self.best = None if record.best_score is None else (state.model_variables, state.method)
        return self._placed(state)

    def _run_stage(self, state: TrainState, progress: ProgressBar, stop: threading.Event) -> TrainState:
        learner = self.learners[self.record.stage]
        keys = StageKeys.derive(self.key, self.record.stage)
        step = compile_step(learner, self.layout, self.feed.resident is not None, state)
        where = jax.tree.map(lambda leaf: leaf.sharding, state)
        end_epoch = jax.jit(learner.end_epoch, donate_argnums=0, out_shardings=where)
        key_data = self.layout.replicate(jax.random.key_data(keys.steps))
        doing = f"Stage {self.recipe[self.record.stage].name}"
        progress.describe(doing)
        while not self.record.stage_done:
            epoch, done = divmod(int(state.step), learner.steps_per_epoch)
            for batch in self._batches(keys.order, epoch, done, learner.steps_per_epoch):
                self._stop_if_asked(state, stop)
                state = step(state, key_data, *batch)
                self.feed.pace(state.step, self.stream is not None)
                self.record.total_steps += 1
                progress.advance()
            loss = float(state.loss_sum) / learner.steps_per_epoch
            state, scores = self._evaluated(end_epoch(state, self.known[0]))
            self._close_epoch(state, epoch, {"loss": loss, **scores})
            self._save(state)
            progress.describe(f"{doing}, loss {loss:.3f}")
        return state

    def _evaluated(self, state: TrainState) -> tuple[TrainState, dict[str, float]]:
        """The state once the method has read the held-out rows, and the scores that choose the epoch."""
        snapshot = self._snapshot(state)
        held_out = snapshot.held_out()
        method = observed(snapshot, held_out, self.learners[self.record.stage].steps_per_epoch)
        if method is not snapshot.state:
            state = state._replace(method=placed_like(method, state.method))
        if self.validation:
            feed, labels = self.validation
            logits = snapshot.evaluator(snapshot.variables, feed)
            return state, own_validation_scores(logits, labels, self.targets.class_weights)
        return state, validation_scores(dataclasses.replace(snapshot, state=method), held_out)

    def _batches(self, key: Array, epoch: int, done: int, steps: int) -> Iterable[tuple[Any, Any, PyTree]]:
        if self.stream:
            rest = itertools.islice(self._streamed, steps - done)
            return (
                (None, (self.layout.replicate(labels), SideEvidence()), self.layout.from_shares(inputs))
                for inputs, labels in rest
            )
        order = epoch_order(key, epoch, self.rows_of_stage[self.record.stage], self.options)
        on_device = self.layout.replicate(order)
        return ((on_device, self.known, block) for block in self.feed.blocks(order[done:]))

    def _stop_if_asked(self, state: TrainState, stop: threading.Event) -> None:
        polling = self.layout.processes == 1 or self.record.total_steps % _STEPS_BETWEEN_HOST_POLLS == 0
        if self.checkpoints and polling and self.layout.any_process(stop.is_set()):
            self._save(state)
            raise Terminated(
                f"stopped by SIGTERM at step {self.record.total_steps}, which is saved; resume it"
            )

    def _close_epoch(self, state: TrainState, epoch: int, scores: dict[str, float]) -> None:
        record = self.record
        stage = self.recipe[self.record.stage]
        snapshot = self._snapshot(state)
        number = len(record.history) + 1
        if not all(map(math.isfinite, scores.values())) or not _all_finite(state.variables):
            raise TrainingError(
                f"the loss turned NaN or infinite in epoch {number} (stage {stage.name}); "
                "lower the learning rate or rescale the inputs"
            )
        score = epoch_score(stage, scores)
        if score is None:
            record.best_epoch = number
        elif record.best_score is None or score >= record.best_score:
            record.best_score = score
            record.best_epoch = number
            self.best = to_host(state.model_variables), snapshot.state
        out_of_patience = min(number - record.best_epoch, epoch + 1) >= (self.options.patience or math.inf)
        record.stage_done = out_of_patience or epoch + 1 == self.learners[record.stage].problem.epochs
        may_be_kept = record.stage_done or (score is not None and record.best_epoch == number)
        if self.watching.monitor and (may_be_kept or number % self.options.monitor_every == 0):
            scores |= self.watching.monitor(snapshot)
        record.history.append({"epoch": number, "stage": stage.name, **scores})
        if self.watching.callback and jax.process_index() == 0:
            self.watching.callback(dict(record.history[-1]))

    def _save(self, state: TrainState) -> None:
        if self.checkpoints:
            trees = {"state": to_host(state), "best": self.best}
            record = {"loop": dataclasses.asdict(self.record)}
            self.checkpoints.save(self.record.total_steps, trees, {**record, "own_parts": self._own_parts})

    @functools.cached_property
    def _own_parts(self) -> dict[str, str]:
        return own_parts(
            self.setup,
            self.learners,
            self.initialize,
            self.feed.inputs[np.zeros(self.options.batch_size, int)],
        )

    def _restore(self) -> TrainState | None:
        stored = self.checkpoints.load() if self.checkpoints else None
        step = stored[1]["loop"]["total_steps"] if stored else 0
        self.layout.require_agreement(step, "the processes see different checkpoints; share the run folder")
        if stored is None:
            return None
        leaves, about = stored
        require_same_parts(about.get("own_parts", {}), self._own_parts)
        index = about["loop"]["stage"]
        learner = self.learners[index]
        blank = learner.method.init(self.key, learner.problem)
        shape = jax.eval_shape(learner.initial_state, self.initialize(self.key), blank)
        self.record, state, self.best = restored(leaves, about, self.recipe[index], shape, blank)
        return self._placed(state)


def _all_finite(tree: PyTree) -> bool:
    return all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(to_host(tree)))
