"""Models' true accuracies and the gaps between them, from a few answers.

Rows fall into strata by which models agree with each other and with the given label. Those are known for
every row, so answers need only say who is right within each: stratified prediction-powered inference.
Wrong labels make the strata less tidy, which widens an interval and does not bias it.
"""

import itertools
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from .sampling import ROUND, Round, inclusion_probabilities, systematic_sample

_MOST_STRATA = 6
_DRAWS = 20_000
_ON_DIFFERENCES = 0.8  # of the answers go to rows on which the models differ
_IF_ALL_AGREE = 0.4  # a row's chance where the label agrees with every model, beside one where it does not
_FIRST_ALPHA, _DECAY = 0.07, 2.5  # summed over every round, the chance of a miss is 0.094


def strata_of(predicted: np.ndarray, given: np.ndarray) -> np.ndarray:
    """[N], from each model's labels [M, N]. Rare patterns share a stratum."""
    differ = (predicted != predicted[0]).any(0)
    _, pattern, sizes = np.unique(
        np.c_[differ, (predicted == given).T], axis=0, return_inverse=True, return_counts=True
    )
    ranks = np.argsort(np.argsort(-sizes, kind="stable"))
    return (
        2 * np.minimum(ranks[pattern.ravel()], _MOST_STRATA - 1)
        + 4 * _MOST_STRATA * differ
        + (predicted == given).all(0)
    )


def draw_comparison(
    generator: np.random.Generator, predicted: np.ndarray, given: np.ndarray, is_asked: np.ndarray
) -> Round:
    """Within a stratum every row has the same chance, whatever the answers so far."""
    differ = (predicted != predicted[0]).any(0)
    rows = generator.permutation(np.flatnonzero(~is_asked))
    weights = np.where((predicted == given).all(0), _IF_ALL_AGREE, 1.0)
    weights[differ] *= (
        _ON_DIFFERENCES / (1 - _ON_DIFFERENCES) * (weights[~differ].sum() or 1) / max(differ.sum(), 1)
    )
    rows = rows[np.argsort(strata_of(predicted, given)[rows], kind="stable")]
    chance = inclusion_probabilities(weights[rows], ROUND) if len(rows) > ROUND else np.ones(len(rows))
    places = generator.permutation(np.flatnonzero(systematic_sample(generator, chance)))
    nothing = np.zeros(len(places))
    return Round(rows[places], chance[places], nothing, nothing > 0, len(rows), 0.0, 0, len(given))


def _alpha_spent(answers: float) -> float:
    """Alpha spending: each round gets less of the 10%, so going on until one wins stays within it."""
    rounds = max(answers, 1) / ROUND
    return _FIRST_ALPHA * min(rounds, rounds**-_DECAY)


class Figure(NamedTuple):
    estimate: float
    low: float
    high: float


class Comparison:
    """`said` [N] is each row's answer, or negative. The `sampled` rows were asked by lot, answered or not."""

    def __init__(
        self, predicted: Mapping[str, np.ndarray], given: np.ndarray, said: np.ndarray, sampled: np.ndarray
    ) -> None:
        self.predicted = predicted
        self._said = said
        is_picked = (said >= 0) & ~sampled  # such rows speak for themselves alone
        self._strata = np.where(is_picked, -1, strata_of(np.array(list(predicted.values())), given))
        self._asked = sampled | is_picked
        self.answers = int(np.sum(sampled & (said >= 0)))

    def _mean(self, values: np.ndarray, matters: np.ndarray, outcomes: tuple[int, ...]) -> Figure:
        """Of `values`, which are 0 where a row does not `matter`. The rows count as a sample too.

        Each stratum's outcomes get Jeffreys's prior. A row without its answer counts as the worst outcome for
        the lower end, and as the best for the upper.
        """
        generator = np.random.default_rng(0)
        scale = np.array(outcomes)
        members = [matters & (self._strata == each) for each in np.unique(self._strata[matters])]
        sizes = np.array([each.sum() for each in (*members, ~matters)])
        shares = generator.dirichlet(sizes + 1e-9, _DRAWS)
        estimate = 0.0
        ends = np.zeros((2, _DRAWS))
        for place, member in enumerate(members):
            answered = values[member & self._asked & (self._said >= 0)]
            counts = (answered[:, None] == scale).sum(0)
            gaps = np.sum(member & self._asked) - len(answered)
            estimate += sizes[place] / sizes.sum() * (answered.mean() if len(answered) else scale.mean())
            for side, outcome in enumerate((scale.min(), scale.max())):
                ends[side] += shares[:, place] * (
                    generator.dirichlet(counts + gaps * (scale == outcome) + 0.5, _DRAWS) @ scale
                )
        tail = _alpha_spent(self.answers) / 2
        low = np.quantile(ends[0], tail)
        high = np.quantile(ends[1], 1 - tail)
        return Figure(float(estimate), float(min(low, estimate)), float(max(high, estimate)))

    def accuracy(self, name: str) -> Figure:
        labels = self.predicted[name]
        return self._mean((labels == self._said).astype(int), labels >= 0, (0, 1))

    def gap(self, first: str, second: str) -> Figure:
        one = self.predicted[first]
        other = self.predicted[second]
        return self._mean((one == self._said).astype(int) - (other == self._said), one != other, (-1, 0, 1))

    def gaps(self) -> dict[tuple[str, str], Figure]:
        return {pair: self.gap(*pair) for pair in itertools.combinations(self.predicted, 2)}

    def answers_to_tell(self, first: str, second: str, gap: Figure) -> int | None:
        """How many more, if the gap is as estimated; None if the rows that they differ on would run out."""
        differ = self.predicted[first] != self.predicted[second]
        asked = max(np.sum(differ & self._asked), 1)
        deviation = (gap.high - gap.low) / 2 / -ndtri(_alpha_spent(self.answers) / 2)
        for more in range(ROUND, int(self.answers * (differ.sum() / asked - 1)) + ROUND, ROUND):
            total = self.answers + more
            seen = min(total / self.answers, differ.sum() / asked)
            if -ndtri(_alpha_spent(total) / 2) * deviation / np.sqrt(seen) < abs(gap.estimate):
                return more
        return None
