"""The part of a pretrained encoder that fine-tuning trains, with a linear head.

Its inputs are token states.
"""

from collections.abc import Mapping

import flax.linen as nn
import jax
from jax import Array

from .bert import Bert
from .dinov2 import DinoV2


def _head(pooled: Array, outputs: int) -> Array:
    return nn.Dense(outputs, kernel_init=nn.initializers.zeros, name="head")(pooled).reshape(len(pooled), -1)


class TunedText(nn.Module):
    """Lines of packed texts -> logits [B, slots x outputs].

    The inputs are `states` [B, L, width], `segments` [B, L], and each slot's `pooling` weights [B, slots, L].
    """

    encoder: Bert
    outputs: int
    standardizes: bool
    has_sides: bool = False  # each slot has two texts, and its first two outputs say which is the better

    @nn.compact
    def __call__(self, lines: Mapping[str, Array]) -> Array:
        pooled = lines["pooling"] @ self.encoder.above(lines["states"], lines["segments"])
        logits = _head(
            jax.nn.standardize(pooled, epsilon=1e-6) if self.standardizes else pooled, self.outputs
        )
        if not self.has_sides:
            return logits
        first, second = logits.reshape(-1, 2, self.outputs).swapaxes(0, 1)
        return (first + second[:, (1, 0, 2)[: self.outputs]]).reshape(len(logits), -1) / 2


class TunedImage(nn.Module):
    """The `states` that enter the block `first` -> logits [B, outputs]."""

    encoder: DinoV2
    outputs: int
    first: int

    @nn.compact
    def __call__(self, lines: Mapping[str, Array]) -> Array:
        return _head(self.encoder.above(lines["states"], self.first), self.outputs)
