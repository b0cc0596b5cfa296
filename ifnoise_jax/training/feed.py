"""How inputs reach the devices: kept there when they fit, else streamed through Grain."""

import collections
import itertools
import os
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..rows.arrays import PyTree
from ..rows.sources import Tree
from .sharding import Layout

_RESIDENT_BYTES = 2**31
_READERS = min(os.cpu_count() or 1, 32)
_READ_AHEAD = 2


class Feed:
    """`inputs` is an array, or anything with a length and a shape that an array of row numbers indexes."""

    def __init__(self, inputs: Any, layout: Layout) -> None:
        self.inputs = inputs
        self.layout = layout
        arrays = inputs.arrays if isinstance(inputs, Tree) else inputs
        sizes = [leaf.nbytes if type(leaf) is np.ndarray else np.inf for leaf in jax.tree.leaves(arrays)]
        self.resident = (
            layout.replicate(arrays) if sum(sizes) <= _RESIDENT_BYTES and layout.processes == 1 else None
        )
        self._queued: collections.deque[Array] = collections.deque()

    def __len__(self) -> int:
        return len(self.inputs)

    def blocks(self, order: np.ndarray) -> Iterable[PyTree]:
        """For each line of `order` [steps, B], the arrays from which `select` takes that batch."""
        if self.resident is not None:
            return itertools.repeat(self.resident, len(order))
        import grain

        own = self.layout.own_share(np.where(order < 0, ~order, order))
        batches = grain.MapDataset.range(len(own)).map(lambda step: self.inputs[own[step]])
        reading = grain.ReadOptions(num_threads=_READERS, prefetch_buffer_size=max(_READERS, _READ_AHEAD))
        return map(self.layout.from_shares, batches.to_iter_dataset(reading))

    def pace(self, result: Array, streamed: bool = False) -> None:
        """Lets the host run a few streamed batches ahead of the devices, and no more."""
        if streamed or self.resident is None:
            self._queued.append(result + 0)  # the next step is given `result`'s own buffer
            if len(self._queued) > _READ_AHEAD:
                self._queued.popleft().block_until_ready()
        self.layout.pace(result)


def select(layout: Layout, block: PyTree, rows: Array, resident: bool) -> PyTree:
    """Inside `jit`: the batch's inputs, split over the devices."""
    if resident:
        block = jax.tree.map(lambda leaf: jnp.take(leaf, layout.shard(rows), axis=0, mode="clip"), block)
    return layout.shard(block)
