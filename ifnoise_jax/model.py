"""A trained network, and its stored form: JSON and safetensors, with no pickle."""

import dataclasses
import functools
import json
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from flax import traverse_util
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from .errors import InputError
from .models import build_module
from .protocol import PyTree
from .training.evaluation import Evaluator
from .training.feed import Feed
from .training.sharding import Layout
from .validation import check_inputs

FORMAT_VERSION = 1
_DESCRIPTION, _WEIGHTS = "model.json", "model.safetensors"
_VALUES_A_BATCH = 2**20


@dataclasses.dataclass(frozen=True)
class Model:
    """A Flax module and its variables. It takes inputs as they were given to training, unscaled.

    `architecture` holds the name, settings and precision of one of the library's networks, else None.
    """

    module: nn.Module
    variables: PyTree = dataclasses.field(repr=False)
    input_shape: tuple[int, ...]
    num_classes: int
    architecture: dict[str, Any] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @functools.cached_property
    def _evaluator(self) -> Evaluator:
        batch_size = int(np.clip(_VALUES_A_BATCH // np.prod(self.input_shape), 16, 256))
        return Evaluator(self.module, Layout(batch_size, jax.local_devices()[:1]), batch_size)

    def logits(self, inputs: Any) -> np.ndarray:
        inputs = check_inputs(inputs)
        if tuple(inputs.shape[1:]) != self.input_shape:
            raise InputError(
                f"the model takes rows of shape {self.input_shape}, not {tuple(inputs.shape[1:])}"
            )
        layout = self._evaluator.layout
        return self._evaluator(layout.replicate(self.variables), Feed(inputs, layout))

    def predict_proba(self, inputs: Any) -> np.ndarray:
        """[N, K]: the probability of each true class."""
        return np.asarray(jax.nn.softmax(self.logits(inputs)))

    def predict(self, inputs: Any) -> np.ndarray:
        return self.logits(inputs).argmax(1)

    def save(self, folder: str | Path) -> None:
        """Writes model.json and model.safetensors."""
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        flat = traverse_util.flatten_dict(self.variables, sep="/")
        (folder / _WEIGHTS).write_bytes(
            save({name: np.array(leaf, order="C") for name, leaf in flat.items()})
        )
        description = {
            "format_version": FORMAT_VERSION,
            "architecture": self.architecture,
            "input_shape": self.input_shape,
            "num_classes": self.num_classes,
        }
        (folder / _DESCRIPTION).write_text(json.dumps(description, indent=2) + "\n")


def load_model(folder: str | Path, module: nn.Module | None = None) -> Model:
    """The model of a run folder or of `Model.save`. A network of your own is passed again as `module`."""
    folder = Path(folder)
    try:
        description = json.loads((folder / _DESCRIPTION).read_text())
        version, architecture = description["format_version"], description["architecture"]
        shape, num_classes = tuple(description["input_shape"]), description["num_classes"]
        variables = traverse_util.unflatten_dict(load_file(folder / _WEIGHTS), sep="/")
    except FileNotFoundError:
        raise InputError(f"{folder} holds no model: it needs {_DESCRIPTION} and {_WEIGHTS}") from None
    except (ValueError, KeyError, TypeError, SafetensorError) as error:
        raise InputError(f"the model in {folder} is damaged ({error})") from None
    if version > FORMAT_VERSION:
        raise InputError(f"the model in {folder} is from a newer ifnoise_jax; upgrade to open it")
    if module is None:
        if architecture is None:
            raise InputError(f"the model in {folder} is a Flax module of your own; pass it as `module`")
        name, settings, precision = (architecture[field] for field in ("name", "settings", "precision"))
        module = build_module(name, settings, shape, num_classes, precision)
    return Model(module, variables, shape, num_classes, architecture)
