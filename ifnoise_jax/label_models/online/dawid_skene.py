"""Hierarchical Dawid-Skene, as `label_models/dawid_skene.py` states it, by online EM."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ...core.compact import CompactMatrix, Matrix, add_counts, empty_matrix
from ...core.devices import all_rows
from ...core.dirichlet import shrunk_share
from ..annotator_prior import PRIOR_VOTES, annotator_prior

_MAX_CELLS = 2**19  # bounds the state; past it, different annotators' counts are hashed together
_PRIOR_AGREEMENT = 0.75  # of the shared matrix, before any vote is counted


class AnnotatorCounts(NamedTuple):
    """Expected counts of the recent votes, about an epoch's worth."""

    shared: Matrix  # true class against label
    hits: Array  # [annotators]
    votes: Array  # [annotators]
    lines: Array  # of (annotator, true class)
    cells: Array  # of (annotator, true class, label)
    lowest: Array  # [annotators]: of their labels. One who gives a single label is a rule
    highest: Array

    @classmethod
    def empty(cls, num_annotators: int, num_classes: int, compact: bool) -> "AnnotatorCounts":
        lines = num_annotators * num_classes
        return cls(
            empty_matrix(num_classes, compact),
            jnp.zeros(num_annotators),
            jnp.zeros(num_annotators),
            jnp.zeros(min(lines, _MAX_CELLS - 1)),
            jnp.zeros(min(lines * num_classes, _MAX_CELLS - 1)),  # a prime
            jnp.full(num_annotators, num_classes, jnp.int32),
            jnp.full(num_annotators, -1, jnp.int32),
        )

    @property
    def num_classes(self) -> int:
        return self.shared.diagonal().shape[-1]

    def _places(self, annotators: Array, classes: Array, labels: Array) -> tuple[Array, Array]:
        annotators, classes, labels = (each.astype(jnp.uint32) for each in (annotators, classes, labels))
        line = annotators * self.num_classes + classes
        return line % len(self.lines), (line * self.num_classes + labels) % len(self.cells)

    def shared_entries(self, classes: Array, labels: Array) -> Array:
        """T[classes, labels], for indices that broadcast."""
        counts = self.shared
        seen = (
            counts.entries(classes, labels) if isinstance(counts, CompactMatrix) else counts[classes, labels]
        )
        prior = jnp.where(
            classes == labels, _PRIOR_AGREEMENT, (1 - _PRIOR_AGREEMENT) / (self.num_classes - 1)
        )
        return shrunk_share(seen, counts.sum(1)[classes], prior, PRIOR_VOTES)

    def entries(self, annotators: Array, classes: Array, labels: Array) -> Array:
        """T_a[classes, labels], likewise."""
        shared = self.shared_entries(classes, labels)
        noise_rate = 1 - shrunk_share(self.hits.sum(), self.votes.sum(), _PRIOR_AGREEMENT, PRIOR_VOTES)
        skill = shrunk_share(self.hits[annotators], self.votes[annotators], 1 - noise_rate, PRIOR_VOTES)
        class_rates = 1 - self.shared_entries(classes, classes)
        prior = annotator_prior(shared, classes == labels, class_rates, noise_rate, skill)
        line, cell = self._places(annotators, classes, labels)
        in_line = self.lines[line]
        personal = shrunk_share(jnp.minimum(self.cells[cell], in_line), in_line, prior, PRIOR_VOTES)
        return jnp.where((self.lowest == self.highest)[annotators], shared, personal)

    def counted(
        self, annotators: Array, labels: Array, weights: Array, classes: Array, posterior: Array, decay: float
    ) -> "AnnotatorCounts":
        """With votes [B, A], on rows whose likeliest true `classes` [B, S] have that `posterior`."""
        mass = weights[:, :, None] * posterior[:, None]
        shared = add_counts(self.shared, classes[:, None], labels[:, :, None], mass, decay)
        annotators, labels, weights, classes, posterior = all_rows(
            (annotators, labels, weights, classes, posterior)
        )
        mass = weights[:, :, None] * posterior[:, None]
        line, cell = self._places(annotators[:, :, None], classes[:, None], labels[:, :, None])
        hits = jnp.sum(mass * (classes[:, None] == labels[:, :, None]), 2)
        voters = jnp.where(weights > 0, annotators, len(self.votes))  # past the end: dropped
        labels = labels.astype(jnp.int32)
        return AnnotatorCounts(
            shared,
            (decay * self.hits).at[annotators].add(hits),
            (decay * self.votes).at[annotators].add(mass.sum(2)),
            (decay * self.lines).at[line].add(mass),
            (decay * self.cells).at[cell].add(mass),
            jnp.asarray(self.lowest).at[voters].min(labels, mode="drop"),
            jnp.asarray(self.highest).at[voters].max(labels, mode="drop"),
        )

    def matrix(self, annotator: Array | int | None = None) -> Array:
        """One annotator's T, or the one that all share."""
        counts = jax.tree.map(jnp.asarray, self)
        classes = jnp.arange(self.num_classes)
        if annotator is None:
            return counts.shared_entries(classes[:, None], classes)
        entries = counts.entries(jnp.asarray(annotator), classes[:, None], classes)
        return entries / entries.sum(1, keepdims=True)
