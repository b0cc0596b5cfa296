"""Which rows to ask a reviewer about."""

from typing import NamedTuple

import numpy as np

ROUND = 100
_LEAST_SAMPLED = 45  # of a later round: with the first, enough for an interval of 16 points at any share
_REPEATED = 0.12  # of the rows that have been answered


class Round(NamedTuple):
    """Rows in the order in which they are asked. All that the estimate needs is fixed before any answer."""

    rows: np.ndarray
    chance: np.ndarray  # the inclusion probability; 0 for a row that was picked on purpose
    guess: np.ndarray  # the model's P(wrong)
    is_repeat: np.ndarray  # it has been answered before
    open_rows: int  # those that the sample stands for
    open_guess: float  # their guesses, summed
    known_wrong: int  # among the others
    all_rows: int
    untold: int = 0  # the others whose class could not be told


class ReviewStatus(NamedTuple):
    """Where the reviews stand when a round is drawn. [N] each."""

    population: np.ndarray  # the rows that the share of wrong labels is of
    is_asked: np.ndarray
    times_answered: np.ndarray  # with a class, and independently
    said_wrong: np.ndarray  # the first answer contradicts the label
    surprised: np.ndarray  # and the model too


def inclusion_probabilities(weights: np.ndarray, count: int) -> np.ndarray:
    """Probability proportional to size: in proportion to `weights` but at most 1, and `count` in all."""
    certain = np.zeros(len(weights), bool)
    while not certain.all():
        chances = np.where(certain, 1, weights * (count - certain.sum()) / weights[~certain].sum())
        if chances.max() <= 1:
            return chances
        certain = chances >= 1
    return np.ones(len(weights))


def systematic_sample(generator: np.random.Generator, chance: np.ndarray) -> np.ndarray:
    """Whether each row falls in a systematic sample with these inclusion probabilities (Madow, 1949)."""
    return np.diff(np.floor(np.cumsum(np.r_[0, chance]) + generator.random())) > 0


def _repeats(generator: np.random.Generator, status: ReviewStatus, most: int) -> np.ndarray:
    """A slip nearly always contradicts both the label and the model, so those answers go first."""
    times = status.times_answered
    rows = np.flatnonzero(times == 1)
    wanted = int(_REPEATED * np.sum(times > 0)) - int(np.sum(times > 1))
    gumbel_keys = 3 * status.surprised[rows] + 2 * status.said_wrong[rows] + generator.gumbel(size=len(rows))
    return rows[np.argsort(-gumbel_keys)[: np.clip(wanted, 0, most)]]


def draw_round(
    generator: np.random.Generator,
    doubt: np.ndarray,
    entropy: np.ndarray,
    status: ReviewStatus,
    sampled_before: int,
) -> Round:
    """A systematic sample along the ranking. After a hundred, most places go to rows picked on purpose."""
    population = status.population
    is_asked = status.is_asked
    repeats = _repeats(generator, status, int(_REPEATED * ROUND))
    rows = generator.permutation(np.flatnonzero(population & ~is_asked))
    room = ROUND - len(repeats)
    rows = rows[np.argsort(doubt[rows], kind="stable")]
    guess = doubt[rows].astype(float)
    count = min(max(_LEAST_SAMPLED, ROUND - sampled_before), room)
    if sampled_before >= ROUND / 2:
        weights = np.sqrt(
            guess * (1 - guess) + 0.08
        )  # Neyman allocation, with a floor for the model's errors
    else:  # unreviewed probabilities can be far too small, so only their order is used
        weights = np.sqrt(0.04 + 0.9 * np.linspace(0, 1, len(rows)) ** 5)
    chance = inclusion_probabilities(weights, count) if len(rows) > room else np.ones(len(rows))
    chance[~systematic_sample(generator, chance)] = 0
    # Those likeliest wrong, and those whose class is least sure; by lot, so that they are not all alike.
    worth = guess + entropy[rows] / 2
    gumbel_keys = np.where(chance > 0, np.inf, 8 * np.log(worth + 1e-9) + generator.gumbel(size=len(rows)))
    new = np.argsort(-gumbel_keys, kind="stable")[:room]
    order = generator.permutation(len(new) + len(repeats))
    nothing = np.zeros(len(repeats))
    return Round(
        rows=np.r_[rows[new], repeats][order],
        chance=np.r_[chance[new], nothing][order],
        guess=np.r_[guess[new], nothing][order],
        is_repeat=order >= len(new),
        open_rows=len(rows),
        open_guess=float(guess.sum()),
        known_wrong=int(np.sum(population & status.said_wrong)),
        all_rows=int(population.sum()),
        untold=int(np.sum(population & is_asked & (status.times_answered == 0))),
    )
