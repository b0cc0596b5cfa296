"""A user's own data, read for training: inputs, labels, ids, and a line on how each column was read."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..encoders.columns import IMAGES, fit_encoder
from ..encoders.preprocessing import Preprocessing, fit_preprocessing
from ..errors import InputError
from ..runtime.arrays import check_inputs
from ..tables.class_names import Classes, find_classes
from ..tables.sheets import Sheet, folded
from ..tables.sources import FOLDER_IMAGE, FOLDER_LABEL, is_arrays, read_arrays, read_table
from ..tables.values import Conventions

ADDED_COLUMNS = ("given_label", "suggested_label", "error_probability", "flagged")
_YES = frozenset(("1", "1.0", "true", "t", "yes", "y", "x", "ok", "verified", "checked", "done", "✓", "✔"))
_NO = frozenset(("", "0", "0.0", "false", "f", "no", "n", "-"))


@dataclasses.dataclass(frozen=True)
class Reading:
    """The command line's flags for own data."""

    label: Sequence[str] = ()
    id: str | None = None
    ignore: Sequence[str] = ()
    verified: str | None = None
    truth: str | None = None
    test: Path | None = None
    pixels: bool = False
    image_size: int | None = None
    sheet: str | None = None
    decimal: str | None = None
    dates: str | None = None

    @property
    def conventions(self) -> Conventions:
        return Conventions(self.decimal, self.dates)

    def roles(self) -> list[tuple[str, str]]:
        """Each column that a flag names, and what it is for."""
        single = (
            (self.id, "id"),
            (self.verified, "marks the verified rows"),
            (self.truth, "truth, to score alone"),
        )
        named = [
            *((name, "label") for name in self.label),
            *((name, role) for name, role in single if name),
            *((name, "left out on request") for name in self.ignore),
        ]
        names = [folded(name) for name, _ in named]
        if twice := next((name for name, _ in named if names.count(folded(name)) > 1), None):
            raise InputError(f"the column {twice!r} is named twice; give each column one role")
        return named


class OwnData(NamedTuple):
    """`inputs` is zero, and `readable` false, in a row whose image cannot be read."""

    inputs: np.ndarray
    readable: np.ndarray
    votes: np.ndarray  # [N, annotators], -1 for a blank
    classes: Classes
    ids: list[str]
    verified: np.ndarray
    truth: np.ndarray | None
    columns: dict[str, str]  # how each was read
    sheet: Sheet | None = None
    preprocessing: Preprocessing | None = None
    id_column: str | None = None
    features_name: str | None = None  # of an npz file's array
    passed_over: Sequence[str] = ()


def row_numbers(count: int) -> list[str]:
    return [str(number) for number in range(1, count + 1)]


def _verified(cells: list[str], name: str | None) -> np.ndarray:
    if odd := next((cell for cell in cells if folded(cell) not in _YES | _NO), None):
        raise InputError(
            f"the column {name!r} must say yes or no (true, 1 or x; false, 0 or blank), not {odd!r}"
        )
    return np.array([folded(cell) in _YES for cell in cells])


def _labels(columns: list[list[str]], reading: Reading, path: Path) -> tuple[Classes, np.ndarray]:
    where = str(path) if path.is_dir() else f"{', '.join(map(repr, reading.label))} in {path}"
    if not any(cell.strip() for column in columns for cell in column):
        remedy = "put each class's images in a subfolder" if path.is_dir() else "fill some in"
        raise InputError(f"{where} has 0 labels for {len(columns[0])} rows; {remedy}")
    classes = find_classes((cell for column in columns for cell in column), where)
    return classes, np.column_stack([classes.indices(column) for column in columns])


def _from_table(path: Path, reading: Reading) -> OwnData:
    if path.is_dir():
        if reading.roles():
            raise InputError(
                "a folder's labels are its subfolders' names; for columns, use a table of image paths"
            )
        reading = dataclasses.replace(reading, label=[FOLDER_LABEL])
    sheet, passed_over = read_table(path, [name for name, _ in reading.roles()], reading.sheet)
    if not reading.label:
        raise InputError(
            f"say which column holds the labels with --label; {path} has {', '.join(list(sheet.cells)[:30])}"
        )
    roles = {sheet.require(name): role for name, role in reading.roles()}
    earlier = {
        name: "left out: from an earlier run" for added in ADDED_COLUMNS if (name := sheet.find(added))
    }
    roles = earlier | roles
    classes, votes = _labels([sheet.text(name) for name in reading.label], reading, path)
    verified = _verified(
        sheet.text(reading.verified) if reading.verified else [""] * len(sheet), reading.verified
    )
    # A column of image paths may be the id too: the pictures are the features, and never their names.
    id_column = FOLDER_IMAGE if path.is_dir() else reading.id and sheet.require(reading.id)
    left_out = {name for name in roles if not (name == id_column and _names_images(sheet, name))}
    preprocessing = fit_preprocessing(
        sheet, left_out, reading.conventions, reading.image_size, reading.pixels
    )
    notes = roles | {encoder.column: encoder.note for encoder in preprocessing.encoders}
    return OwnData(
        *preprocessing.apply(sheet, reading.conventions),
        votes,
        classes,
        sheet.text(id_column) if id_column else row_numbers(len(sheet)),
        verified,
        classes.indices(sheet.text(reading.truth)) if reading.truth else None,
        {name: notes[name] for name in sheet.cells},
        sheet,
        preprocessing,
        id_column,
        passed_over=passed_over,
    )


def _names_images(sheet: Sheet, name: str) -> bool:
    try:
        return fit_encoder(sheet, name, Conventions()).kind == IMAGES
    except InputError:
        return False


def _from_arrays(path: Path, reading: Reading) -> OwnData:
    whole = read_arrays(path)
    arrays, roles = whole.part(test=False), dict(reading.roles())
    if not reading.label:
        raise InputError(
            f"say which array holds the labels with --label; {path} has {', '.join(whole.named)}"
        )
    for name in roles:
        whole.require(name)
    features_name = arrays.features_name(roles, len(np.atleast_1d(arrays.require(reading.label[0]))))
    inputs = check_inputs(arrays.named[features_name])

    def column(name: str) -> list[str]:
        return arrays.text_columns(name, len(inputs))[0]

    columns = [column for name in reading.label for column in arrays.text_columns(name, len(inputs))]
    classes, votes = _labels(columns, reading, path)
    notes = dict.fromkeys(whole.part(test=True).named, "for the test set")
    notes |= {**roles, features_name: f"features of shape {inputs.shape[1:]}"}
    return OwnData(
        inputs,
        np.ones(len(inputs), bool),
        votes,
        classes,
        column(reading.id) if reading.id else row_numbers(len(inputs)),
        _verified(column(reading.verified) if reading.verified else [""] * len(inputs), reading.verified),
        classes.indices(column(reading.truth)) if reading.truth else None,
        {name: notes.get(name, "left out") for name in whole.named},
        id_column=reading.id,
        features_name=features_name,
    )


def read_own(path: Path, reading: Reading) -> OwnData:
    return (_from_arrays if is_arrays(path) else _from_table)(path, reading)
