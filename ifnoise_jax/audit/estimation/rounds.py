"""Which rows to ask about next.

A round decides when a row is shown, and never whether it is in the sample.
"""

import heapq
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .sampling import Order

ROUND = 100
SAMPLED_LATER = 50  # of a round, once each stratum has its hundred
_REPEATED = 0.12  # of the rows that have been answered
_SKIPPED_TWICE = 10  # in a round


class Round(NamedTuple):
    """Rows in the order in which they are asked."""

    rows: np.ndarray
    orders: list[str]  # for each, the key of the order that it is sampled from; "" for one that was picked
    is_repeat: np.ndarray  # it has been answered before

    @property
    def is_blind(self) -> np.ndarray:
        """A suggestion or an earlier answer would sway these."""
        return self.is_repeat | (np.array(self.orders, object) != "")


class ReviewStatus(NamedTuple):
    """Where the reviews stand when a round is drawn. [N] each."""

    population: np.ndarray  # the rows that the share of wrong labels is of
    is_asked: np.ndarray  # it has an answer, if only "cannot tell"
    is_sampled: np.ndarray
    times_passed: np.ndarray  # that it was shown and is left without an answer
    times_answered: np.ndarray  # with a class, and independently
    said_wrong: np.ndarray  # the answer in force contradicts the label
    surprised: np.ndarray  # and the model too


def _repeats(generator: np.random.Generator, status: ReviewStatus) -> np.ndarray:
    """A slip nearly always contradicts both the label and the model, so those answers go first."""
    times = status.times_answered
    rows = np.flatnonzero(times == 1)
    wanted = int(_REPEATED * np.sum(times > 0)) - int(np.sum(times > 1))
    gumbel_keys = 3 * status.surprised[rows] + 2 * status.said_wrong[rows] + generator.gumbel(size=len(rows))
    return rows[np.argsort(-gumbel_keys)[: np.clip(wanted, 0, int(_REPEATED * ROUND))]]


def _next_sampled(orders: Sequence[Order], status: ReviewStatus) -> list[tuple[float, int, str]]:
    """Each one's turn, row and order. Strata take turns by the square root of their sizes."""
    largest = max((len(order.rows) for order in orders), default=1)
    is_new = ~status.is_asked & (status.times_passed == 0)

    def turns(order: Order) -> Iterator[tuple[float, int, str]]:
        done = int(np.sum(status.is_sampled[order.rows]))
        for count, row in enumerate(order.rows[is_new[order.rows]][:ROUND].tolist(), done):
            yield count * (largest / len(order.rows)) ** 0.5, row, order.key

    return list(heapq.merge(*map(turns, orders)))


def next_round(
    generator: np.random.Generator, orders: Sequence[Order], status: ReviewStatus, worth: np.ndarray | None
) -> Round:
    """First the rows that were passed over, and each stratum's first hundred; then a mix.

    `worth` [N] is what an answer would teach. With none, no row is picked to teach.
    """
    sampled = _next_sampled(orders, status)
    first = [(row, "") for row in np.flatnonzero(status.times_passed == 1).tolist()]
    first += [(row, key) for turn, row, key in sampled if turn < ROUND]
    first = first[:ROUND]
    later = [(row, key) for turn, row, key in sampled if turn >= ROUND]
    last = np.flatnonzero(status.times_passed > 1)
    last = last[np.argsort(status.times_passed[last], kind="stable")][
        : min(_SKIPPED_TWICE, ROUND - len(first))
    ]
    room = ROUND - len(first) - len(last)
    repeats = _repeats(generator, status)[: room // 4]
    room -= len(repeats)
    is_free = status.population & ~status.is_asked & (status.times_passed == 0)
    is_free[[row for row, _ in first]] = False
    picked = np.zeros(0, int)
    if worth is not None and is_free.sum() > room:
        later = later[: room * SAMPLED_LATER // (ROUND - int(_REPEATED * ROUND))]
        is_free[[row for row, _ in later]] = False
        rows = np.flatnonzero(is_free)
        # By lot, so that they are not all alike.
        gumbel_keys = 8 * np.log(worth[rows] + 1e-9) + generator.gumbel(size=len(rows))
        picked = rows[np.argsort(-gumbel_keys, kind="stable")[: room - len(later)]]
    kinds = [later[:room], [(row, "") for row in picked.tolist()], [(row, "") for row in repeats.tolist()]]
    sources = [*map(iter, kinds)]
    mixed = [next(sources[kind]) for kind in generator.permutation(np.repeat(range(3), [*map(len, kinds)]))]
    questions = [*first, *mixed, *((row, "") for row in last.tolist())]
    rows = np.array([row for row, _ in questions], int)
    key_of_row = np.full(len(is_free), "", object)
    for order in orders:
        key_of_row[order.rows] = order.key
    is_gap = status.is_sampled & ~status.is_asked
    return Round(
        rows, [key_of_row[row] if is_gap[row] else key for row, key in questions], np.isin(rows, repeats)
    )
