"""A large head's rows as small problems: each row's likeliest classes, and all the rest as one more.

Finding them reads the logits a few times. Nothing after that grows with the number of classes.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ...core import CompactMatrix
from ...core.total_variation import mean_over_pairs
from ...core.wide_rows import class_sum, logits_at, top_classes
from ...rows.labels import Labels

_LENGTH = 8
_LEAST_REST = 1e-5  # below it 1 - sum is rounding, whose logarithm would work IF's gate by chance


def _with_the_rest(log_probs: Array) -> Array:
    rest = jnp.maximum(1 - jnp.exp(log_probs).sum(-1, keepdims=True), _LEAST_REST)
    return jnp.concatenate([log_probs, jnp.log(rest)], -1)


class Shortlist(NamedTuple):
    classes: Array  # [B, S], the likeliest first
    log_probs: Array  # [B, S]
    label_log_probs: Array  # [B, A]

    @classmethod
    def of(cls, logits: Array, labels: Labels) -> "Shortlist":
        classes = top_classes(logits, _LENGTH)
        picked = logits_at(logits, jnp.concatenate([classes, labels.classes], 1))
        highest = jax.lax.stop_gradient(picked[:, :1])
        log_probs = picked - highest - jnp.log(class_sum(jnp.exp(logits - highest).sum(1, keepdims=True)))
        return cls(classes, *jnp.split(log_probs, [classes.shape[1]], 1))

    @property
    def probs(self) -> Array:
        """[B, S + 1]."""
        return jnp.exp(_with_the_rest(self.log_probs))

    def pick(self, values: Array) -> Array:
        """Each class's value, with their mean for the rest. [K] -> [B, S + 1]."""
        return jnp.pad(values[self.classes], ((0, 0), (0, 1)), constant_values=values.mean())

    def mean(
        self, loss: Callable[..., Array], matrix: CompactMatrix, labels: Labels, *per_row: Array
    ) -> Array:
        """The mean of `loss(logits, label, T[:, y], T^T p, *row)`, each among its label and its shortlist."""
        from_the_rest = jax.nn.relu(matrix.sum(0) - matrix.kept) / (len(matrix.kept) - 1)

        def one(label: Array, own: Array, classes: Array, log_probs: Array, *row: Array) -> Array:
            others = jnp.argsort(classes == label, stable=True)[:-1]
            classes = jnp.concatenate([label[None], classes[others]])
            logits = _with_the_rest(jnp.concatenate([own[None], log_probs[others]]))
            listed = jnp.vstack([matrix.entries(classes[:, None], classes), from_the_rest[classes]])
            small = jnp.column_stack([listed, jax.nn.relu(1 - listed.sum(1))])
            return loss(logits, 0, small[:, 0], jax.lax.stop_gradient(jnp.exp(logits)) @ small, *row)

        per_label = jax.vmap(one, (0, 0, None, None, *[None] * len(per_row)))
        return labels.average(
            jax.vmap(per_label)(labels.classes, self.label_log_probs, self.classes, self.log_probs, *per_row)
        )

    def pairwise_total_variation(self, key: Array, weights: Array, count: int) -> Array:
        """Two rows' unlisted classes are taken to be the same."""

        def distance(first: tuple[Array, Array], second: tuple[Array, Array]) -> Array:
            is_same = first[0][:, None] == second[0]
            return 1 - jnp.sum(is_same * jnp.minimum(first[1][:, None], second[1]))

        classes = jnp.pad(self.classes, ((0, 0), (0, 1)), constant_values=-1)
        return mean_over_pairs(key, distance, (classes, self.probs), weights, count)
