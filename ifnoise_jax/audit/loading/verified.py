"""Rows that a person has checked. Such a row has one label, which nothing overrules."""

from collections.abc import Sequence

import numpy as np

from ...errors import InputError, require_known
from ..files.sheets import counted, folded, listed
from ..tasks.records import Voting

_YES = frozenset(("1", "1.0", "true", "t", "yes", "y", "x", "ok", "verified", "checked", "done", "✓", "✔"))


_NO = frozenset(("", "0", "0.0", "false", "f", "no", "n", "-"))


def verified_rows(cells: list[str], name: str | None) -> np.ndarray:
    if odd := next((cell for cell in cells if folded(cell) not in _YES | _NO), None):
        raise InputError(
            f"the column {name!r} must say yes or no (true, 1 or x; false, 0 or blank), not {odd!r}"
        )
    return np.array([folded(cell) in _YES for cell in cells])


def with_verified_votes(
    voting: Voting, verified: np.ndarray, ids: Sequence[str], verified_by: str | None
) -> Voting:
    """Where a verified row's votes differ, only those of the annotator `verified_by` stay."""
    task, votes = voting.task, voting.votes
    row = task.row_of_unit[votes.row]
    differs = votes.label != votes.commonest()[votes.row]
    is_unclear = verified & (np.bincount(row, differs, task.num_rows) > 0)
    if verified_by is not None:
        names = [*map(folded, voting.annotators)]
        require_known("annotator for --verified-by", folded(verified_by), names)
        is_theirs = votes.annotator == names.index(folded(verified_by))
        has_theirs = verified & (np.bincount(row, is_theirs, task.num_rows) > 0)
        votes = votes.where(is_theirs | ~(has_theirs & is_unclear)[row])
        is_unclear &= ~has_theirs
    if is_unclear.any():
        first = int(is_unclear.argmax())
        people = [voting.annotators[each] for each in np.unique(voting.votes.annotator[row == first])]
        remedy = (
            f"name one, as in --verified-by {people[-1]}"
            if verified_by is None
            else f"{verified_by} gave none"
        )
        raise InputError(
            f"{counted(int(is_unclear.sum()), 'verified row has', 'verified rows have')} labels that "
            "differ, as "
            f"{ids[first]!r} does between {listed(people)}. Which was verified? "
            f"{remedy[0].upper()}{remedy[1:]}"
        )
    return voting._replace(votes=votes)
