"""XLA options for a CPU."""

import functools
from collections.abc import Callable
from typing import Any

import jax

from ..protocol import PyTree

_FOR_CONVOLUTIONS = (("xla_cpu_experimental_ynn_fusion_type", ""), ("xla_cpu_prefer_vector_width", 512))
_UNOPTIMIZED = (("xla_backend_optimization_level", 0),)


@functools.cache
def _where_known(options: tuple[tuple[str, Any], ...]) -> dict[str, Any]:
    if jax.default_backend() != "cpu":
        return {}
    try:
        jax.jit(lambda value: value + 1, compiler_options=dict(options)).lower(0).compile()
    except jax.errors.JaxRuntimeError:  # XLA renames its options between releases
        return {}
    return dict(options)


def compiler_options(params: PyTree) -> dict[str, Any]:
    """Those that speed up a convolutional network's step. They slow a dense one's down."""
    convolutional = any(leaf.ndim == 4 for leaf in jax.tree.leaves(params))
    return _where_known(_FOR_CONVOLUTIONS) if convolutional else {}


def jit_for_one_call(function: Callable[..., Any]) -> Callable[..., Any]:
    """Optimising a network's random initialisers takes far longer than running them unoptimised."""
    return jax.jit(function, compiler_options=_where_known(_UNOPTIMIZED))
