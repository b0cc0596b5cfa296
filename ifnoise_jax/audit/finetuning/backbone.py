"""What fine-tuning needs of a pretrained encoder."""

import abc
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ...rows.arrays import PyTree
from ...runtime.hardware import multiplies_in_bfloat16
from ..encoders.frozen import on_every_device, two_at_a_time
from ..inputs.previews import Previews
from ..tasks.interface import Task
from .budget import Reading
from .sequences import Sequences

_LINES_A_STEP = 8


def lines_a_step() -> int:
    devices = jax.local_device_count()
    return -(-_LINES_A_STEP // devices) * devices


class Backbone(abc.ABC):
    """`params` are always those of `module`: the trained layers under "encoder", and the "head"."""

    module: Any
    pretrained: PyTree  # the trained layers, as they come
    head_rate = 2e-3

    def __init__(self, reading: Reading, task: Task) -> None:
        reading.source.require_unchanged()
        self.reading = reading
        self.task = task
        self.outputs = task.units_per_example * task.num_classes

    @abc.abstractmethod
    def read(self, task: Task, previews: Previews) -> Sequences:
        """Of the rows that `task` is bound to."""

    @abc.abstractmethod
    def export(self, params: PyTree, folder: Path) -> None:
        """As `transformers` loads it."""

    def input_form(self) -> str:
        """What the exported network is to be given, in words."""
        return repr(self.reading.columns[0])

    def first_params(self, class_counts: np.ndarray | None = None) -> PyTree:
        """The head starts at the shares of `class_counts` [outputs], which a short fit could not reach."""
        kernel = np.zeros((self.module.encoder.width, self.outputs), np.float32)
        bias = kernel[0] if class_counts is None else np.log1p(class_counts, dtype=np.float32)
        by_unit = bias.reshape(-1, self.task.num_classes)
        centred = by_unit - by_unit.mean(1, keepdims=True)
        return {"encoder": self.pretrained, "head": {"kernel": kernel, "bias": centred.ravel()}}

    @property
    def quick_module(self) -> Any:
        """With bfloat16 products, where those are quicker."""
        products = jnp.bfloat16 if multiplies_in_bfloat16() else jnp.float32
        return self.module.clone(encoder=self.module.encoder.clone(products=products))

    def logits(
        self, params: PyTree, sequences: Sequences, rows: np.ndarray | None = None, may_round: bool = False
    ) -> np.ndarray:
        """[examples, outputs], zero outside `rows`. Unless they `may_round`, every machine's agree."""
        rows = np.arange(len(sequences.lengths)) if rows is None else rows
        forward = on_every_device((self.quick_module if may_round else self.module).apply, {"params": params})
        lines = list(sequences.lines(rows))
        size = lines_a_step()

        def of_batch(start: int) -> tuple[np.ndarray, np.ndarray]:
            inputs, examples = sequences.batch(lines[start : start + size], size)
            return examples, forward(inputs).reshape(*examples.shape, -1)

        logits = np.zeros((sequences.starts[-1], self.outputs), np.float32)
        for examples, own in two_at_a_time(of_batch, range(0, len(lines), size)):
            logits[examples[examples >= 0]] = own[examples >= 0]
        return logits
