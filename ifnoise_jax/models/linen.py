"""Any Flax module behind one `init` and `apply`."""

import inspect
from collections.abc import Callable
from typing import Any

import flax
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..errors import InputError
from ..rows.arrays import PyTree
from .outputs import Outputs

# The names under which modules take their mode, and the value that means training.
_MODE_ARGUMENTS = {"train": True, "training": True, "is_training": True, "deterministic": False}


def _mode(module: Any, train: bool) -> dict[str, Any]:
    accepted = inspect.signature(type(module).__call__).parameters
    return {name: train == value for name, value in _MODE_ARGUMENTS.items() if name in accepted}


def _as_given(inputs: PyTree) -> PyTree:
    """Bytes are pixels, whose arithmetic would wrap round. Wider integers may be token ids, and stay."""
    return jax.tree.map(lambda leaf: leaf.astype(jnp.float32) if leaf.dtype == jnp.uint8 else leaf, inputs)


def own_network(model: Any) -> tuple[Any, PyTree | None]:
    """A user's module as the trainer takes it, and its weights if it has any."""
    if isinstance(model, nn.Module):
        module, variables = model.unbind() if model.scope is not None else (model, None)
        return module, variables and jax.tree.map(np.array, flax.core.unfreeze(dict(variables)))
    from flax import nnx

    from .nnx_network import NnxNetwork

    if not isinstance(model, nnx.Module):
        raise InputError("model must be a name, or an instance of a flax.linen or flax.nnx module")
    network = NnxNetwork(model)
    return network, network.variables


def init_network(key: Array, module: nn.Module, example: PyTree) -> dict[str, PyTree]:
    return dict(module.init({"params": key, "dropout": key}, _as_given(example), **_mode(module, False)))


def _run_linen(
    module: nn.Module, variables: PyTree, inputs: PyTree, key: Array | None
) -> tuple[Any, list[Array], PyTree]:
    dense_inputs = []
    train = key is not None

    def in_mode(bridged: Any, *args: Any, **kwargs: Any) -> Any:
        bridged.train() if train else bridged.eval()
        return bridged(*args, **kwargs)

    def record(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        if context.method_name == "__call__":
            if isinstance(context.module, nn.Dense) and args:
                dense_inputs.append(args[0])
            elif any(kind.__name__ == "ToLinen" for kind in type(context.module).__mro__):
                kwargs = {"nnx_method": in_mode, **kwargs}  # the bridge alone would never leave training mode
        return call(*args, **kwargs)

    # Flax draws any stream that it is not given from "params".
    streams = (
        {"params": jax.random.key(0)}
        if key is None
        else {"dropout": key, "params": jax.random.fold_in(key, 1)}
    )
    with nn.intercept_methods(record):
        changing = [name for name in variables if name != "params"] if train else []
        logits, changed = module.apply(
            variables, inputs, rngs=streams, mutable=changing, **_mode(module, train)
        )
    return logits, dense_inputs, changed


def apply_network(
    module: Any, variables: PyTree, inputs: PyTree, train_key: Array | None = None
) -> tuple[Outputs, PyTree]:
    """The outputs, and the collections that changed. A key selects training mode.

    The features are the input of the last dense layer called, or the logits where there is none.
    """
    if isinstance(module, nn.Module):
        logits, dense_inputs, changed = _run_linen(module, variables, _as_given(inputs), train_key)
    else:
        mode = _mode(module.original, train_key is not None)
        logits, dense_inputs, changed = module.run(variables, _as_given(inputs), train_key, mode)
    if not isinstance(logits, jax.Array) or logits.ndim != 2:
        raise InputError(
            "the model must return one array of logits, of shape (rows, classes); make_correction takes "
            "tokens"
        )
    features = dense_inputs[-1].reshape(len(logits), -1) if dense_inputs else logits
    return Outputs(logits.astype(jnp.float32), features.astype(jnp.float32)), changed
