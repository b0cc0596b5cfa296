"""A large head's rows as small problems: each row's likeliest classes, and all the rest as one more.

Finding them reads the logits a few times. Nothing after that grows with the number of classes.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ...core import CompactMatrix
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
        classes = jax.lax.top_k(jax.lax.stop_gradient(logits), min(_LENGTH, logits.shape[1]))[1]
        picked = jnp.take_along_axis(logits, jnp.concatenate([classes, labels.classes], 1), 1, mode="clip")
        highest = jax.lax.stop_gradient(picked[:, :1])
        log_probs = picked - highest - jnp.log(jnp.exp(logits - highest).sum(1, keepdims=True))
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

    def pairwise_total_variation(self, key: Array, num_pairs: int, weights: Array) -> Array:
        """As `core.pairwise_total_variation`, where two rows' unlisted classes are taken to be the same."""
        first, second = jax.random.randint(key, (2, num_pairs), 0, len(weights))
        classes = jnp.pad(self.classes, ((0, 0), (0, 1)), constant_values=-1)
        probs = self.probs
        is_same = classes[first, :, None] == classes[second, None]
        overlap = (is_same * jnp.minimum(probs[first, :, None], probs[second, None])).sum((1, 2))
        pair_weights = weights[first] * weights[second]
        return pair_weights @ (1 - overlap) / jnp.maximum(pair_weights.sum(), 1e-12)
