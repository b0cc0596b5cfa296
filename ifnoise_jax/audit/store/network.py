"""The fine-tuned network's files.

They hold the layers that were trained; the others are the encoder's own.
"""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from ...errors import InputError
from ...models.model_files import nested
from ...support.checksums import is_intact, sealed
from ..files.run_files import (
    FORMAT_VERSION,
    METRICS,
    NETWORK,
    NETWORK_WEIGHTS,
    read_json,
    write_json,
)


class StoredNetwork(NamedTuple):
    params: Any
    reading: Any  # which encoder reads which columns
    weights: tuple[float, float]  # of its logits, and of `auto`'s
    thresholds: list[float] | None  # for tags

    def blended(self, own: np.ndarray, of_auto: np.ndarray) -> np.ndarray:
        return self.weights[0] * own + self.weights[1] * of_auto


def as_safetensors(tree: Any) -> bytes:
    from flax.traverse_util import flatten_dict

    return save({name: np.ascontiguousarray(leaf) for name, leaf in flatten_dict(tree, sep="/").items()})


def save_network(folder: Path, network: StoredNetwork) -> None:
    fields = network._asdict()
    stored = as_safetensors(fields.pop("params"))
    (folder / NETWORK_WEIGHTS).write_bytes(stored)
    write_json(folder / NETWORK, sealed({"format_version": FORMAT_VERSION, "network": fields}, stored))


def load_network(folder: Path) -> StoredNetwork | None:
    if "fine_tuned" not in read_json(folder / METRICS):
        return None
    description = read_json(folder / NETWORK)
    try:
        if not is_intact(description, stored := (folder / NETWORK_WEIGHTS).read_bytes()):
            raise ValueError("its files do not match their checksum")
        return StoredNetwork(nested(load(stored)), **description["network"])
    except (OSError, KeyError, TypeError, ValueError, SafetensorError) as error:
        raise InputError(
            f"the network in {folder} is damaged ({error}); run `ifnoise fine-tune` again"
        ) from None
