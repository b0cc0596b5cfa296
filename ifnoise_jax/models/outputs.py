"""What a network gives a method. It is apart from the networks, so that a method loads no Flax."""

from typing import Any, NamedTuple


class Outputs(NamedTuple):
    """The network's outputs on the global batch, in float32.

    Attributes:
        logits: [B, K].
        features: [B, D], the input of the last dense layer.
    """

    logits: Any
    features: Any
