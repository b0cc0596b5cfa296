"""Small files that go with a data set: someone's own labels, their confidences, and a known T."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...errors import InputError
from ...rows.labels import check_transition
from .class_names import Classes
from .escaping import unescaped
from .formats.delimited import text_rows
from .grids import NumberedRow
from .limits import read_text, require_file
from .sheets import ReaderOptions, folded


def _rows(path: Path) -> list[NumberedRow]:
    require_file(path)
    if path.suffix.lower() != ".npy":
        rows = text_rows(path, read_text(path), ReaderOptions())[0]
        return [(line, [unescaped(cell) for cell in row]) for line, row in rows]
    try:
        array = np.load(path, allow_pickle=False)
        return list(enumerate(array.reshape(len(array), -1).astype(str).tolist(), 1)) if array.size else []
    except (ValueError, EOFError, TypeError) as error:
        raise InputError(f"{path} is damaged or is not a NumPy array of plain values ({error})") from None


def _number(text: str) -> float:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return np.nan


def _one_a_row(path: Path, lines: Sequence[int], usable: np.ndarray, num_rows: int, what: str) -> int:
    """The index of the first value, below any title and header, once the count is right."""
    start = int(usable.argmax()) if usable.any() else len(usable)
    if not usable[start:].all():
        raise InputError(f"line {lines[start + int(usable[start:].argmin())]} of {path} does not hold {what}")
    if len(usable) - start != num_rows:
        raise InputError(
            f"{path} holds {len(usable) - start} values but the data has {num_rows} training rows; "
            f"give {what} for each"
        )
    return start


def _values(path: Path, word: str) -> tuple[list[int], list[str]]:
    """The line numbers and cells of the only column, or of the one whose header holds `word`."""
    rows = [(line, [cell.strip() for cell in row]) for line, row in _rows(path)]
    column = 0
    if rows and sum(map(bool, rows[-1][1])) > 1:
        headers = [[index for index, cell in enumerate(row) if word in folded(cell)] for _, row in rows[:50]]
        found = [header for header in headers if header]
        if not found or len(found[-1]) > 1:
            raise InputError(f"{path} has several columns; exactly one must have {word!r} in its header")
        column = found[-1][0]
    return [line for line, _ in rows], [row[column] if column < len(row) else "" for _, row in rows]


def read_label_file(path: Path, class_names: Sequence[str], num_rows: int) -> np.ndarray:
    """One label a training row, in order: a class's name or its index."""
    lines, cells = _values(path, "label")
    labels = Classes(tuple(class_names)).indices(cells)
    numbers = np.array([_number(cell) for cell in cells])
    outside = (labels < 0) & np.isfinite(numbers) & ~np.isin(numbers, range(len(class_names)))
    if outside.any():
        raise InputError(
            f"label {cells[outside.argmax()]} on line {lines[outside.argmax()]} of {path} is out of range; "
            f"labels run from 0 to {len(class_names) - 1}"
        )
    labels = np.where((labels < 0) & np.isfinite(numbers), numbers, labels).astype(np.int32)
    return labels[_one_a_row(path, lines, labels >= 0, num_rows, "a class's name or index") :]


def read_confidence_file(path: Path, num_rows: int) -> np.ndarray:
    lines, cells = _values(path, "confidence")
    values = np.array([_number(cell) for cell in cells])
    return values[_one_a_row(path, lines, np.isfinite(values), num_rows, "a confidence") :]


def read_transition_file(path: Path, class_names: Sequence[str]) -> np.ndarray:
    """K rows of K numbers, bare or with class names as `transition_matrix.csv` has them, in any order."""
    size = len(class_names)
    rows = [[cell.strip() for cell in row] for _, row in _rows(path)]
    while rows and not any(row[-1] for row in rows if row):
        rows = [row[:-1] for row in rows]
    body = rows[-size:]
    above = rows[:-size]
    widths = {len(row) for row in body}
    extra_numbers = widths == {size} and above and len(above[-1]) == size and above[-1] != list(class_names)
    if (
        len(body) < size
        or widths not in ({size}, {size + 1})
        or (extra_numbers and np.isfinite(_number(above[-1][-1])))
    ):
        raise InputError(f"{path} must hold a {size} x {size} matrix, a row and a column for each class")
    matrix = np.array([[_number(cell) for cell in row[-size:]] for row in body])
    if widths == {size + 1}:
        classes = Classes(tuple(class_names))
        down = classes.indices([row[0] for row in body])
        across = classes.indices(above[-1][-size:]) if above else down
        if sorted(down) != list(range(size)) or sorted(across) != list(range(size)):
            raise InputError(
                f"the first column and the header of {path} must name each of the {size} classes once"
            )
        matrix = matrix[np.ix_(down.argsort(), across.argsort())]
    return check_transition(matrix, size)
