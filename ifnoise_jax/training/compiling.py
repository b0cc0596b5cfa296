"""XLA options that speed up convolutional networks on a CPU. They slow dense ones down."""

import functools
from typing import Any

import jax

from ..protocol import PyTree

_FOR_CONVOLUTIONS = {"xla_cpu_experimental_ynn_fusion_type": "", "xla_cpu_prefer_vector_width": 512}


@functools.cache
def _known_options() -> dict[str, Any]:
    try:
        jax.jit(lambda value: value + 1, compiler_options=_FOR_CONVOLUTIONS).lower(0).compile()
    except jax.errors.JaxRuntimeError:  # XLA renames its options between releases
        return {}
    return _FOR_CONVOLUTIONS


def compiler_options(params: PyTree) -> dict[str, Any]:
    convolutional = any(leaf.ndim == 4 for leaf in jax.tree.leaves(params))
    return _known_options() if convolutional and jax.default_backend() == "cpu" else {}
