"""Where arrays live: the batch is split over the devices, and so may the parameters be."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from ..errors import InputError
from ..rows.arrays import PyTree


class Layout:
    """A one-axis mesh over as many devices as divide the batch evenly."""

    def __init__(self, batch_size: int, devices: Sequence[Any] | None = None) -> None:
        devices = sorted(devices or jax.devices(), key=lambda device: device.process_index)
        self.processes = len({device.process_index for device in devices})
        if self.processes > 1 and batch_size % len(devices):
            raise InputError(f"batch_size {batch_size} must be a multiple of the {len(devices)} devices")
        self.device_count = max(count for count in range(1, len(devices) + 1) if batch_size % count == 0)
        mesh = Mesh(np.array(devices[: self.device_count]), ("batch",), axis_types=(AxisType.Auto,))
        self.replicated = NamedSharding(mesh, PartitionSpec())
        self.split = NamedSharding(mesh, PartitionSpec("batch"))

    def replicate(self, tree: PyTree) -> PyTree:
        """Puts a host value, the same in every process, on every device."""
        return jax.tree.map(
            lambda leaf: jax.make_array_from_process_local_data(self.replicated, np.asarray(leaf)), tree
        )

    def _split_widest(self, leaf: Any) -> NamedSharding:
        axes = [axis for axis, size in enumerate(leaf.shape) if size % self.device_count == 0]
        if not axes:
            return self.replicated
        return NamedSharding(
            self.split.mesh, PartitionSpec(*[None] * max(axes, key=leaf.shape.__getitem__), "batch")
        )

    def shardings(self, tree: PyTree, split: bool) -> PyTree:
        """If `split`, each array goes along its longest axis that the devices divide."""
        return jax.tree.map(lambda leaf: self._split_widest(leaf) if split else self.replicated, tree)

    def place(self, tree: PyTree, shardings: PyTree) -> PyTree:
        """Like `replicate`, but each device takes only its own part."""
        return jax.tree.map(
            lambda leaf, where: jax.make_array_from_callback(
                np.shape(leaf), where, np.asarray(leaf).__getitem__
            ),
            tree,
            shardings,
        )

    def own_share(self, order: np.ndarray) -> np.ndarray:
        """The columns of [steps, B] that this process's devices take."""
        return np.split(order, self.processes, axis=1)[jax.process_index() if self.processes > 1 else 0]

    def from_shares(self, own: PyTree) -> PyTree:
        return jax.tree.map(
            lambda leaf: jax.make_array_from_process_local_data(self.split, np.asarray(leaf)), own
        )

    def shard(self, tree: PyTree) -> PyTree:
        return jax.lax.with_sharding_constraint(tree, self.split)

    def any_process(self, flag: bool) -> bool:
        """Whether `flag` is set anywhere. Every process must call this at the same point."""
        return bool(multihost_utils.process_allgather(np.array(flag)).any()) if self.processes > 1 else flag

    def require_agreement(self, value: int, message: str) -> None:
        """Refuses to go on unless every process holds the same `value`."""
        if self.processes > 1 and (multihost_utils.process_allgather(np.array(value)) != value).any():
            raise InputError(message)

    def pace(self, result: PyTree) -> None:
        """Waits for a step on several CPU devices, whose collectives share one small thread pool."""
        if self.device_count > 1 and jax.default_backend() == "cpu":
            jax.block_until_ready(result)


def placed_like(tree: PyTree, model: PyTree) -> PyTree:
    """Each array spread over devices as its counterpart in `model` is."""

    def place(leaf: Any, like: Any) -> Any:
        if not isinstance(like, jax.Array) or not isinstance(like.sharding, NamedSharding):
            return jax.numpy.asarray(leaf)
        return jax.make_array_from_callback(np.shape(leaf), like.sharding, np.asarray(leaf).__getitem__)

    return jax.tree.map(place, tree, model)


def to_host(tree: PyTree) -> PyTree:
    """A copy, which outlives the donation of the device's buffers.

    Every process must ask for a sharded one.
    """

    def whole(leaf: Any) -> np.ndarray:
        is_spread = isinstance(leaf, jax.Array) and not (
            leaf.is_fully_addressable or leaf.is_fully_replicated
        )
        return np.array(multihost_utils.process_allgather(leaf, tiled=True) if is_spread else leaf)

    return jax.tree.map(whole, tree)
