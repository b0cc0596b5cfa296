"""Any Flax module behind one `init` and `apply`."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from ..errors import InputError
from ..runtime.arrays import PyTree

# The names under which modules take their mode, and the value that means training.
_MODE_ARGUMENTS = {"train": True, "training": True, "is_training": True, "deterministic": False}


class Outputs(NamedTuple):
    """The network's outputs on the global batch, in float32.

    Attributes:
        logits: [B, K].
        features: [B, D], the input of the last dense layer.
    """

    logits: Array
    features: Array


def _mode(module: nn.Module, train: bool) -> dict[str, Any]:
    accepted = inspect.signature(type(module).__call__).parameters
    return {name: train == value for name, value in _MODE_ARGUMENTS.items() if name in accepted}


def init_network(key: Array, module: nn.Module, example: Any) -> dict[str, PyTree]:
    return dict(
        module.init({"params": key, "dropout": key}, example.astype(jnp.float32), **_mode(module, False))
    )


def apply_network(
    module: nn.Module, variables: PyTree, inputs: Array, train_key: Array | None = None
) -> tuple[Outputs, PyTree]:
    """The outputs, and the collections that changed. A key selects training mode.

    The features are the input of the last `nn.Dense` called, or the logits where there is none.
    """
    dense_inputs = []

    def record(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        if isinstance(context.module, nn.Dense) and context.method_name == "__call__" and args:
            dense_inputs.append(args[0])
        return call(*args, **kwargs)

    train = train_key is not None
    with nn.intercept_methods(record):
        logits, changed = module.apply(
            variables,
            inputs.astype(jnp.float32),
            rngs={} if train_key is None else {"dropout": train_key},
            mutable=[name for name in variables if name != "params"] if train else [],
            **_mode(module, train),
        )
    if not isinstance(logits, jax.Array) or logits.ndim != 2:
        raise InputError("the model must return one array of logits, of shape (rows, classes)")
    features = dense_inputs[-1].reshape(len(logits), -1) if dense_inputs else logits
    return Outputs(logits.astype(jnp.float32), features.astype(jnp.float32)), changed
