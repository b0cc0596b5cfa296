"""Folders that hold a data set in parts, such as train and test."""

import re
from collections.abc import Callable, Collection
from pathlib import Path

from ...errors import InputError, require_known
from .sheets import ReaderOptions, Sheet, listed

_TRAINING = ("train", "training")
_TESTING = ("test", "testing", "val", "valid", "validation", "dev", "eval")


def are_parts(names: Collection[str]) -> bool:
    lowered = {name.lower() for name in names}
    return bool(lowered & set(_TRAINING)) and (len(lowered) == 1 or bool(lowered & set(_TESTING)))


def _words(name: str) -> set[str]:
    return set(re.findall("[a-z0-9]+", name.lower()))


def is_part(name: str) -> bool:
    return bool(_words(name) & {*_TRAINING, *_TESTING})


def _training_part(folder: Path, names: Collection[str], asked: str | None) -> str:
    if asked:
        require_known(f"part of {folder.name}:", asked, names)
    found = (
        [name for name in names if name == asked]
        or [name for name in names if name.lower() in _TRAINING]
        or [name for name in names if _words(name) & set(_TRAINING)]
        or sorted(names)
    )
    if len(found) > 1:
        raise InputError(f"{folder} has the parts {listed(found)}; choose the one to read with --part")
    return found[0]


def _test_parts(names: Collection[str], training: str) -> list[str]:
    """Those of the same family, best first: `test_sft` goes with `train_sft`, and so does `test`."""
    found = [name for word in _TESTING for name in sorted(names) if word in _words(name) and name != training]
    return [name for name in found if _words(name) - set(_TESTING) <= _words(training)]


def read_part(
    folder: Path,
    names: Collection[str],
    opening: ReaderOptions,
    read: Callable[[str], Sheet],
    is_labelled: Callable[[str], bool] | None = None,
) -> Sheet:
    """The training part, which says whether there is a test part; or for testing and predicting, that."""

    def has_labels(name: str) -> bool:
        sheet = read(name)
        return all(set(sheet.text(each)) - {"", "-1"} for each in opening.wanted if sheet.find(each))

    training = _training_part(folder, names, opening.part)
    tests = _test_parts(names, training)
    test = next(filter(is_labelled or has_labels, tests), None)
    chosen = training if opening.for_training else test or next(iter(tests), training)
    sheet = read(chosen)
    test = test if opening.for_training else None
    sheet.test_part = folder if test else None
    unused = sorted(set(names) - {chosen, test})
    sheet.notes.append(
        f"Read the part {chosen!r} of {folder.name}"
        + (f", with {test!r} as its test set" if test else "")
        + (f", and not {listed(unused)}." if unused else ".")
    )
    return sheet
