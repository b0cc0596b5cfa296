"""Models' true scores and the gaps between them.

A label is a set of marks: one class, some tags, or some spans. Every score is a function of how many of each
model's marks are true, and how many true marks it lacks.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from .estimator import (
    JEFFREYS,
    Figure,
    Function,
    Quantity,
    Sample,
    gradient,
    ratio,
)
from .rounds import ROUND

COMPARED_BY = ("accuracy", "f1", "macro-f1", "precision", "recall")
_ON_GAPS = 0.8  # of the answers; the others go to each model's own score
_LABEL_WEIGHT = 0.6  # in the guess at a mark; the models share the rest
_SURPRISE = 0.03  # the least chance that a guess is wrong
_FIRST_ALPHA, _DECAY = 0.07, 2.5  # summed over every round, the chance of a miss is 0.094


class Marks(NamedTuple):
    """[M] each. Two labellings share a mark where they share a key."""

    row: np.ndarray
    key: np.ndarray
    type: np.ndarray

    def where(self, kept: np.ndarray) -> "Marks":
        return Marks(self.row[kept], self.key[kept], self.type[kept])


class Metric(NamedTuple):
    name: str
    positive: int | None = None  # the one type that counts, if not all do


def _alpha_spent(answers: float) -> float:
    """Alpha spending: each round gets less of the 10%, so going on until one wins stays within it."""
    rounds = max(answers, 1) / ROUND
    return _FIRST_ALPHA * min(rounds, rounds**-_DECAY)


class Contest:
    """Some models' marks on `num_rows` rows. With `marks_repeat`, a row may have several of one type."""

    def __init__(
        self, predicted: Mapping[str, Marks], given: Marks, metric: Metric, num_rows: int, marks_repeat: bool
    ) -> None:
        self.predicted = predicted
        self.given = given
        self.metric = metric
        self.num_rows = num_rows
        self._marks_repeat = marks_repeat
        every = Marks._make(map(np.concatenate, zip(given, *predicted.values(), strict=True)))
        self._candidates = every.where(np.unique(every.key, return_index=True)[1])
        self._has = {name: np.isin(self._candidates.key, marks.key) for name, marks in predicted.items()}
        by_label = np.isin(self._candidates.key, given.key)
        self._guess = _LABEL_WEIGHT * by_label + (1 - _LABEL_WEIGHT) * np.mean([*self._has.values()], 0)

    def _by_row(self, rows: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(rows, values, self.num_rows).astype(float)

    def _cells(
        self, names: Sequence[str], kind: int | None, truth: Marks, is_known: np.ndarray
    ) -> Iterator[tuple[tuple[bool, ...], Quantity, Quantity]]:
        """For each set of the models: how many of the marks that just these make are true, and how many there
        are.
        """
        candidates = self._candidates
        is_of_kind = (candidates.type == kind) | (kind is None)
        truth = truth.where((truth.type == kind) | (kind is None))
        is_true = np.isin(candidates.key, truth.key)
        is_made = np.any([self._has[name] for name in names], 0) & is_of_kind
        for pattern in itertools.product((True, False), repeat=len(names)):
            is_in = is_of_kind & np.all(
                [self._has[name] == has for name, has in zip(names, pattern, strict=True)], 0
            )
            guess = self._by_row(candidates.row[is_in], self._guess[is_in])
            if any(pattern):
                highest = self._by_row(candidates.row[is_in])
                hits = self._by_row(candidates.row[is_in & is_true])
            else:
                hits = self._by_row(truth.row) - self._by_row(candidates.row[is_made & is_true])
                has_room = (self._by_row(candidates.row[is_made]) == 0) | self._marks_repeat | (kind is None)
                highest = np.maximum.reduce([hits, self._by_row(candidates.row[is_in]), has_room])
            rows = np.flatnonzero(highest)
            observed = np.where(is_known, hits, np.nan)[rows]
            yield (
                pattern,
                Quantity(rows, observed, guess[rows], 0.0, highest[rows]),
                Quantity.known(rows, highest[rows] * any(pattern)),
            )

    def _accuracy(
        self, names: Sequence[str], truth: Marks, is_known: np.ndarray
    ) -> tuple[list[Quantity], Function]:
        """A row is right if its marks are just the true ones."""
        candidates = self._candidates

        def is_right(name: str) -> np.ndarray:
            hits = self._by_row(truth.row[np.isin(truth.key, self.predicted[name].key)])
            return (hits == self._by_row(truth.row)) & (hits == self._by_row(self.predicted[name].row))

        def chance(name: str) -> np.ndarray:
            against = np.where(self._has[name], 1 - self._guess, self._guess)
            worst = np.zeros(self.num_rows)
            np.maximum.at(worst, candidates.row, against)
            return 1 - worst

        signs = (1.0, -1.0)[: len(names)]
        values, guess = (
            sum(sign * each(name) for sign, name in zip(signs, names, strict=True))
            for each in (is_right, chance)
        )
        differs = self._by_row(candidates.row, self._has[names[0]] != self._has[names[-1]]) > 0
        rows = np.flatnonzero(differs | (len(names) == 1))
        quantity = Quantity(
            rows,
            np.where(is_known, values, np.nan)[rows],
            np.asarray(guess)[rows],
            1.0 - len(names),
            1.0,
            0.0 if len(names) > 1 else None,
        )
        return [
            quantity,
            Quantity.known(np.arange(self.num_rows)),
        ], lambda totals: totals[..., 0] / totals[..., 1]

    def score(
        self, names: Sequence[str], truth: Marks, is_known: np.ndarray
    ) -> tuple[list[Quantity], Function]:
        """One model's score, or the first of two's less the second's."""
        name, positive = self.metric
        if name == "accuracy":
            return self._accuracy(names, truth, is_known)
        kinds = np.unique(self._candidates.type).tolist() if name == "macro-f1" else [positive]
        cells = [cell for kind in kinds for cell in self._cells(names, kind, truth, is_known)]
        is_models = np.array([pattern for pattern, _, _ in cells[: 2 ** len(names)]], float)

        def function(totals: np.ndarray) -> np.ndarray:
            true, made = np.moveaxis(totals.reshape(*totals.shape[:-1], len(kinds), len(is_models), 2), -1, 0)
            hits = true @ is_models
            predicted = made @ is_models
            actual = true.sum(-1, keepdims=True)
            whole = {"precision": predicted, "recall": actual}.get(name, (predicted + actual) / 2)
            return ratio(hits, whole).mean(-2) @ np.array([1, -1])[: len(names)]

        return [each for _, *pair in cells for each in pair], function

    def by_given_labels(self, name: str, is_labelled: np.ndarray) -> float:
        quantities, function = self.score([name], self.given, is_labelled)
        return float(function(np.array([each.observed[is_labelled[each.rows]].sum() for each in quantities])))

    def sizes(self) -> np.ndarray:
        """[N]: Neyman allocation. A row's chance follows how far its answer may move the figures."""

        def spreads(groups: Sequence[Sequence[str]]) -> np.ndarray:
            variance = np.zeros(self.num_rows)
            for names in groups:
                quantities, function = self.score(names, self.given, np.zeros(self.num_rows, bool))
                slopes = gradient(function, np.array([each.guess.sum() for each in quantities]))
                for slope, each in zip(slopes, quantities, strict=True):
                    floor = _SURPRISE * (each.highest - each.lowest) ** 2
                    variance[each.rows] += slope**2 * (
                        (each.guess - each.lowest) * (each.highest - each.guess) + floor
                    )
            return np.sqrt(variance) / (np.sqrt(variance).sum() or 1)

        on_gaps = spreads(list(itertools.combinations(self.predicted, 2)))
        return _ON_GAPS * on_gaps + (1 - _ON_GAPS) * spreads([[name] for name in self.predicted]) + 1e-9

    def measured(
        self, names: Sequence[str], sample: Sample, truth: Marks, is_known: np.ndarray
    ) -> Figure | None:
        """The rows count as a sample too, of those that the models will meet."""
        alpha = _alpha_spent(np.sum(sample.is_sampled & is_known))
        # A gap has several cells. Leaning to the worst case in each at once would make it far too wide.
        leaning = {"caution": JEFFREYS} if len(names) > 1 else {}
        quantities, function = self.score(names, truth, is_known)
        found = sample.figure(quantities, function, 0, alpha, items=np.arange(self.num_rows), **leaning)
        return found and Figure._make(np.clip(found, 1 - len(names), 1).tolist())


def answers_to_tell(gap: Figure, answers: int, differing: int, num_rows: int) -> int | None:
    """How many more, if the gap is as estimated; None if all the `differing` rows would not."""
    most = min(num_rows, int(differing / _ON_GAPS))
    deviation = (gap.high - gap.low) / 2 / -ndtri(_alpha_spent(answers) / 2)
    for total in range(answers + ROUND, most + ROUND, ROUND):
        if -ndtri(_alpha_spent(total) / 2) * deviation * np.sqrt(answers / min(total, most)) < abs(
            gap.estimate
        ):
            return total - answers
    return None
