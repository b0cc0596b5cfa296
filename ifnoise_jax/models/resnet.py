"""Residual networks (He et al., 2016). Layers carry PyTorch's names, so that its weights map one to one."""

from collections.abc import Iterator

import flax.linen as nn
from jax import Array

from .layers import Network

_BLOCKS = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3)}


def _blocks(depth: int) -> Iterator[tuple[str, int, int]]:
    """Each block's name, width and stride."""
    for group, count in enumerate(_BLOCKS[depth]):
        for index in range(count):
            yield f"layer{group + 1}.{index}", 64 * 2**group, 2 if group > 0 and index == 0 else 1


class ResNet(Network):
    depth: int = 18
    imagenet_stem: bool = False

    @nn.compact
    def __call__(self, inputs: Array, train: bool = False) -> Array:
        size, stride = (7, 2) if self.imagenet_stem else (3, 1)
        values = nn.relu(self.norm(self.conv(self.scale(inputs), 64, "conv1", size, stride), train, "bn1"))
        if self.imagenet_stem:
            values = nn.max_pool(values, (3, 3), (2, 2), ((1, 1), (1, 1)))
        for name, width, stride in _blocks(self.depth):
            values = self._block(values, name, width, stride, train)
        return self.dense(values.mean((1, 2)), self.num_classes, "fc")

    @nn.nowrap
    def _block(self, inputs: Array, name: str, width: int, stride: int, train: bool) -> Array:
        basic = [(width, 3, stride), (width, 3, 1)]
        bottleneck = [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)]
        values = inputs
        for index, (channels, size, step) in enumerate(bottleneck if self.depth == 50 else basic, 1):
            values = self.conv(
                nn.relu(values) if index > 1 else values, channels, f"{name}.conv{index}", size, step
            )
            values = self.norm(values, train, f"{name}.bn{index}")
        if values.shape != inputs.shape:
            inputs = self.conv(inputs, values.shape[-1], f"{name}.downsample.0", 1, stride)
            inputs = self.norm(inputs, train, f"{name}.downsample.1")
        return nn.relu(values + inputs)


class TotalVariationResNet(Network):
    """The ResNet-18 of Zhang, Niu and Sugiyama. A block's leading norm feeds its projection alone."""

    @nn.compact
    def __call__(self, inputs: Array, train: bool = False) -> Array:
        values = self.conv(self.scale(inputs), 64, "conv1")
        for name, width, stride in _blocks(18):
            branch = nn.relu(
                self.norm(self.conv(values, width, f"{name}.conv1", 3, stride), train, f"{name}.bn2")
            )
            branch = self.conv(branch, width, f"{name}.conv2")
            if branch.shape != values.shape:
                values = nn.relu(self.norm(values, train, f"{name}.bn1"))
                values = self.conv(values, width, f"{name}.shortcut", 1, stride)
            values = values + branch
        return self.dense(values.mean((1, 2)), self.num_classes, "fc")
