"""One fit of the network to soft targets, by the library's training loop."""

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from ...methods.protocol import Method, MethodState, Progress, Stage, on_own_rows
from ...models.outputs import Outputs
from ...rows.arrays import PyTree
from ...rows.labels import Labels
from ...rows.sources import Tree
from ...training.checkpoints.saving import Checkpoints
from ...training.loop import Loop
from ...training.options import SCHEDULES, Options
from ...training.setup import Setup
from ...training.sharding import to_host
from ...training.targets import Targets
from .backbone import Backbone, lines_a_step
from .sequences import Line, Sequences

_RATE = 1.5e-4  # for an encoder of the next size; a larger one takes less
_WIDTH = 384
_DEPTH = 6
_STEPS_A_CHECKPOINT = 100


class Lesson(NamedTuple):
    """The lines of a fit in order, and the `targets` [examples, outputs], each scaled by its weight."""

    lines: list[Line]
    targets: np.ndarray
    class_counts: np.ndarray  # [outputs]: the sum of its rows' targets

    @classmethod
    def of(
        cls,
        generator: np.random.Generator,
        sequences: Sequences,
        rows: np.ndarray,
        epochs: float,
        targets: np.ndarray,
    ) -> "Lesson":
        lines: list[Line] = []
        for epoch in range(int(np.ceil(epochs))):
            packed = list(sequences.lines(generator.permutation(rows)))
            kept = int(np.ceil(min(epochs - epoch, 1) * len(packed)))
            lines += [packed[place] for place in generator.permutation(len(packed))[:kept]]
        is_in = np.isin(np.arange(len(sequences.lengths)), rows).repeat(np.diff(sequences.starts))
        return cls(lines, targets, targets[is_in].sum(0))

    @property
    def checkpoints(self) -> int:
        return 1 + len(self.lines) // (lines_a_step() * _STEPS_A_CHECKPOINT)

    @property
    def steps(self) -> int:
        """The same number lie between each two checkpoints."""
        return -(-len(self.lines) // (lines_a_step() * self.checkpoints)) * self.checkpoints


class _LessonStream(NamedTuple):
    sequences: Sequences
    lesson: Lesson
    advance: Callable[[int], None]

    def batch(self, step: int) -> tuple[dict[str, Any], Labels]:
        size = lines_a_step()
        lines = self.lesson.lines
        inputs, examples = self.sequences.batch(
            [lines[place % len(lines)] for place in range(step * size, (step + 1) * size)], size
        )
        shares = self.lesson.targets[examples] * (examples >= 0)[..., None]
        return inputs, Labels(np.zeros((size, 1), np.int32), shares.reshape(size, -1).astype(np.float32))

    def batches(self, skipped: int) -> Iterator[tuple[dict[str, Any], Labels]]:
        self.advance(skipped)
        for step in itertools.count(skipped):
            self.advance(1)
            yield self.batch(step)


def _cross_entropy(num_classes: int) -> Method:
    """Over every unit of every slot. The labels' shares are laid out as the logits are."""

    @on_own_rows
    def loss(
        key: Array, state: MethodState, outputs: Outputs, labels: Labels, progress: Progress
    ) -> tuple[Array, MethodState]:
        by_unit = outputs.logits.reshape(len(outputs.logits), -1, num_classes)
        return labels.average(-jax.nn.log_softmax(by_unit).reshape(outputs.logits.shape)), state

    return Method(loss)


def _ramp(steps: int) -> optax.GradientTransformation:
    """Warm-up and linear decay. The length is in the state, so every fit runs one compiled program."""

    def update(updates: PyTree, state: Array, params: PyTree = None) -> tuple[PyTree, Array]:
        done, total = state
        return optax.tree.scale(SCHEDULES["ramp"]((done + 0.5) / total), updates), state.at[0].add(1)

    return optax.GradientTransformation(lambda params: jnp.array([0, steps]), update)  # type: ignore[arg-type]


def _optimizer(backbone: Backbone, steps: int) -> optax.GradientTransformation:
    encoder = backbone.module.encoder
    rate = _RATE * min(_WIDTH / encoder.width * (_DEPTH / encoder.depth) ** 0.5, 1)
    by_part = {"encoder": optax.adamw(rate, weight_decay=0.01), "head": optax.adam(backbone.head_rate)}
    return optax.chain(optax.partition(by_part, {name: name for name in by_part}), _ramp(steps))  # type: ignore[arg-type]


def fitted(
    backbone: Backbone,
    params: PyTree,
    sequences: Sequences,
    lesson: Lesson,
    folder: Path,
    advance: Callable[[int], None],
) -> PyTree:
    """The parameters after the lesson. A long one keeps checkpoints in `folder`, and continues from them."""
    stream = _LessonStream(sequences, lesson, advance)
    inputs, labels = stream.batch(0)
    options = Options(
        epochs=lesson.checkpoints,
        epoch_steps=lesson.steps // lesson.checkpoints,
        batch_size=lines_a_step(),
        schedule="constant",
        validation_share=0.0,
    )
    setup = Setup(
        recipe=(Stage("fine-tuning", _cross_entropy(backbone.task.num_classes), choose="last"),),
        module=backbone.quick_module,
        options=options,
        optimizer=_optimizer(backbone, lesson.steps),
        architecture=None,
        settings=dict.fromkeys(("method", "model", "optimizer", "augment"), "fine-tuning"),
        weights={"params": params},
    )
    checkpoints = Checkpoints(folder, {"steps": lesson.steps}) if lesson.checkpoints > 1 else None
    targets = Targets(labels, labels.shares.shape[1])
    loop = Loop(
        jax.random.key(0), setup, Tree(inputs), targets, jax.local_devices(), checkpoints, stream=stream
    )
    return to_host(loop.run().last.variables["params"])
