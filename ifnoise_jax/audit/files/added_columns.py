"""The columns that a run adds to a copy of the user's table, told apart from the user's own."""

import itertools
import re
from collections.abc import Collection

from .sheets import folded

ADDED_COLUMNS = ("given_label", "suggested_label", "error_probability", "flagged")


def from_an_earlier_run(names: Collection[str]) -> dict[str, str]:
    """Ours come together, after any of the user's that share their names. One alone is the user's."""
    found = {
        added: name
        for added in ADDED_COLUMNS
        for name in names
        if re.fullmatch(rf"{added}(_\d+)?", folded(name))
    }
    return found if len(found) > 1 else {}


def added_names(names: Collection[str], in_use: Collection[str] = ()) -> dict[str, str]:
    """Where each added column goes: over an earlier run's, unless that is `in_use`, or under a free name."""
    earlier = {added: name for added, name in from_an_earlier_run(names).items() if name not in in_use}
    return {added: earlier.get(added) or free_name(added, names) for added in ADDED_COLUMNS}


def free_name(wanted: str, names: Collection[str]) -> str:
    taken = set(map(folded, names))
    numbered = (f"{wanted}_{number}" for number in itertools.count(2))
    return next(name for name in itertools.chain([wanted], numbered) if folded(name) not in taken)
