"""What a run tells its user in words, beside the figures."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..auto.sizes import ROWS_TO_JUDGE_A_CLASS
from ..labels import BLANK
from ..noise.verdicts import NO_SIGNAL, Beliefs
from ..runs.reading import OwnData

_NAMES_TO_LIST = 10


def listed(names: Sequence[str]) -> str:
    more = len(names) - _NAMES_TO_LIST
    return ", ".join(map(repr, names[:_NAMES_TO_LIST])) + f" and {more} more" * (more > 0)


def column_lines(data: OwnData) -> list[str]:
    """A line for each way in which columns were read."""
    by_note: dict[str, list[str]] = {}
    for name, note in data.columns.items():
        by_note.setdefault(note, []).append(name)
    return [f"{listed(names)}: {note}" for note, names in by_note.items()]


def reading_findings(data: OwnData) -> Iterator[str]:
    for spellings in data.classes.merged:
        yield f"Merged the spellings {listed(spellings)} into one class."
    if blanks := int((data.votes == BLANK).all(1).sum()):
        yield f"Rows with a blank label: {blanks}. They are left out of training and get a suggested label."
    if data.verified.any():
        yield f"Verified rows: {data.verified.sum()}. They are trusted and never flagged."
    if data.sheet and data.preprocessing and not data.readable.all():
        names = data.preprocessing.image_names(data.sheet, np.flatnonzero(~data.readable))
        yield f"Could not read, and left out: {listed(names)}."
    if data.passed_over:
        yield f"Not images, and passed over: {listed(data.passed_over)}."


def belief_findings(beliefs: Beliefs, class_names: Sequence[str]) -> Iterator[str]:
    if len(beliefs.small_classes):
        names = listed([class_names[index] for index in beliefs.small_classes])
        yield f"Too small to judge, with under {ROWS_TO_JUDGE_A_CLASS} rows, and left as labelled: {names}."
    if not beliefs.has_signal:
        yield NO_SIGNAL
    elif not beliefs.has_noise:
        yield "No evidence of wrong labels: the model's own uncertainty explains its disagreements with them."
