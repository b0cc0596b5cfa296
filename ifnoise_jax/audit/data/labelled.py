"""Examples together with the votes on their units."""

from typing import NamedTuple

import numpy as np

from ...errors import InputError
from ...rows.arrays import MAX_VALUES
from ...rows.features import Features
from ...rows.labels import Votes
from .folds import Folds, make_folds

MAX_ROWS_TIMES_CLASSES = 20_000_000  # every learner's logits must fit in memory
ROWS_TO_JUDGE_A_CLASS = 4  # or groups; with fewer, a fold may hold none, and the class would be flagged away


class Labelled(NamedTuple):
    """The votes are on each unit of each example in turn. The optional arrays have a value an example."""

    features: Features
    votes: Votes
    num_classes: int
    verified: np.ndarray | None = None  # its labels are the truth
    groups: np.ndarray | None = None  # those of one group share a fold
    weights: np.ndarray | None = None  # what it counts for in training

    @property
    def units_per_example(self) -> int:
        return self.votes.num_rows // self.features.num_rows

    def units_of(self, examples: np.ndarray) -> np.ndarray:
        size = self.units_per_example
        return (size * examples[:, None] + np.arange(size)).ravel()

    def take(self, is_kept: np.ndarray) -> "Labelled":
        if is_kept.all():
            return self

        def kept(values: np.ndarray | None) -> np.ndarray | None:
            return None if values is None else values[is_kept]

        return self._replace(
            features=self.features.take(is_kept),
            votes=self.votes.take(self.units_of(np.flatnonzero(is_kept))),
            verified=kept(self.verified),
            groups=kept(self.groups),
            weights=kept(self.weights),
        )

    def _with_verified(self, trusted: np.ndarray) -> np.ndarray:
        if self.verified is None:
            return trusted
        has_votes = np.bincount(self.votes.row, minlength=self.votes.num_rows) > 0
        return trusted | (np.repeat(self.verified, self.units_per_example) & has_votes)

    def folds(self, seed: int, has_copies: bool = True) -> tuple[Folds, np.ndarray]:
        """For examples of one unit. With the classes that are too small to judge, whose rows are trusted."""
        classes, counts = map(np.asarray, self.votes.counts())
        row, place = np.nonzero(counts)
        group = row if self.groups is None else self.groups[row]
        pairs = np.unique(group * self.num_classes + classes[row, place])
        class_sizes = np.bincount(pairs % self.num_classes, minlength=self.num_classes)
        small = np.flatnonzero((class_sizes > 0) & (class_sizes < ROWS_TO_JUDGE_A_CLASS))
        is_unanimous = (counts > 0).sum(1) == 1
        trusted = self._with_verified(is_unanimous & np.isin(classes[:, 0], small))
        return make_folds(self.features, self.votes, trusted, seed, self.groups, has_copies), small

    def unmerged_folds(self, seed: int, strata: np.ndarray, trusted: np.ndarray) -> Folds:
        """For examples of several units. Copies share a fold, and keep their own votes.

        `strata` are of the examples, with -1 for the unlabelled, and `trusted` is of the units.
        """
        as_votes = Votes.from_columns(strata[:, None])
        folds = make_folds(self.features, as_votes, np.zeros(len(strata), bool), seed, self.groups)
        order = np.argsort(folds.place, kind="stable")
        units = self.units_of(order)
        fold = folds.fold[folds.place[order]]
        return Folds(
            order, fold, np.argsort(order), self.votes.take(units), self._with_verified(trusted)[units]
        )


def require_affordable(num_rows: int, num_features: int, num_classes: int) -> None:
    if num_rows * num_classes > MAX_ROWS_TIMES_CLASSES or num_rows * num_features > MAX_VALUES:
        raise InputError(
            f"{num_rows:,} rows of {num_features:,} features in {num_classes:,} classes are past the limit "
            f"of {MAX_VALUES:,} rows x features or {MAX_ROWS_TIMES_CLASSES:,} rows x classes; take a sample"
        )
