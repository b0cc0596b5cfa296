"""Labels as typed, turned into class indices and back."""

import collections
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from ..labels import BLANK, MAX_CLASSES
from .sheets import folded

UNKNOWN = -2  # a test or true label that no training row has
_FEW_CLASSES = 20


def class_key(label: str) -> str:
    """Equal for the spellings of one class. `007` is not `7`, but `7.0` is: spreadsheets add it unasked."""
    return re.sub(r"^([-+]?\d+)[.,]0+$", r"\1", folded(label))


def _as_number(label: str) -> float | None:
    return float(label.replace(",", ".")) if re.fullmatch(r"[-+]?\d*[.,]?\d+(e[-+]?\d+)?", label) else None


def _require_classes(rows_of: dict[str, int], where: str) -> None:
    for key in rows_of:
        parts = [part.strip(" '\"") for part in re.split(r"[,;|/+&]", key.strip("[]{}()"))]
        if len(parts) > 1 and _as_number(key) is None:
            others = {
                part.strip(" '\"") for other in rows_of.keys() - {key} for part in re.split(r"[,;|]", other)
            }
            if key[0] + key[-1] in ("[]", "{}") or all(
                part in rows_of or part in others - {""} for part in parts
            ):
                raise InputError(
                    f"{where} has several labels in one cell ({key!r}); each row must have one class"
                )
    numbers = [_as_number(key) for key in rows_of]
    fractional = None not in numbers and any(number % 1 for number in numbers if number)
    mostly_unique = len(rows_of) > sum(rows_of.values()) / 2
    if (fractional and mostly_unique) or (len(rows_of) > _FEW_CLASSES and (fractional or mostly_unique)):
        kind = "a continuous target" if None not in numbers else "free text or an id"
        raise InputError(
            f"{where} has {len(rows_of)} different values and looks like {kind}; labels must be classes"
        )
    if not 2 <= len(rows_of) <= MAX_CLASSES:
        raise InputError(f"{where} must hold 2 to {MAX_CLASSES} classes, but holds {len(rows_of)}")


class Classes(NamedTuple):
    names: tuple[str, ...]  # each class's commonest spelling
    merged: tuple[tuple[str, ...], ...] = ()  # the spellings of each class that has several

    def indices(self, labels: Sequence[str]) -> np.ndarray:
        index_of = {"": BLANK, **{class_key(name): index for index, name in enumerate(self.names)}}
        known = {label: index_of.get(class_key(label), UNKNOWN) for label in set(labels)}
        return np.array([known[label] for label in labels], np.int32)


def find_classes(labels: Iterable[str], where: str) -> Classes:
    """The classes among `labels`: in numeric order where they are numbers, else in alphabetical."""
    typed = collections.Counter(labels)
    spellings = collections.defaultdict(list)
    for label in sorted(typed, key=lambda label: (-typed[label], label != label.strip(), label)):
        if class_key(label):
            spellings[class_key(label)].append(label)
    _require_classes({key: sum(typed[label] for label in found) for key, found in spellings.items()}, where)
    order = sorted(spellings, key=lambda key: (_as_number(key) is None, _as_number(key) or 0, key))
    return Classes(
        tuple(spellings[key][0].strip() for key in order),
        tuple(tuple(spellings[key]) for key in order if len(spellings[key]) > 1),
    )
