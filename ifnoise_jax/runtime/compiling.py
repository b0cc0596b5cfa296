"""XLA options for a CPU."""

import functools
from collections.abc import Callable
from typing import Any

import jax

from ..core.precision import exact

_FOR_STEPS = (("xla_cpu_copy_insertion_use_region_analysis", True),)  # updates the weights in place
_WIDE_VECTORS = (("xla_cpu_prefer_vector_width", 512),)
_KEEP_BARRIERS = (("xla_disable_hlo_passes", "cse_barrier_expander"),)  # or they go before fusion
_FOR_CONVOLUTIONS = (
    *_WIDE_VECTORS,
    *_KEEP_BARRIERS,
    ("xla_cpu_experimental_ynn_fusion_type", "LIBRARY_FUSION_TYPE_REDUCE"),
    ("xla_cpu_scheduler_type", "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"),
)
_FOR_PRODUCTS = (
    *_WIDE_VECTORS,
    ("xla_cpu_experimental_ynn_fusion_type", "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"),
)
_FOR_TRANSFORMERS = (*_FOR_PRODUCTS, *_KEEP_BARRIERS)
_QUICK_TO_COMPILE = (("xla_cpu_use_fusion_emitters", False),)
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


def compiler_options(params: Any) -> dict[str, Any]:
    """Those that speed up a step.

    A convolution's or a transformer's would slow a small dense network down.
    """
    convolutional = any(leaf.ndim == 4 for leaf in jax.tree.leaves(params))
    attends = any("query" in jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(params))
    own = _FOR_CONVOLUTIONS if convolutional else _FOR_TRANSFORMERS if attends else _FOR_STEPS
    return _where_known(_FOR_STEPS) | _where_known(own)


def jit_for_one_call(function: Callable[..., Any]) -> Callable[..., Any]:
    """Optimising a network's random initialisers takes far longer than running them unoptimised."""
    return jax.jit(function, compiler_options=_where_known(_UNOPTIMIZED))


def options_for_short_runs() -> dict[str, Any]:
    return _where_known(_QUICK_TO_COMPILE)


def jit_for_tables(function: Callable[..., Any]) -> Callable[..., Any]:
    """For arrays shaped [classes, rows], over whose softmax YNN's reductions are 100 times too slow."""

    # The options are looked up at the first call, since importing must not start a backend.
    @functools.cache
    def jitted() -> Callable[..., Any]:
        return jax.jit(
            exact(function), compiler_options=_where_known(_FOR_PRODUCTS) | options_for_short_runs()
        )

    return functools.wraps(function)(lambda *arguments: jitted()(*arguments))


def options_for_encoders() -> dict[str, Any]:
    return _where_known(_WIDE_VECTORS)
