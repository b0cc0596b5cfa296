"""Full precision for the noise maths, whatever the network and the device use."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax
import jax.numpy as jnp

Function = TypeVar("Function", bound=Callable[..., Any])


def _widened(leaf: Any) -> Any:
    is_half = getattr(leaf, "dtype", None) in (jnp.bfloat16, jnp.float16)
    return leaf.astype(jnp.float32) if is_half else leaf


def exact(function: Function) -> Function:
    """Upcasts half-precision arguments, and pins the matrix products, which a TPU or a GPU would round."""

    @functools.wraps(function)
    def pinned(*arguments: Any, **options: Any) -> Any:
        arguments, options = jax.tree.map(_widened, (arguments, options))
        with jax.default_matmul_precision("highest"):
            return function(*arguments, **options)

    return cast(Function, pinned)
