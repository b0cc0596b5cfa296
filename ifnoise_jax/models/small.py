"""Networks that a laptop trains."""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

from .layers import FEW_CHANNELS, Network, flatten, input_scaling
from .pooling import max_pool

_PIXELS_TO_WHITEN_BY = 500_000
_WHITENING_FLOOR = 0.003


class Perceptron(Network):
    """Dense layers with ReLU; with no hidden layer, multinomial logistic regression."""

    hidden: tuple[int, ...] = ()
    dropout_rate: float = 0.0
    jitter: float = 0.0

    @nn.compact
    def __call__(self, inputs: Array, train: bool = False) -> Array:
        values = self.jittered(flatten(self.scale(inputs)), self.jitter, train)
        for index, width in enumerate(self.hidden):
            values = self.dropout(
                nn.relu(self.dense(values, width, f"hidden{index}")), self.dropout_rate, train
            )
        return self.dense(values, self.num_classes, "head")


class SmallCNN(Network):
    """3 x 3 convolutions, then one hidden dense layer. Pooling first quarters the norm's work."""

    convolutions: tuple[tuple[int, bool], ...] = ()  # each one's width, and whether it is pooled
    hidden: int = 256
    dropout_rate: float = 0.3
    mirror: bool = False  # out of training, the hidden layer is the mean over an image and its mirror image

    @nn.nowrap
    def measure(self, inputs: Any) -> dict[str, np.ndarray]:
        """Adds the matrix that decorrelates 3 x 3 patches, so that faint detail is learnt early."""
        scaling = input_scaling(inputs)
        rows, height, width, channels = inputs.shape
        if channels > FEW_CHANNELS or min(height, width) < 2:
            return scaling
        sample = inputs[np.arange(0, rows, 1 + rows * height * width // _PIXELS_TO_WHITEN_BY)]
        images = np.pad((sample - scaling["mean"]) / scaling["deviation"], ((0, 0), (1, 1), (1, 1), (0, 0)))
        windows = np.lib.stride_tricks.sliding_window_view(images, (3, 3), (1, 2))
        patches = np.moveaxis(windows, 3, -1).reshape(-1, 9 * channels).astype(np.float64)
        variances, axes = np.linalg.eigh(patches.T @ patches / len(patches))
        return {
            **scaling,
            "whitening": (axes / np.sqrt(variances + _WHITENING_FLOOR) @ axes.T).astype(np.float32),
        }

    @nn.compact
    def __call__(self, inputs: Array, train: bool = False) -> Array:
        values = self.scale(inputs)
        if mirrored := self.mirror and not train:
            values = jnp.stack([values, values[:, :, ::-1]], 1).reshape(-1, *values.shape[1:])
        for index, (width, pooled) in enumerate(self.convolutions):
            name = f"conv{index}"
            values = (
                self.pooled_conv(values, width, name, index == 0)
                if pooled
                else self.conv(values, width, name)
            )
            values = nn.relu(self.norm(values, train, f"norm{index}"))
        values = self.dropout(flatten(values), self.dropout_rate, train)
        values = nn.relu(self.norm(self.dense(values, self.hidden, "hidden", use_bias=False), train, "norm"))
        if mirrored:
            values = values.reshape(len(inputs), 2, -1).mean(1)
        return self.dense(self.dropout(values, self.dropout_rate, train), self.num_classes, "head")


class TotalVariationCNN(Network):
    """The MNIST network of Zhang, Niu and Sugiyama: four unpadded convolutions."""

    @nn.compact
    def __call__(self, inputs: Array, train: bool = False) -> Array:
        values = self.scale(inputs)
        for index, width in enumerate((32, 32, 64, 64)):
            padding = 0 if min(values.shape[1:3]) > 3 else 1  # a tiny image would vanish
            values = nn.relu(self.conv(values, width, f"conv{index}", padding=padding, use_bias=True))
        values = self.dropout(self.dense(flatten(max_pool(values)), 128, "hidden"), 0.5, train)
        return self.dense(nn.relu(values), self.num_classes, "head")
