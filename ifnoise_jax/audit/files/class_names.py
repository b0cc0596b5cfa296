"""Labels as typed, turned into class indices and back."""

import collections
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ...errors import InputError
from ...rows.labels import BLANK, MAX_CLASSES
from .sheets import listed, spelling_key

UNKNOWN = -2  # a test or true label that no training row has
_FEW_CLASSES = 20


def class_key(label: str) -> str:
    """Equal for the spellings of one class. `007` is not `7`, but `7.0` is: spreadsheets add it unasked."""
    return re.sub(r"^([-+]?\d+)[.,]0+$", r"\1", spelling_key(label))


def _as_number(label: str) -> float | None:
    return float(label.replace(",", ".")) if re.fullmatch(r"[-+]?\d*[.,]?\d+(e[-+]?\d+)?", label) else None


def _several_in_one(keys: Collection[str]) -> str | None:
    """A label that lists classes. `Portland, OR` and the interval `[0, 10]` do not."""
    split = {key: [part.strip(" '\"") for part in re.split(r"[,;|]", key.strip("[]{}()"))] for key in keys}
    uses = collections.Counter(part for parts in split.values() for part in set(parts))
    alone = {parts[0] for parts in split.values() if len(parts) == 1}
    for key, parts in split.items():
        if len(parts) > 1 and _as_number(key) is None:
            is_listed = bool(re.match(r"[\[{(]+['\"]", key)) or (key[0] in "[{" and len(parts) > 2)
            is_shared = all(uses[part] > 1 for part in parts)
            if (
                is_listed
                or alone.issuperset(parts)
                or (is_shared and (re.search("[;|]", key) or alone & set(parts)))
            ):
                return key
    return None


def _is_continuous(numbers: list[float], mostly_unique: bool) -> bool:
    """Measurements are all different or, once rounded, evenly spaced. Codes such as 401.2 are neither."""
    gaps = np.diff(sorted(set(numbers)))
    is_spaced = len(numbers) > _FEW_CLASSES and np.isclose(gaps, gaps.min(initial=np.inf)).mean() > 0.8
    return any(number % 1 for number in numbers) and (mostly_unique or is_spaced)


def _require_classes(rows_of: dict[str, int], where: str) -> None:
    override = "; if these are classes, add --as-classes"
    mostly_unique = len(rows_of) > sum(rows_of.values()) / 2
    numbers = [number for key in rows_of if (number := _as_number(key)) is not None]
    all_numbers = len(numbers) == len(rows_of)
    if (all_numbers and _is_continuous(numbers, mostly_unique)) or (
        len(rows_of) > _FEW_CLASSES and mostly_unique
    ):
        kind = "a continuous target" if all_numbers else "free text or an id"
        advice = "; for numbers, add --task ratings" * all_numbers
        raise InputError(
            f"{where} has {len(rows_of)} different values and looks like {kind}{advice}{override}"
        )
    if key := _several_in_one(rows_of):
        raise InputError(
            f"{where} has several labels in one cell ({key[:80]!r}); add --task tags, or for spans "
            f"--task tokens{override}"
        )


class Classes(NamedTuple):
    names: tuple[str, ...]  # each class's commonest spelling
    merged: tuple[tuple[str, ...], ...] = ()  # the spellings of each class that has several

    def indices(self, labels: Sequence[str]) -> np.ndarray:
        index_of = {"": BLANK, **{class_key(name): index for index, name in enumerate(self.names)}}
        known = {label: index_of.get(class_key(label), UNKNOWN) for label in set(labels)}
        known |= {name: index for index, name in enumerate(self.names)}  # `A` and `a`, if both are declared
        return np.array([known[label] for label in labels], np.int32)

    def extended(self, labels: Sequence[str], where: str) -> "Classes":
        """With any new classes among `labels` after its own."""
        typed = sorted(set(labels))
        new = {
            class_key(label): label.strip()
            for label, index in zip(typed, self.indices(typed), strict=True)
            if index == UNKNOWN
        }
        if len(new) == len(typed) or len(self.names) + len(new) > MAX_CLASSES:
            raise InputError(f"{where} holds {listed(typed)}, and the run's classes are {listed(self.names)}")
        return Classes((*self.names, *new.values()))


def _spellings(typed: Mapping[str, int], declared: Collection[str] = ()) -> dict[str, list[str]]:
    spellings = collections.defaultdict(list)
    for label in sorted(typed, key=lambda label: (-typed[label], label != label.strip(), label)):
        if class_key(label):
            spellings[label if label in declared else class_key(label)].append(label)
    return spellings


def _in_order(spellings: Mapping[str, list[str]]) -> Classes:
    order = sorted(
        spellings, key=lambda key: (_as_number(key) is None, _as_number(key) or 0, class_key(key), key)
    )
    return Classes(
        tuple(spellings[key][0].strip() for key in order),
        tuple(tuple(spellings[key]) for key in order if len(spellings[key]) > 1),
    )


def find_types(labels: Iterable[str], where: str, known: Sequence[str], most: int, what: str) -> Classes:
    """The tags, or the types of span, among `labels`. Those that are `known` come first."""
    found = _in_order(_spellings(collections.Counter(labels)))
    old = set(map(class_key, known))
    names = (*known, *(name for name in found.names if class_key(name) not in old))
    if not 1 <= len(names) <= most:
        raise InputError(f"{where} must hold 1 to {most} {what}, but holds {len(names):,}")
    if known and found.names and len(names) == len(known) + len(found.names):
        raise InputError(f"{where} holds {listed(found.names)}, and the run's {what} are {listed(known)}")
    return found._replace(names=names)


def find_classes(
    labels: Iterable[str], where: str, as_classes: bool = False, declared: Collection[str] = ()
) -> Classes:
    """The classes among `labels`: in numeric order where they are numbers, else in alphabetical.

    Those that the file has `declared` are never merged or doubted.
    """
    typed = collections.Counter(labels)
    spellings = _spellings(typed, declared)
    if not (as_classes or declared):
        _require_classes(
            {key: sum(typed[label] for label in found) for key, found in spellings.items()}, where
        )
    if not 2 <= len(spellings) <= MAX_CLASSES:
        raise InputError(f"{where} must hold 2 to {MAX_CLASSES} classes, but holds {len(spellings)}")
    return _in_order(spellings)


def with_new_names(labels: Sequence[str], mapping: Mapping[str, str]) -> list[str]:
    by_key = {class_key(old): new for old, new in mapping.items()}
    known = {label: by_key.get(class_key(label), label) for label in set(labels)}
    return [known[label] for label in labels]
