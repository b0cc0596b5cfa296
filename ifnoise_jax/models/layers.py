"""What the networks share: input scaling, and layers that give the same result on any number of devices."""

import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..core.keys import example_keys

_ROWS_TO_MEASURE = 2000
_STREAMED_ROWS_TO_MEASURE = 64


class Network(nn.Module):
    """A classifier that takes raw inputs. `dtype` is its arithmetic; parameters stay in float32."""

    num_classes: int
    dtype: Any = jnp.float32
    axis_name: str | None = None  # set under pmap

    def scale(self, inputs: Array) -> Array:
        """Standardises the last axis by the `scaling` collection, which is stored with the model."""
        mean = self.variable("scaling", "mean", jnp.zeros, inputs.shape[-1]).value
        deviation = self.variable("scaling", "deviation", jnp.ones, inputs.shape[-1]).value
        return ((inputs - mean) / deviation).astype(self.dtype)

    @nn.nowrap
    def dense(self, inputs: Array, width: int, name: str, use_bias: bool = True) -> Array:
        return nn.Dense(width, use_bias, self.dtype, name=name)(inputs)

    @nn.nowrap
    def conv(
        self, images: Array, width: int, name: str, size: int = 3, stride: int = 1, **options: Any
    ) -> Array:
        options = {"padding": size // 2, "use_bias": False, **options}
        initializer = nn.initializers.he_normal()
        return nn.Conv(
            width, (size, size), stride, dtype=self.dtype, kernel_init=initializer, name=name, **options
        )(images)

    @nn.nowrap
    def norm(self, inputs: Array, train: bool, name: str) -> Array:
        return nn.BatchNorm(not train, momentum=0.9, dtype=self.dtype, axis_name=self.axis_name, name=name)(
            inputs
        )

    @nn.nowrap
    def dropout(self, inputs: Array, rate: float, train: bool) -> Array:
        """Dropout with a key for each example, so that the mask does not depend on the device count."""
        if not train or rate == 0:
            return inputs
        keys = example_keys(self.make_rng("dropout"), len(inputs), self.axis_name)
        keep = jax.vmap(lambda key: jax.random.bernoulli(key, 1 - rate, inputs.shape[1:]))(keys)
        return jnp.where(keep, inputs / (1 - rate), 0)


def flatten(inputs: Array) -> Array:
    return inputs.reshape(len(inputs), -1)


def _windows(images: Array) -> Array:
    batch, height, width, channels = images.shape
    return images.reshape(batch, height // 2, 2, width // 2, 2, channels)


def _corners(windows: Array) -> list[Array]:
    return [windows[:, :, row, :, column] for row in (0, 1) for column in (0, 1)]


@jax.custom_vjp
def _halve(images: Array) -> Array:
    return functools.reduce(jnp.maximum, _corners(_windows(images)))


def _halve_forward(images: Array) -> tuple[Array, Array]:
    first, second, third, _ = _corners(_windows(images))
    largest = _halve(images)
    winner = jnp.where(
        first == largest, 0, jnp.where(second == largest, 1, jnp.where(third == largest, 2, 3))
    )
    return largest, winner.astype(jnp.int8)


def _halve_backward(winner: Array, gradient: Array) -> tuple[Array]:
    batch, height, width, channels = gradient.shape
    places = jnp.arange(4, dtype=jnp.int8).reshape(2, 1, 2, 1)
    spread = jnp.where(winner[:, :, None, :, None] == places, gradient[:, :, None, :, None], 0)
    return (spread.reshape(batch, 2 * height, 2 * width, channels),)


_halve.defvjp(_halve_forward, _halve_backward)


def max_pool(images: Array) -> Array:
    """2 x 2 max-pooling as one pass each way; XLA's own gradient for it is slow on a CPU."""
    height, width = images.shape[1:3]
    return _halve(images[:, : height // 2 * 2, : width // 2 * 2]) if min(height, width) > 1 else images


def input_scaling(inputs: Any) -> dict[str, np.ndarray]:
    """The `scaling` collection for `inputs`: a mean and deviation a channel, or a column."""
    wanted = _ROWS_TO_MEASURE if isinstance(inputs, np.ndarray) else _STREAMED_ROWS_TO_MEASURE
    is_table = isinstance(inputs, np.ndarray) and inputs.ndim == 2  # a sample could miss a rare column
    sample = inputs if is_table else inputs[np.arange(0, len(inputs), -(-len(inputs) // wanted))]
    values = np.asarray(sample, np.float32).reshape(-1, inputs.shape[-1])
    mean, deviation = values.mean(0, np.float64), values.std(0, np.float64)
    varies = deviation > 1e-6 * np.abs(mean)
    return {"mean": mean.astype(np.float32), "deviation": np.where(varies, deviation, 1).astype(np.float32)}
