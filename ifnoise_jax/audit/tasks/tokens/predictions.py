"""Another model's predictions of each word's tag."""

import numpy as np

from ....errors import InputError
from ...files.class_names import Classes
from ...files.formats.conll import ConllSource
from ...files.sheets import Sheet
from ...files.tag_cells import listed_tags
from ...inputs.predictions import PredictionSource, class_columns
from ..interface import Task
from ..marks.predictions import (
    as_frame,
    label_columns_in,
    on_units,
    one_hot,
    predicted_labels,
)
from .reading import CHARACTERS


def _listed_probabilities(sheet: Sheet, columns: dict[str, int]) -> tuple[np.ndarray, np.ndarray]:
    """The words' probabilities, and each line's first word."""
    in_order = sorted(columns, key=columns.__getitem__)
    cells = [[listed_tags(cell) or [] for cell in sheet.cells[name]] for name in in_order]
    try:
        probs = np.array([np.concatenate(each) for each in cells], np.float32).T
    except ValueError:
        probs = np.full((1, 1), np.nan)
    if not ((probs >= 0).all() and np.allclose(probs.sum(1), 1, atol=0.05)):
        raise InputError(
            f"in {sheet.path}, each tag's cell must list a probability for each word, and they must sum to 1"
        )
    return probs / probs.sum(1, keepdims=True), np.cumsum([0, *map(len, cells[0])])


def word_predictions(task: Task, source: PredictionSource) -> tuple[np.ndarray, list[str]]:
    sheet = source.open(lambda values: as_frame(source.name, values, task.class_names, 2), by_word=True)
    lines = source.lines(sheet)
    is_conll_file = isinstance(sheet.source, ConllSource)
    if not is_conll_file and not any(
        map(sheet.find, ("tokens", "words", "text"))
    ):  # lend it the data's words
        row_of_line = {line: row for row, line in enumerate(lines.tolist())}
        kept = [line for line in range(len(sheet)) if line in row_of_line]
        sheet = sheet.take(kept)
        sheet.cells["tokens"] = [task.page_words(row_of_line[line]) for line in kept]
        if source.rows and task.spelling["form"] == CHARACTERS:  # offsets are into the text as it was
            texts = source.rows.text(task.spelling["words"])
            del sheet.cells["tokens"]
            sheet.cells["text"] = [texts[row_of_line[line]] for line in kept]
        lines = np.where(lines < 0, -1, np.searchsorted(kept, lines))

    columns, _ = class_columns(sheet, source.value_columns(sheet), Classes(tuple(task.class_names)))
    if columns:
        probs, starts = _listed_probabilities(sheet, columns)
    else:
        named = (
            [source.reading.predicted or list(sheet.cells)[-1]]
            if is_conll_file
            else label_columns_in(sheet, source)
        )
        found = predicted_labels(task, sheet, named, source)
        probs = one_hot(found.labels, task.num_classes)
        starts = found.task.starts
    return on_units(task, probs, starts, lines, sheet, source.ids)
