"""Giving every row its place in a sample. Rows that no order holds yet are a new stratum."""

from collections.abc import Sequence

import numpy as np

from ...rows.arrays import digest
from ..estimation.sampling import Order, draw_order, sizes_for_doubt
from ..files.added_columns import free_name
from ..store.state import State
from .answers import Answers
from .comparisons import contest_of, metric_of
from .format_3 import is_of_table, is_older_round
from .log import Entry, key_of
from .order_entries import keyed, order_entry


def _purpose(state: State) -> str:
    return key_of([digest(*state.compared.values()), state.metrics.get("metric")]) if state.compared else ""


def _new_order(answers: Answers, rows: np.ndarray, name: str, generator: np.random.Generator) -> Order:
    state = answers.state
    rows = generator.permutation(rows)
    if state.compared:
        sizes = contest_of(state, metric_of(state)[0]).sizes()
        ranked = rows[np.lexsort((state.given[rows], sizes[rows]))]
        order = draw_order(generator, ranked, sizes[ranked])
    else:
        ranked = rows[np.argsort(state.row_doubts[rows], kind="stable")]
        order = draw_order(generator, ranked, sizes_for_doubt(len(ranked)))
    return keyed(order._replace(purpose=_purpose(state), name=name), state, answers.first_given)


def current_orders(answers: Answers, seed: int) -> tuple[list[Order], list[Order]]:
    """Those to ask from, and the new ones among them."""
    state = answers.state
    is_left = answers.status.population.copy()
    kept = []
    for order in answers.orders:
        if order.purpose == _purpose(state) and is_left[order.rows].any():
            kept.append(order._replace(rows=order.rows[is_left[order.rows]]))
            is_left[order.rows] = False
    batches = np.array(state.batches or [state.title] * len(is_left), object)
    generator = np.random.default_rng([seed, len(answers.orders)])
    new = [
        _new_order(answers, np.flatnonzero(is_left & (batches == name)), name, generator)
        for name in dict.fromkeys(batches[is_left])
    ]
    return kept + new, new


def order_entries(answers: Answers, new: Sequence[Order], entries: Sequence[Entry]) -> list[Entry]:
    """An order of the whole table adopts its rounds of format 3, so that they too follow it into a larger
    one.
    """
    state = answers.state
    older = [
        each["key"]
        for each in entries
        if is_older_round(each) and is_of_table(each, state, answers.first_given)
    ]
    is_whole = [len(order.rows) for order in new] == [answers.status.population.sum()]
    return [order_entry(order, state, answers.first_given, older * is_whole) for order in new]


def named_strata(answers: Answers) -> dict[str, np.ndarray]:
    """Each batch's rows [N], where there are several."""
    found: dict[str, np.ndarray] = {}
    is_left = answers.status.population.copy()
    for order in sorted(answers.orders, key=lambda order: len(order.rows)):
        if is_left[order.rows].all():
            is_left[order.rows] = False
            found[order.key] = np.isin(np.arange(len(is_left)), order.rows)
    named: dict[str, np.ndarray] = {}
    for order in (order for order in answers.orders if order.key in found):
        named[free_name(order.name, named)] = found[order.key]
    return named if len(named) > 1 else {}
