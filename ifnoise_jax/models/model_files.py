"""A stored model's files: JSON and safetensors, with no pickle."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from safetensors import SafetensorError
from safetensors.numpy import load

from ..errors import InputError
from ..rows.arrays import PyTree
from ..support.checksums import is_intact
from ..support.paths import as_path

FORMAT_VERSION = 3
DESCRIPTION, WEIGHTS = "model.json", "model.safetensors"
_OF_DAMAGE = (ValueError, KeyError, TypeError, AttributeError, SafetensorError)


class ModelFiles(NamedTuple):
    variables: PyTree
    input_shape: tuple[int, ...]
    num_classes: int
    architecture: dict[str, Any] | None
    version: int


@contextlib.contextmanager
def as_damage(folder: str | Path, *more: type[Exception]) -> Iterator[None]:
    """Reports what unexpected contents raise."""
    unexpected: tuple[type[Exception], ...] = (*_OF_DAMAGE, *more)
    try:
        yield
    except InputError:
        raise
    except unexpected as error:
        raise InputError(f"the model in {folder} is damaged ({str(error)[:160]})") from None


def nested(flat: dict[str, Any]) -> PyTree:
    tree: dict[str, Any] = {}
    for name, leaf in flat.items():
        *parents, last = name.split("/")
        node = tree
        for parent in parents:
            node = node.setdefault(parent, {})
        node[last] = leaf
    return tree


def read_model_files(folder: str | Path) -> ModelFiles:
    try:
        text, weights = ((as_path(folder) / name).read_bytes() for name in (DESCRIPTION, WEIGHTS))
    except FileNotFoundError:
        raise InputError(f"{folder} holds no model: it needs {DESCRIPTION} and {WEIGHTS}") from None
    with as_damage(folder):
        description = json.loads(text)
        if (version := description["format_version"]) > FORMAT_VERSION:
            raise InputError(f"the model in {folder} is from a newer ifnoise_jax; upgrade to open it")
        variables = nested(load(weights))
        if not is_intact(description, weights):
            raise InputError(f"the model in {folder} is damaged: its files do not match their checksum")
        shape = tuple(description["input_shape"])
        num_classes = description["num_classes"]
        return ModelFiles(variables, shape, num_classes, description["architecture"], version)
