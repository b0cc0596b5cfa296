"""Dense layers whose products may be rounded to bfloat16, forwards and backwards. Sums stay in float32."""

import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.experimental.layout import Layout, with_layout_constraint


def _matmul(left: Array, right: Array) -> Array:
    return jnp.matmul(left, right, preferred_element_type=jnp.float32)


def _rounded(values: Array) -> Array:
    """To the nearest bfloat16, ties to even. On a CPU, integer steps are thrice as quick as XLA's cast."""
    if jax.default_backend() != "cpu":
        return values.astype(jnp.bfloat16)
    bits = values.astype(jnp.float32).view(jnp.uint32)
    bits += 0x7FFF + (bits >> 16 & 1)
    return (bits >> 16).astype(jnp.uint16).view(jnp.bfloat16)


def _transposed(matrix: Array) -> Array:
    """On a CPU, a copy in row-major order: XLA multiplies any other in float32, at half the rate.

    The barrier keeps the rounding out of the copy, which XLA then makes in tiles.
    """
    if jax.default_backend() != "cpu":
        return matrix.T
    return with_layout_constraint(jax.lax.optimization_barrier(matrix).T, Layout((0, 1)))


def _forward(rows: Array, kernel: Array) -> tuple[Array, tuple[Array, Array]]:
    rounded = _rounded(rows), _rounded(kernel)
    return _matmul(*rounded), rounded


def _backward(rounded: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    """JAX's own rule would multiply a float32 gradient, at float32's speed."""
    rows, kernel = rounded
    gradient = _rounded(gradient)
    return _matmul(gradient, _transposed(kernel)), _matmul(_transposed(rows), gradient)


@jax.custom_vjp
def _rounded_product(rows: Array, kernel: Array) -> Array:
    return _forward(rows, kernel)[0]


_rounded_product.defvjp(_forward, _backward)


def dense_layer(products: Any) -> Any:
    """`nn.Dense` for inputs [rows, width]."""
    if products == jnp.float32:
        return nn.Dense
    return functools.partial(
        nn.Dense, dot_general=lambda rows, kernel, *_, **__: _rounded_product(rows, kernel)
    )
