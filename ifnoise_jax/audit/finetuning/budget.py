"""Which of a run's encoders is fine-tuned, for how long, and what that costs."""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...models.hub import DINOV2_PATCH, Pretrained
from ...runtime.hardware import multiplies_in_bfloat16
from ..encoders.preprocessing import Preprocessing
from ..inputs.previews import Previews
from ..tasks.interface import Task
from .terms import term_columns

TOP_BLOCKS = 3  # of an encoder of images
_TOKENS_TO_SEE = 150_000  # in a fit, as far as the bounds on its epochs allow
_LEAST_EPOCHS = 2
_MOST_EPOCHS = 4
_MOST_REVIEW_EPOCHS = 6
_TOKENS_FOR_THREE_FOLDS = 40_000
_TEXT_SIZES = (64, 128, 256)
_MOST_WORDS = 512
_UNCUT = 0.98  # of the texts
_TOKENS_A_WORD = 1.3
_SECONDS_A_TOKEN = 0.9e-3  # of training MiniLM, on one core; half as many in bfloat16
_MINILM_WEIGHTS = 6 * 384**2


class Reading(NamedTuple):
    """Which encoder reads which columns. It is stored with the network."""

    source: Pretrained
    columns: list[str]  # the longest first
    size: int  # the most tokens of a text, or an image's pixels a side
    levels: Any = None  # of images
    reads_case: bool = False  # whether an uncased encoder is shown the capitals
    terms: Sequence[str] = ()  # those of `columns` whose cells are marked in the first


def epochs_for(tokens: int) -> float:
    return float(np.clip(_TOKENS_TO_SEE / tokens, _LEAST_EPOCHS, _MOST_EPOCHS))


def review_epochs_for(tokens: int) -> float:
    return float(np.clip(_TOKENS_TO_SEE / tokens, _LEAST_EPOCHS, _MOST_REVIEW_EPOCHS))


def folds_for(tokens: int) -> int:
    """A small set cannot spare half of its rows, and a large one cannot afford a third fit."""
    return 3 if tokens <= _TOKENS_FOR_THREE_FOLDS else 2


def _token_counts(previews: Previews, columns: Sequence[str]) -> np.ndarray:
    """[columns, N]: a guess that needs no tokenizer."""
    return np.array(
        [
            [1 + max(_TOKENS_A_WORD * len(cell.split()), len(cell) / 5) for cell in previews.cells[name]]
            for name in columns
        ]
    )


def reading_for(task: Task, preprocessing: Preprocessing | None, previews: Previews) -> Reading | None:
    """The images, or else the texts. None where no pretrained encoder reads any column."""
    encoders = [each for each in preprocessing.used if each.settings.get("model")] if preprocessing else []
    if not (preprocessing and encoders):
        return None
    if images := next((each for each in encoders if each.column in previews.pictures), None):
        source = Pretrained(*images.settings["model"])
        return Reading(source, [images.column], preprocessing.image_size, images.settings.get("levels"))
    source = Pretrained(*encoders[0].settings["model"])
    if task.tags_words:
        return Reading(source, list(previews.cells), _MOST_WORDS, reads_case=True)
    sides = task.sides(0)
    columns = (
        list(previews.cells) if sides else [each.column for each in encoders if each.column in previews.cells]
    )
    counts = _token_counts(previews, columns)
    columns = [columns[place] for place in np.argsort(-counts.sum(1), kind="stable")]
    terms = [] if sides else term_columns(previews.cells, columns[0])
    if terms:
        columns = [*dict.fromkeys([columns[0], *terms, *columns])]
        counts = _token_counts(previews, columns) + 1  # for the marks
    longest = np.quantile(counts.sum(0) / (len(sides) or 1), _UNCUT)
    size = next((each for each in _TEXT_SIZES if each >= longest), _TEXT_SIZES[-1])
    return Reading(source, columns, size, terms=terms)


def cpu_seconds(reading: Reading, previews: Previews) -> float:
    """On this machine's cores, to within a factor of two."""
    config = reading.source.settings()
    depth = config.get("num_hidden_layers") or config.get("n_layers", 12)
    width = config.get("hidden_size") or config.get("dim", 384)
    if reading.columns[0] in previews.pictures:
        tokens = len(previews.ids) * (reading.size // DINOV2_PATCH) ** 2
        depth = TOP_BLOCKS
    else:
        tokens = int(_token_counts(previews, reading.columns).sum(0).clip(0, reading.size).sum())
    seen = tokens * epochs_for(tokens) * folds_for(tokens)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    speed = min(cores, 16) ** 0.7 * (2 if multiplies_in_bfloat16() else 1)
    return seen * _SECONDS_A_TOKEN * depth * width**2 / _MINILM_WEIGHTS / speed
