"""The settings of a run that belong to no method, and how their defaults follow the data."""

import dataclasses
import math
from collections.abc import Callable
from typing import Annotated

import jax
import jax.numpy as jnp
import optax
from jax import Array

from ..support.settings import About

SCHEDULES: dict[str, Callable[[Array], Array]] = {
    "cosine": lambda done: 0.5 + 0.5 * jnp.cos(jnp.pi * done),
    "constant": jnp.ones_like,
    "ramp": lambda done: jnp.minimum(done / 0.1, (1 - done) / 0.9),
    "exponential": lambda done: 0.1**done,
}
_LEAST_STEPS = 1500
_SCARCE_ROWS = 8  # for each number of an input: so few get all of the next two
_TAUGHT_DECAY = 0.02
_TAUGHT_JITTER = 1.0
_MUON_DECAY_FACTOR = 100  # its updates have unit size, so SGD's decay would be lost beside them


def _scarcity(shape: tuple[int, ...]) -> float:
    """From 0 to 1: how few the rows are for their width."""
    return min(_SCARCE_ROWS * math.prod(shape[1:]) / shape[0], 1)


def jitter_for_true_labels(shape: tuple[int, ...]) -> float:
    """The mlp's. Noise on the inputs keeps it from learning the true rows by heart."""
    return round(_TAUGHT_JITTER * _scarcity(shape), 2)


@dataclasses.dataclass(frozen=True)
class Options:
    epochs: Annotated[int, About("epochs over all stages; small data gets more", 1)] = 20
    epoch_steps: Annotated[int | None, About("cut each epoch short after this many steps", 1)] = None
    batch_size: Annotated[int, About("rows a step, over all devices; small data gets fewer", 1)] = 128
    optimizer: Annotated[
        str, About("the network's optimiser", choices=("sgd", "nesterov", "adam", "muon"))
    ] = "sgd"
    learning_rate: Annotated[float, About("the peak learning rate", 0)] = 0.01
    momentum: Annotated[float, About("SGD's momentum", 0, 1)] = 0.9
    weight_decay: Annotated[float, About("L2 penalty, added to every gradient", 0)] = 1e-4
    schedule: Annotated[str, About("the learning rate's curve", choices=tuple(SCHEDULES))] = "cosine"
    validation_share: Annotated[float, About("given labels held out to choose the epoch", 0, 0.9)] = 0.1
    patience: Annotated[int | None, About("end a stage after this many epochs without a gain", 1)] = None
    monitor_every: Annotated[
        int, About("epochs between the test curve's points; an epoch that may be kept always has one", 1)
    ] = 1
    augment: Annotated[bool, About("random crops and flips of images")] = False
    shift: Annotated[
        float | None,
        About("how far --augment moves an image, as a share of its height, reflecting its edges", 0, 0.5),
    ] = None
    margins: Annotated[bool, About("rank the labels by their mean margin over training (AUM)")] = False
    shard: Annotated[bool, About("split the parameters and the optimiser's state over the devices")] = False
    precision: Annotated[str, About("the network's arithmetic", choices=("float32", "bfloat16"))] = "float32"

    def scaled_to(self, num_rows: int) -> "Options":
        """These defaults with the batch and the epochs that give a small data set enough steps."""
        batch_size = min(self.batch_size, max(16, 2 ** int(math.log2(max(num_rows / 20, 1)))))
        epochs = min(100, math.ceil(_LEAST_STEPS * batch_size / num_rows))
        return dataclasses.replace(self, batch_size=batch_size, epochs=max(self.epochs, epochs))

    def for_true_labels(self, shape: tuple[int, ...]) -> "Options":
        """The mlp's defaults, whose hidden layer must then generalise from a few rows.

        With few rows for their width, the decay and the jitter stand in for early stopping, so no rows
        are held out.
        """
        decay = max(_TAUGHT_DECAY * _scarcity(shape), self.weight_decay)
        share = 0.0 if _scarcity(shape) > 0.5 else self.validation_share
        return dataclasses.replace(self, weight_decay=decay, validation_share=share)

    def build_optimizer(self) -> optax.GradientTransformation:
        """The optimiser at its peak rate; the step applies the schedule to its updates."""
        if self.optimizer == "muon":
            return self._muon()
        if self.optimizer == "adam":
            descent = optax.adam(self.learning_rate)
        else:
            descent = optax.sgd(self.learning_rate, self.momentum, nesterov=self.optimizer == "nesterov")
        return optax.chain(optax.add_decayed_weights(self.weight_decay), descent)

    def _muon(self) -> optax.GradientTransformation:
        """Orthogonalised momentum (Jordan et al., 2024) for convolution kernels; Nesterov for the rest."""
        axes = optax.contrib.MuonDimensionNumbers(reduction_axis=(0, 1, 2), output_axis=3)
        kernels = optax.chain(
            optax.contrib.scale_by_muon(
                ns_steps=3,
                beta=0.8,
                weight_dimension_numbers=lambda params: jax.tree.map(lambda _: axes, params),
            ),
            optax.add_decayed_weights(_MUON_DECAY_FACTOR * self.weight_decay),
            optax.scale_by_learning_rate(self.learning_rate),
        )
        rest = dataclasses.replace(self, optimizer="nesterov").build_optimizer()
        return optax.partition(
            {True: kernels, False: rest}, lambda params: jax.tree.map(lambda leaf: leaf.ndim == 4, params)
        )
