"""A run's reviews: its log, read against its rows."""

from collections.abc import Sequence
from pathlib import Path

from ..store.state import State, load_state
from .answers import Answers
from .format_2 import migrated
from .ledger import Ledger, key_of
from .log import Entry, ReviewLog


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
        answers = self.ledger.read(self.entries() if entries is None else entries)
        answers.notes += self.log.damage
        return answers

    def add(self, entries: Sequence[Entry]) -> None:
        self.log.add_new([*self.entries(), *entries])
