"""What the networks share: input scaling, and layers that give the same result on any number of devices."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..core.keys import example_keys
from .pooling import computed_once, max_pool, pooled_convolution

FEW_CHANNELS = 4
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
    def measure(self, inputs: Any) -> dict[str, np.ndarray]:
        """The `scaling` collection that suits `inputs`."""
        return input_scaling(inputs)

    @nn.nowrap
    def dense(self, inputs: Array, width: int, name: str, use_bias: bool = True) -> Array:
        return nn.Dense(width, use_bias, self.dtype, name=name)(inputs)

    @nn.nowrap
    def conv(
        self, images: Array, width: int, name: str, size: int = 3, stride: int = 1, **options: Any
    ) -> Array:
        options = {"padding": size // 2, "use_bias": False, **options}
        initializer = nn.initializers.he_normal()
        layer = nn.Conv(
            width, (size, size), stride, dtype=self.dtype, kernel_init=initializer, name=name, **options
        )
        return computed_once(layer(computed_once(images)))

    @nn.nowrap
    def pooled_conv(self, images: Array, width: int, name: str, whiten: bool = False) -> Array:
        if images.shape[-1] > FEW_CHANNELS or min(images.shape[1:3]) < 2:
            return max_pool(self.conv(images, width, name))
        kernel = self.param(name, nn.initializers.he_normal(), (3, 3, images.shape[-1], width))
        if whiten:
            whitening = self.variable("scaling", "whitening", jnp.eye, 9 * images.shape[-1]).value
            kernel = (whitening @ kernel.reshape(-1, width)).reshape(kernel.shape)
        return pooled_convolution(images, kernel.astype(self.dtype))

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
        size = inputs[0].size
        dropped = round(256 * rate)
        # Random bits are the cost, so each word serves four units.
        words = jax.vmap(lambda key: jax.random.bits(key, (-(-size // 4),)))(keys)
        draws = jnp.concatenate([(words >> shift) & 255 for shift in (0, 8, 16, 24)], 1)[:, :size]
        return jnp.where(draws.reshape(inputs.shape) >= dropped, inputs * (256 / (256 - dropped)), 0)

    @nn.nowrap
    def jittered(self, inputs: Array, deviation: float, train: bool) -> Array:
        """With Gaussian noise, from a key for each example."""
        if not train or deviation == 0:
            return inputs
        keys = example_keys(self.make_rng("dropout"), len(inputs), self.axis_name)
        noise = jax.vmap(lambda key: jax.random.normal(key, inputs.shape[1:], inputs.dtype))(keys)
        return inputs + deviation * noise


def exact_gelu(values: Array) -> Array:
    """Through erf, which XLA computes more quickly than the erfc in `jax.nn.gelu`."""
    return values * (1 + jax.lax.erf(values / 2**0.5)) / 2


def attention(query: Array, key: Array, value: Array, bias: Array | float = 0.0) -> Array:
    """[B, heads, L, size] each -> [B, L, heads, size]. The softmax divides last, which is quicker."""
    scores = (query * query.shape[3] ** -0.5) @ key.swapaxes(2, 3) + bias
    weights = jnp.exp(scores - jax.lax.stop_gradient(scores.max(3, keepdims=True)))
    return (weights @ value / weights.sum(3, keepdims=True)).swapaxes(1, 2)


def flatten(inputs: Array) -> Array:
    return inputs.reshape(len(inputs), -1)


def input_scaling(inputs: Any) -> dict[str, np.ndarray]:
    """The `scaling` collection for `inputs`: a mean and deviation a channel, or a column."""
    wanted = _ROWS_TO_MEASURE if isinstance(inputs, np.ndarray) else _STREAMED_ROWS_TO_MEASURE
    is_table = isinstance(inputs, np.ndarray) and inputs.ndim == 2  # a sample could miss a rare column
    sample = inputs if is_table else inputs[np.arange(0, len(inputs), -(-len(inputs) // wanted))]
    values = np.asarray(sample, np.float32).reshape(-1, inputs.shape[-1])
    mean = values.mean(0, np.float64)
    deviation = values.std(0, np.float64)
    varies = deviation > np.maximum(1e-6 * np.abs(mean), 1e-18)  # its square must not underflow
    return {"mean": mean.astype(np.float32), "deviation": np.where(varies, deviation, 1).astype(np.float32)}
