"""Hierarchical Dawid-Skene (Dawid and Skene, 1979; Paun et al., 2018): a confusion matrix an annotator.

    skill_a = (hits_a + c (1 - rho)) / (votes_a + c)
    prior_a[i, j] is proportional to T[i, j] x (skill_a / (1 - rho) if i = j, else (1 - skill_a) / rho)
    T_a[i, j] = (n_a[i, j] + d prior_a[i, j]) / (n_a[i] + d)

T is the matrix that all share. A labelling rule, which gives one label or none, keeps T: a learner learns its
mistakes along with it, and so cannot judge it.
"""

import dataclasses
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from ..core.counting import segment_sum
from ..core.dirichlet import shrunk_share
from ..rows.labels import Votes
from .annotator_prior import PRIOR_VOTES, annotator_prior
from .confusion import ConfusionModel
from .interface import Params, Statistics, categorical_log_likelihood

_MAX_CELLS = 2**22  # bounds the memory; past it, the counts of different mistakes are hashed together


class _Indices(NamedTuple):
    """[S, V] each, for each candidate class of each vote."""

    is_diagonal: Any
    line: Any  # of (annotator, true class)
    cell: Any  # of (annotator, true class, label)


def _sum_by_row(values: Any, row: Any, num_rows: int) -> Any:
    """[S, V] -> [S, N]."""
    if isinstance(values, np.ndarray):
        ones = np.ones(len(row), np.float32)
        return values @ sparse.csr_array((ones, row, np.arange(len(row) + 1)), (len(row), num_rows))
    return values.__array_namespace__().zeros((len(values), num_rows)).at[:, row].add(values)


@dataclasses.dataclass
class DawidSkeneModel(ConfusionModel):
    """Its statistics are the shared ones, each line's right and wrong votes, and each cell's wrong ones."""

    people: Votes  # the votes of those who are no rules
    powers: Any  # on the likelihood of each of those

    prior_strengths = (*ConfusionModel.prior_strengths, PRIOR_VOTES, PRIOR_VOTES)

    @classmethod
    def of(cls, votes: Votes, num_classes: int, weights: np.ndarray | None = None) -> Self:
        shared = ConfusionModel.of(votes, num_classes, weights)
        by_people = ~votes.by_rules()
        powers = np.ones(len(votes.row)) if weights is None else weights
        return cls(**vars(shared), people=votes.where(by_people), powers=powers[by_people].astype(np.float32))

    def take(self, rows: Any) -> Self:
        kept = np.arange(self.people.num_rows)[rows]
        powers = self.powers[np.isin(self.people.row, kept, kind="table")]
        return dataclasses.replace(super().take(rows), people=self.people.take(kept), powers=powers)

    def _indices(self, classes: Any) -> _Indices:
        people = self.people
        classes = classes if classes.shape[1] == 1 else classes[:, people.row]
        line = people.annotator.astype(int) * (self.num_classes + 1) + classes
        cell = (line * self.num_classes + people.label) % _MAX_CELLS
        return _Indices(classes == people.label, line, cell)

    def statistics(self, classes: Any, posterior: Any) -> Statistics:
        indices = self._indices(classes)
        num_lines = self.people.num_annotators * (self.num_classes + 1)
        by_vote = posterior[:, self.people.row]
        right = by_vote * indices.is_diagonal
        wrong = by_vote * ~indices.is_diagonal
        return (
            *super().statistics(classes, posterior),
            segment_sum(right, indices.line, num_lines),
            segment_sum(wrong, indices.line, num_lines),
            segment_sum(wrong, indices.cell, min(num_lines * self.num_classes, _MAX_CELLS)),
        )

    def _skills(self, params: Params, noise_rate: Any, own_hits: Any, own_votes: int) -> Any:
        """[V]: the skill of each vote's annotator, without that vote's own counts."""
        _, _, right, wrong, _ = params.statistics
        xp = right.__array_namespace__()
        hits = right.reshape(-1, self.num_classes + 1).sum(1)[self.people.annotator]
        misses = wrong.reshape(-1, self.num_classes + 1).sum(1)[self.people.annotator]
        seen = xp.maximum(hits + misses - own_votes, 0)
        return shrunk_share(
            xp.clip(hits - own_hits, 0, seen), seen, 1 - noise_rate, params.prior_strengths[2]
        )

    def log_likelihood(self, params: Params, classes: Any, noise_rate: Any, counted: Any = None) -> Any:
        _, _, right, wrong, cells = params.statistics
        xp = right.__array_namespace__()
        row = self.people.row
        is_diagonal, line, cell = self._indices(classes)
        own = 0.0 if counted is None else counted[:, row]

        entries, class_rates = self.entries(params, classes, noise_rate, counted)
        slot = (self.labels[:, row] == self.people.label).argmax(0)
        shared = entries[slot, :, row].T
        class_rates = class_rates if class_rates.shape[1] == 1 else class_rates[:, row]

        skill = self._skills(params, noise_rate, (own * is_diagonal).sum(0), int(counted is not None))
        prior = annotator_prior(shared, is_diagonal, class_rates, noise_rate, skill)

        in_cell = xp.where(is_diagonal, right[line], xp.minimum(cells[cell], wrong[line]))
        in_cell = xp.maximum(in_cell.astype(np.float32) - own, 0)
        in_line = xp.maximum((right[line] + wrong[line]).astype(np.float32) - own, 0)
        personal = shrunk_share(in_cell, in_line, prior, params.prior_strengths[3])

        under_shared = (self.votes[:, None] * xp.log(entries)).sum(0)
        return under_shared + _sum_by_row(self.powers * xp.log(personal / shared), row, self.people.num_rows)

    def null_log_likelihood(self) -> float:
        """Each annotator has frequencies of their own: a habit is no sign that they read the rows."""
        annotator = self.people.annotator
        label = self.people.label
        _, pair = np.unique(annotator * np.int64(self.num_classes) + label, return_inverse=True)
        given_annotator = categorical_log_likelihood(pair, self.powers) - categorical_log_likelihood(
            annotator, self.powers
        )
        return (
            super().null_log_likelihood() + given_annotator - categorical_log_likelihood(label, self.powers)
        )
