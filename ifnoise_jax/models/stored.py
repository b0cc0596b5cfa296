"""A trained model."""

import dataclasses
import functools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from flax import traverse_util
from flax.errors import FlaxError
from safetensors.numpy import save
from scipy.special import softmax

from ..core.meshes import on_its_own_devices
from ..errors import InputError
from ..rows.arrays import PyTree
from ..rows.features import Features
from ..rows.sources import as_source
from ..support.checksums import sealed
from ..support.paths import as_path, make_folder
from .catalogue import build_module
from .linen import apply_network, own_network
from .model_files import DESCRIPTION, FORMAT_VERSION, WEIGHTS, as_damage, read_model_files
from .term_sum import Sum
from .terms import logits_in_parts

_VALUES_A_BATCH = 2**20


@dataclasses.dataclass(frozen=True)
class Model:
    """A Flax module and its variables. It takes inputs as they were given to training, unscaled.

    Attributes:
        module: the linen module, or a wrapper of an NNX one. `network` gives either back.
        variables: its parameters and other collections.
        input_shape: the shape of one row; () where the inputs are a tree of arrays.
        num_classes: K.
        architecture: the name, settings and precision of one of the library's networks, else None.
    """

    module: Any
    variables: PyTree = dataclasses.field(repr=False)
    input_shape: tuple[int, ...]
    num_classes: int
    architecture: dict[str, Any] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @functools.cached_property
    def _forward(self) -> Callable[..., Any]:
        module = self.module
        return jax.jit(lambda variables, block: apply_network(module, variables, block)[0].logits)

    def _network_logits(self, inputs: Any) -> np.ndarray:
        batch_size = int(
            np.clip(_VALUES_A_BATCH // np.prod(self.input_shape or _VALUES_A_BATCH // 64), 16, 256)
        )
        order = np.resize(np.arange(len(inputs)), (-(-len(inputs) // batch_size), batch_size))
        variables = jax.device_put(self.variables)
        pieces = [np.asarray(self._forward(variables, inputs[line])) for line in order]
        return np.concatenate(pieces)[: len(inputs)]

    @on_its_own_devices
    def logits(self, inputs: Any) -> np.ndarray:
        """The scores whose softmax is `predict_proba`.

        Args:
            inputs: [N, *input_shape].

        Returns:
            [N, K].
        """
        features = (
            inputs
            if isinstance(inputs, Features)
            else Features(as_source(inputs, self.architecture is None, self.input_shape == ()))
        )
        features.require_shape(self.input_shape)
        if not isinstance(self.module, Sum):
            return self._network_logits(features.dense)
        return logits_in_parts(self.module.terms, self.variables["params"], features)

    def predict_proba(self, inputs: Any) -> np.ndarray:
        """The probability of each true class.

        Args:
            inputs: [N, *input_shape].

        Returns:
            [N, K], with rows that sum to 1.
        """
        return softmax(self.logits(inputs), axis=1)

    def predict(self, inputs: Any) -> np.ndarray:
        """The likeliest true class.

        Args:
            inputs: [N, *input_shape].

        Returns:
            [N] class indices.
        """
        return self.logits(inputs).argmax(1)

    def network(self) -> Any:
        """The module with its weights, to be called directly.

        Returns:
            A bound linen module, or a new NNX module in evaluation mode.
        """
        if isinstance(self.module, nn.Module):
            return self.module.bind(jax.tree.map(jax.numpy.asarray, self.variables))
        return self.module.rebuilt(self.variables)

    def save(self, folder: str | Path) -> None:
        """Writes model.json and model.safetensors, for `load_model`.

        Args:
            folder: local or remote, such as gs://bucket/model. It is made if it does not exist.
        """
        flat = traverse_util.flatten_dict(self.variables, sep="/")
        arrays = {name: np.array(leaf, order="C") for name, leaf in flat.items()}
        if any(array.dtype == object for array in arrays.values()):
            raise InputError("this model holds an estimator of your own, so only pickle can store it")
        path = as_path(folder)
        weights = save(arrays)
        make_folder(path)
        description = {
            "format_version": FORMAT_VERSION,
            "architecture": self.architecture,
            "input_shape": self.input_shape,
            "num_classes": self.num_classes,
        }
        (path / WEIGHTS).write_bytes(weights)
        (path / DESCRIPTION).write_text(json.dumps(sealed(description, weights), indent=2) + "\n")


def _gives_numbers(model: Model) -> bool:
    """Format 1 has no checksum, so its models are tried instead."""
    logits = model.logits(np.ones((1, *model.input_shape), np.float32))
    return logits.shape == (1, model.num_classes) and bool(np.isfinite(logits).all())


def load_model(folder: str | Path, module: Any = None) -> Model:
    """Opens a stored model.

    Args:
        folder: a run folder, or one that `Model.save` wrote.
        module: a network of your own, if the model was trained with one.

    Returns:
        The model.

    Raises:
        InputError: it is missing, damaged, or from a newer release.
    """
    variables, shape, num_classes, architecture, version = read_model_files(folder)
    with as_damage(folder, FlaxError):
        if module is not None:
            return Model(own_network(module)[0], variables, shape, num_classes, architecture)
        if architecture is None:
            raise InputError(f"the model in {folder} is a Flax module of your own; pass it as `module`")
        name, settings, precision = (architecture[field] for field in ("name", "settings", "precision"))
        module = build_module(name, settings, shape, num_classes, precision)
        model = Model(module, variables, shape, num_classes, architecture)
        if version == 1 and not _gives_numbers(model):
            raise InputError(f"the model in {folder} is damaged: it predicts no numbers")
        return model
