"""The columns that a run adds to a copy of the user's table, told apart from the user's own."""

import collections
import itertools
import re
from collections.abc import Collection, Sequence

import numpy as np

from .class_names import class_key
from .sheets import Sheet, folded

ADDED_COLUMNS = ("given_label", "suggested_label", "error_probability", "flagged")


def from_an_earlier_run(names: Collection[str]) -> dict[str, str]:
    """Ours come together, after any of the user's that share their names.

    Without our probability, two are the user's.
    """
    found = {
        added: name
        for added in ADDED_COLUMNS
        for name in names
        if re.fullmatch(rf"{added}(_\d+)?", folded(name))
    }
    return found if len(found) > (1 if "error_probability" in found else 2) else {}


def added_names(names: Collection[str], in_use: Collection[str] = ()) -> dict[str, str]:
    """Where each added column goes: over an earlier run's, unless that is `in_use`, or under a free name."""
    earlier = {added: name for added, name in from_an_earlier_run(names).items() if name not in in_use}
    return {added: earlier.get(added) or free_name(added, names) for added in ADDED_COLUMNS}


def free_name(wanted: str, names: Collection[str]) -> str:
    taken = set(map(folded, names))
    numbered = (f"{wanted}_{number}" for number in itertools.count(2))
    return next(name for name in itertools.chain([wanted], numbered) if folded(name) not in taken)


_OF_AN_EXPORT = re.compile(
    r"(corrected_.+|probability_.+|fused_rating|given_label|changed_by|weight|keep)(_\d+)?"
)
_SAME_LABELS = 0.4  # Cohen's kappa. A feature that agrees so well, value for value, is the old label


def _keys(cells: Sequence[str]) -> list[str]:
    """Equal for the spellings of a class, and for the same tags in any order."""
    known = {cell: "|".join(sorted(re.findall(r"\w+", class_key(cell[:200])))) for cell in set(cells)}
    return [known[cell] for cell in cells]


def _kappa(first: Sequence[str], second: Sequence[str]) -> float:
    pairs = [(one, other) for one, other in zip(first, second, strict=True) if one and other]
    ours, theirs = (collections.Counter(pair[side] for pair in pairs) for side in (0, 1))
    by_chance = sum(count * theirs[label] for label, count in ours.items()) / max(len(pairs), 1)
    return (sum(one == other for one, other in pairs) - by_chance) / max(len(pairs) - by_chance, 1e-9)


def from_an_export(sheet: Sheet, labels: Collection[str]) -> list[str]:
    """The columns that an export added; and if the label is one of them, those that it was made from."""
    last = {
        re.sub(r"_\d+$", "", folded(name)): name
        for name in sheet.cells
        if _OF_AN_EXPORT.fullmatch(folded(name))
    }
    if not {"corrected_label", "weight", "keep"} <= last.keys():
        return []
    names = list(sheet.cells)
    first = min(
        names.index(name) for stem, name in last.items() if stem.startswith(("corrected_", "given_label"))
    )
    ours = [name for name in names[first:] if _OF_AN_EXPORT.fullmatch(folded(name))]
    for label in set(ours).intersection(map(sheet.find, labels)):
        corrected = _keys(sheet.text(label))
        others = (
            name for name in names[:first] if not isinstance(sheet.cells[name][0], bytes | dict | np.ndarray)
        )
        ours += [name for name in others if _kappa(_keys(sheet.text(name)), corrected) > _SAME_LABELS]
    return ours
