"""What fine-tuning needs of a pretrained encoder."""

import abc
from pathlib import Path
from typing import Any

import jax
import numpy as np

from ...rows.arrays import PyTree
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

    def first_params(self) -> PyTree:
        kernel = np.zeros((self.module.encoder.width, self.outputs), np.float32)
        return {"encoder": self.pretrained, "head": {"kernel": kernel, "bias": kernel[0]}}

    def logits(self, params: PyTree, sequences: Sequences, rows: np.ndarray | None = None) -> np.ndarray:
        """[examples, outputs], in float32 on any machine. They are zero outside `rows`."""
        rows = np.arange(len(sequences.lengths)) if rows is None else rows
        forward = on_every_device(self.module.apply, {"params": params})
        lines = list(sequences.lines(rows))
        size = lines_a_step()

        def of_batch(start: int) -> tuple[np.ndarray, np.ndarray]:
            inputs, examples = sequences.batch(lines[start : start + size], size)
            return examples, forward(inputs).reshape(*examples.shape, -1)

        logits = np.zeros((sequences.starts[-1], self.outputs), np.float32)
        for examples, own in two_at_a_time(of_batch, range(0, len(lines), size)):
            logits[examples[examples >= 0]] = own[examples >= 0]
        return logits
