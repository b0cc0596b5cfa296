"""Names that a spreadsheet takes for numbers: `007` comes back as `7`, and `250.10` as `250.1`."""

import collections
import re
from collections.abc import Sequence

import numpy as np

from ...errors import InputError
from .sheets import folded, listed


def _as_saved(text: str) -> object:
    is_number = re.fullmatch(r"[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?", text := text.strip())
    return float(text.replace(",", ".")) if is_number else folded(text)


def _alike(names: Sequence[str]) -> dict[object, list[int]]:
    places = collections.defaultdict(list)
    for place, name in enumerate(names):
        places[_as_saved(name)].append(place)
    return places


def protected(names: Sequence[str]) -> list[str]:
    """In brackets, where two would come back as one."""
    alike = _alike(names)
    return [f"[{name}]" if len(alike[_as_saved(name)]) > 1 else name for name in names]


def recovered(
    cells: Sequence[str], exact: np.ndarray, names: Sequence[str], is_exact: bool, what: str
) -> np.ndarray:
    """Each cell's place among `names`, or -1. `exact` has the places of those spelt just as a name is."""
    alike = _alike(names)
    bracketed = {f"[{name}]": place for place, name in enumerate(names)}
    # One spelling that a spreadsheet would have lost shows that none has had the cells.
    is_exact |= any(re.fullmatch(r"0\d+|\d+\.\d*0", cell.strip()) for cell in cells)
    found = []
    for cell, place in zip(cells, exact.tolist(), strict=True):
        rivals = alike.get(saved := _as_saved(cell), [])
        if place >= 0 and (is_exact or len(rivals) < 2 or isinstance(saved, str)):
            found.append(place)
        elif len(rivals) > 1:
            raise InputError(
                f"among the {what}, {cell!r} could be any of {listed([names[each] for each in rivals])}, "
                f"since a spreadsheet drops zeros. Type it in square brackets, as in [{names[rivals[-1]]}]; "
                "nothing was changed"
            )
        else:
            found.append(rivals[0] if rivals else bracketed.get(cell.strip(), -1))
    return np.array(found, int)
