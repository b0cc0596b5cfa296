"""How inputs reach the devices: kept there when they fit, else streamed through Grain."""

import itertools
from collections.abc import Iterable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from .sharding import Layout

_RESIDENT_BYTES = 2**31
_READ_AHEAD = 2


class Feed:
    """`inputs` is an array, or anything with a length and a shape that an array of row numbers indexes."""

    def __init__(self, inputs: Any, layout: Layout) -> None:
        self.inputs, self.layout = inputs, layout
        fits = type(inputs) is np.ndarray and inputs.nbytes <= _RESIDENT_BYTES
        self.resident = layout.replicate(inputs) if fits and layout.processes == 1 else None

    def __len__(self) -> int:
        return len(self.inputs)

    def blocks(self, order: np.ndarray) -> Iterable[Array]:
        """For each line of `order` [steps, B], the array from which `select` takes that batch."""
        if self.resident is not None:
            return itertools.repeat(self.resident, len(order))
        import grain

        own = self.layout.own_share(np.where(order < 0, ~order, order))
        batches = grain.MapDataset.range(len(own)).map(lambda step: np.asarray(self.inputs[own[step]]))
        reading = grain.ReadOptions(num_threads=_READ_AHEAD, prefetch_buffer_size=_READ_AHEAD)
        return map(self.layout.from_shares, batches.to_iter_dataset(reading))

    def pace(self, result: Any) -> None:
        """Keeps the host from queueing streamed batches faster than the devices use them."""
        if self.resident is None:
            result.block_until_ready()
        self.layout.pace(result)


def select(layout: Layout, block: Array, rows: Array, resident: bool) -> Array:
    """Inside `jit`: the batch's inputs, split over the devices."""
    return layout.shard(jnp.take(block, layout.shard(rows), axis=0, mode="clip") if resident else block)
