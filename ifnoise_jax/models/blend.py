"""`auto`'s model in format 1, kept so that stored runs and pickled classifiers open. See terms.py."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from .layers import Network, flatten

BLEND = "blend"


class Blend(Network):
    num_landmarks: int = 0
    num_hidden: int = 0

    @nn.compact
    def __call__(self, inputs: Array) -> Array:
        values = self.scale(flatten(inputs))
        logits = nn.Dense(self.num_classes, precision="highest", name="linear")(values)
        if self.num_hidden:
            hidden = nn.relu(nn.Dense(self.num_hidden, name="hidden")(values))
            logits += nn.Dense(self.num_classes, False, name="network")(hidden)
        if not self.num_landmarks:
            return logits
        landmarks = self.param("landmarks", nn.initializers.zeros, (self.num_landmarks, values.shape[1]))
        products = jnp.matmul(values, landmarks.T, precision="highest")
        distances = nn.relu(jnp.sum(values**2, 1, keepdims=True) - 2 * products + jnp.sum(landmarks**2, 1))
        similarities = jnp.exp(-self.param("sharpness", nn.initializers.ones, ()) * distances)
        return logits + nn.Dense(self.num_classes, False, precision="highest", name="kernel")(similarities)
