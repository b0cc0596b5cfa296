"""What the guard remembers, and which rows it counts: those that the network has not yet learnt by heart."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ...core import GuardEvidence, Tally, weigh_evidence
from ...core.devices import batch_sum
from ...core.floor import normal_log_odds
from ...core.tally import with_labels, with_margins
from ...rows.labels import Labels
from ..protocol import Problem

_MEMORISED_SHARE = 0.05  # of the disagreeing labels, from which the training rows understate the noise
_LEAST_MEMORY = 2000  # rows
_EARLY_MEMORY = 0.25  # of the steps so far, since a young network's counts are soon out of date


class Gauge(NamedTuple):
    """Memorising shows as training rows that agree with the network more than held-out rows do."""

    trained: Array  # [2]: recent training rows, and those of them whose label disagreed
    held: Array  # [2]: the same of held-out rows
    sizes: Array  # [2]: the distinct training rows and held-out rows
    batch_rows: Array  # the last batch's
    held_share: Array  # of the tally's counts

    @classmethod
    def empty(cls, problem: Problem) -> "Gauge":
        sizes = jnp.array(problem.distinct_rows, jnp.float32)
        return cls(jnp.zeros(2), jnp.zeros(2), sizes, jnp.float32(problem.batch_size), jnp.float32(0))

    @property
    def memorising(self) -> Array:
        """From 0, where the gap is as likely to be below its limit as above, to 1."""
        trained, held = (counts[1] / (counts[0] + 1e-6) for counts in (self.trained, self.held))
        rows = jnp.minimum(self.held[0], self.sizes[1])
        deviation = jnp.sqrt((jax.nn.relu(held * (1 - held)) + 1 / (rows + 1)) / (rows + 1e-6))
        return jax.nn.relu(
            jnp.tanh(normal_log_odds(((1 - _MEMORISED_SHARE) * held - trained) / deviation) / 2)
        )

    @property
    def distinct_rows(self) -> Array:
        """Kish's effective number, of the tally's counts."""
        return 1 / jnp.sum(jnp.stack([1 - self.held_share, self.held_share]) ** 2 / (self.sizes + 1))


class NoiseReading(NamedTuple):
    """What a run could tell of its labels. Mistakes that the network can learn leave no floor.

    Attributes:
        is_shown: whether the run has evidence of wrong labels. If not, it could not tell: they may still be.
        share: of wrong labels, by the noise floor.
        low: two standard deviations less; 0 if none is shown.
        high: two more.
        held_out_accuracy: on the given labels of recent held-out rows; 0 without any. Stop when it falls.
        memorising: from 0 to 1: how sure it is that the network is learning its training labels by heart.
    """

    is_shown: Any
    share: Any
    low: Any
    high: Any
    held_out_accuracy: Any
    memorising: Any


class GuardState(NamedTuple):
    """The guard's part of a method's state."""

    tally: Tally
    age: Array  # the share of the run that is done
    pace: Array  # a step's share of the run
    bases: Any  # of a T that is known or was estimated; () where T is counted
    gauge: Any = None  # a `Gauge`; a state that release 0.3 pickled has none

    def evidence(self, evening: float = 0.2) -> GuardEvidence:
        return weigh_evidence(self.tally, evening, self.gauge.distinct_rows)

    def reading(self) -> NoiseReading:
        evidence = self.evidence()
        share, deviation = evidence.floor
        low, high = jnp.clip(share + deviation * jnp.array([-2, 2]), 0, 1)
        is_shown = evidence.learnt > 0.5
        rows, disagreeing = self.gauge.held
        return NoiseReading(
            is_shown,
            share,
            low * is_shown,
            high,
            (rows - disagreeing) / (rows + 1e-6),
            self.gauge.memorising,
        )

    def counted(
        self, classes: Array, margins: Array, trained: Labels, held: Array, memory: float, steps: int = 1
    ) -> "GuardState":
        """With these predictions [B]. The labels' `held` shares are of held-out rows, met once in `steps`.

        Once the network memorises, only those count, and the tally fades as much more slowly as they are few.
        """
        done = self.age / self.pace
        window = jnp.maximum(memory * jnp.maximum(done, 1 / self.pace), _LEAST_MEMORY / self.gauge.batch_rows)
        window = jnp.minimum(window, _EARLY_MEMORY * done + 2)
        disagrees = trained.classes != classes[:, None]
        new_trained, new_held = batch_sum(
            [jnp.stack([each.sum(), jnp.sum(each * disagrees)]) for each in (trained.shares, held)]
        )
        gauge = self.gauge._replace(
            trained=jnp.exp(-1 / window) * self.gauge.trained + new_trained,
            held=jnp.where(new_held[0] > 0, jnp.exp(-steps / window), 1) * self.gauge.held + new_held,
            batch_rows=jnp.where(new_trained[0] > 0, new_trained[0] + new_held[0], self.gauge.batch_rows),
        )

        unlearnt = 1 - gauge.memorising
        decay = jnp.exp(-(unlearnt * new_trained[0] + new_held[0]) / (window * gauge.batch_rows + 1e-6))
        tally, scores = with_margins(
            self.tally, classes, margins, trained.weight + held.sum(1), jnp.exp(-1 / window)
        )
        tally = with_labels(tally, classes, scores, trained.classes, unlearnt * trained.shares + held, decay)
        held_counts = decay * gauge.held_share * self.tally.predicted.sum() + new_held[0]
        held_share = jnp.minimum(held_counts / (tally.predicted.sum() + 1e-6), 1)
        return self._replace(tally=tally, gauge=gauge._replace(held_share=held_share))
