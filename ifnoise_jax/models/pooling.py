"""2 x 2 max-pooling in forms that XLA runs quickly on a CPU, where its own gradient for it is slow."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array


def computed_once(values: Array) -> Array:
    """On a CPU, XLA would otherwise work `values` out again inside each reader, even a transposition."""
    return jax.lax.optimization_barrier(values) if jax.default_backend() == "cpu" else values


def _largest_and_place(corners: list[Array]) -> tuple[Array, Array]:
    first, second, third, _ = corners
    largest = functools.reduce(jnp.maximum, corners)
    place = jnp.where(first == largest, 0, jnp.where(second == largest, 1, jnp.where(third == largest, 2, 3)))
    return largest, place.astype(jnp.int8)


def _halve_forward(images: Array) -> tuple[Array, Array]:
    batch, height, width, channels = images.shape
    windows = images.reshape(batch, height // 2, 2, width // 2, 2, channels)
    return _largest_and_place([windows[:, :, row, :, column] for row in (0, 1) for column in (0, 1)])


def _halve_backward(place: Array, gradient: Array) -> tuple[Array]:
    batch, height, width, channels = gradient.shape
    places = jnp.arange(4, dtype=jnp.int8).reshape(2, 1, 2, 1)
    spread = jnp.where(place[:, :, None, :, None] == places, gradient[:, :, None, :, None], 0)
    return (spread.reshape(batch, 2 * height, 2 * width, channels),)


@jax.custom_vjp
def _halve(images: Array) -> Array:
    return _halve_forward(images)[0]


_halve.defvjp(_halve_forward, _halve_backward)


def max_pool(images: Array) -> Array:
    """An odd last row or column is dropped, and an image of one pixel's width passes through."""
    height, width = images.shape[1:3]
    if jax.default_backend() != "cpu" and min(height, width) > 1:
        return nn.max_pool(images, (2, 2), (2, 2))
    return _halve(images[:, : height // 2 * 2, : width // 2 * 2]) if min(height, width) > 1 else images


def _quarters_forward(values: Array) -> tuple[Array, Array]:
    return _largest_and_place(jnp.split(values, 4, -1))


def _quarters_backward(place: Array, gradient: Array) -> tuple[Array]:
    places = jnp.arange(4, dtype=jnp.int8)[:, None]
    spread = jnp.where(computed_once(place)[:, None] == places, computed_once(gradient)[:, None], 0)
    return (spread.reshape(len(gradient), -1),)


@jax.custom_vjp
def _largest_quarter(values: Array) -> Array:
    return _quarters_forward(values)[0]


_largest_quarter.defvjp(_quarters_forward, _quarters_backward)


def pooled_convolution(images: Array, kernel: Array) -> Array:
    """`max_pool` of a padded 3 x 3 convolution, as one matrix product. [B, H, W, C], [3, 3, C, F].

    Each 4 x 4 patch yields its window's four outputs at once. That is more arithmetic, and still
    faster than XLA's convolution where C is 1 or 3.
    """
    if jax.default_backend() != "cpu":
        layout = ("NHWC", "HWIO", "NHWC")
        return max_pool(
            jax.lax.conv_general_dilated(images, kernel, (1, 1), "SAME", dimension_numbers=layout)
        )
    rows = images.shape[1] // 2
    columns = images.shape[2] // 2
    padded = jnp.pad(images, ((0, 0), (1, 1), (1, 1), (0, 0)))[:, : 2 * rows + 2, : 2 * columns + 2]
    cells = padded.reshape(len(images), rows + 1, 2, columns + 1, -1)
    strips = [
        cells[:, down : down + rows, row, across : across + columns]
        for down in (0, 1)
        for row in (0, 1)
        for across in (0, 1)
    ]
    shifted = [
        jnp.pad(kernel, ((down, 1 - down), (across, 1 - across), (0, 0), (0, 0)))
        for down in (0, 1)
        for across in (0, 1)
    ]
    weights = jnp.concatenate(shifted, -1).reshape(16 * images.shape[3], -1)
    patches = jnp.concatenate(strips, -1).reshape(-1, len(weights))
    return _largest_quarter(patches @ weights).reshape(len(images), rows, columns, -1)
