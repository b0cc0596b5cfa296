"""Finding the classes that have labels, and that a trained network almost never predicts."""

from collections.abc import Sequence

import numpy as np

from ..methods.protocol import Snapshot

_ALMOST_NONE = 0.05  # predictions for each label
_ROWS_A_CLASS = 100
_ROWS_IN_ALL = 20_000
_NAMES_SHOWN = 10


def lost_classes(snapshot: Snapshot, num_classes: int) -> tuple[int, ...]:
    """From a sample of each label's training rows, so that a rare class is seen and a large set is cheap."""
    labels = snapshot.labels.take(snapshot.training_rows)
    given = np.asarray(labels.classes)[np.arange(len(labels.classes)), np.argmax(labels.shares, 1)]
    sizes = np.bincount(given, minlength=num_classes)
    most = min(_ROWS_A_CLASS, _ROWS_IN_ALL // num_classes)
    order = np.argsort(given, kind="stable")
    rank = np.arange(len(given)) - (sizes.cumsum() - sizes)[given[order]]
    stride = -(-sizes // most)
    sample = order[rank % stride[given[order]] == 0]
    stands_for = sizes[given[sample]] / np.bincount(given[sample])[given[sample]]
    predicted = np.bincount(
        snapshot.logits(snapshot.training_rows[sample]).argmax(1), stands_for, num_classes
    )
    return tuple(np.flatnonzero(predicted < _ALMOST_NONE * sizes).tolist())


def lost_class_notes(lost: Sequence[int], class_names: Sequence[str] | None = None) -> list[str]:
    """What to tell the user: one sentence, or none."""
    names = [f"class {index}" if class_names is None else repr(class_names[index]) for index in lost]
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    note = (
        f"The model almost never predicts {', '.join(names[:_NAMES_SHOWN])}{more}, though some training rows "
        "are labelled so. Train for longer or on more such rows, and compare with the method ce."
    )
    return [note] if names else []
