"""A run's reviews: its log, read against its rows."""

from collections.abc import Sequence
from pathlib import Path

from ...errors import InputError
from ..store.state import State, load_state
from .answers import Answers
from .format_2 import migrated
from .format_3 import is_older_round
from .history import read_history
from .ledger import Ledger
from .log import Entry, ReviewLog, key_of
from .strata import current_orders, order_entries


def todays_entries(log: ReviewLog, ledger: Ledger | None = None) -> list[Entry]:
    """With any of format 2 migrated, against the run in the log's folder unless the `ledger` is at hand."""
    entries = log.entries()
    old = [entry for entry in entries if entry["format_version"] == 2]
    new = [entry for entry in entries if entry["format_version"] > 2]
    held = {entry["key"] for entry in new}
    if (
        not old
        or all(key_of([number, each]) in held for number, each in enumerate(old) if "answer" in each)
        and new
    ):
        return new
    moved = migrated(ledger or Ledger(load_state(log.path.parent)), old)
    return [*(entry for entry in moved if entry["key"] not in held), *new]


class Reviews:
    def __init__(self, folder: Path, state: State) -> None:
        self.log = ReviewLog(folder)
        self.ledger = Ledger(state)

    def entries(self) -> list[Entry]:
        return todays_entries(self.log, self.ledger)

    def read(self, entries: Sequence[Entry] | None = None) -> Answers:
        answers = read_history(self.ledger, self.entries() if entries is None else entries)
        answers.notes += self.log.damage
        return answers

    def add(self, entries: Sequence[Entry]) -> None:
        self.log.add_new([*self.entries(), *entries])


def entries_to_carry(folder: Path) -> list[Entry]:
    """A run's log, ready for another table.

    Rounds of format 3 need an order to say which rows they sampled.
    """
    entries = todays_entries(ReviewLog(folder))
    if not any(map(is_older_round, entries)) or any("order" in each for each in entries):
        return entries
    try:
        answers = Reviews(folder, load_state(folder)).read(entries)
    except InputError:  # the log is all that is left of that run
        return entries
    return entries + order_entries(answers, current_orders(answers, 0)[1], entries)
