"""Networks that a laptop trains."""

import flax.linen as nn
from jax import Array

from .layers import Network, flatten
from .pooling import max_pool


class Perceptron(Network):
    """Dense layers with ReLU; with no hidden layer, multinomial logistic regression."""

    hidden: tuple[int, ...] = ()
    dropout_rate: float = 0.0

    @nn.compact
    def __call__(self, inputs: Array, train: bool = False) -> Array:
        values = flatten(self.scale(inputs))
        for index, width in enumerate(self.hidden):
            values = self.dropout(
                nn.relu(self.dense(values, width, f"hidden{index}")), self.dropout_rate, train
            )
        return self.dense(values, self.num_classes, "head")


class SmallCNN(Network):
    """3 x 3 convolutions, then one hidden dense layer. Pooling comes first, which quarters the norm's work."""

    convolutions: tuple[tuple[int, bool], ...] = ()  # each one's width, and whether it is pooled
    hidden: int = 256
    dropout_rate: float = 0.3

    @nn.compact
    def __call__(self, inputs: Array, train: bool = False) -> Array:
        values = self.scale(inputs)
        for index, (width, pooled) in enumerate(self.convolutions):
            values = (self.pooled_conv if pooled else self.conv)(values, width, f"conv{index}")
            values = nn.relu(self.norm(values, train, f"norm{index}"))
        values = self.dropout(flatten(values), self.dropout_rate, train)
        values = nn.relu(self.norm(self.dense(values, self.hidden, "hidden", use_bias=False), train, "norm"))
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
