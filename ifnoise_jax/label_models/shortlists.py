"""Predictions over many classes, cut down to each row's likeliest few and its labels."""

from typing import Any, NamedTuple

import numpy as np

from .blocks import Block
from .confusion import ConfusionModel

LIKELIEST = 8
_UNUSED = -1e4  # the log-size of a place that holds no class
_SMOOTHING = 1e-3  # of the probability, spread over the classes: no model's zero is believed


class TopClasses(NamedTuple):
    """Of one model's probabilities, with the rows last."""

    classes: Any  # [LIKELIEST, N], in no order; None where every class is kept
    probs: Any  # like `classes`
    label_probs: Any  # [A, N]: of each of the row's labels


def smoothed_logs(probs: np.ndarray, num_classes: int) -> np.ndarray:
    return np.log(probs + np.float32(_SMOOTHING / num_classes))


def is_short(num_classes: int) -> bool:
    """Whether a shortlist would save nothing."""
    return num_classes <= 2 * LIKELIEST


def _largest(values: np.ndarray) -> np.ndarray:
    return np.argpartition(values, -LIKELIEST, axis=1)[:, -LIKELIEST:].astype(np.int32)


def shortlist_of(probs: np.ndarray, labels: np.ndarray) -> TopClasses:
    """From [N, K] and [A, N]."""
    label_probs = np.take_along_axis(probs, labels.T, 1).T
    if is_short(probs.shape[1]):
        return TopClasses(None, probs.T, label_probs)
    # The likeliest classes lie in the likeliest bunches, and a bunch's largest is far quicker to find.
    count, size = probs.shape
    depth = int(np.sqrt(probs.shape[1] / (2 * LIKELIEST)))
    width = size // depth
    bunches = _largest(probs[:, : depth * width].reshape(count, depth, width).max(1))
    candidates = np.hstack(
        [
            *(bunches + width * place for place in range(depth)),
            np.tile(np.arange(depth * width, size, dtype=np.int32), (count, 1)),
        ]
    )
    values = np.take_along_axis(probs, candidates, 1)
    best = _largest(values)
    return TopClasses(
        np.take_along_axis(candidates, best, 1).T, np.take_along_axis(values, best, 1).T, label_probs
    )


def block_of(shortlist: TopClasses, labels: ConfusionModel) -> Block:
    """A label gets a place of its own, unless it is among the likeliest."""
    listed, probs, label_probs = shortlist
    size = labels.num_classes
    if listed is None:
        return Block.whole([smoothed_logs(probs.T, size)], [labels])
    is_added = (labels.votes > 0) & ~(listed == labels.labels[:, None]).any(1)
    others = size - len(listed) - is_added.sum(0, dtype=np.int32)
    rest = (1 - probs.sum(0) - (label_probs * is_added).sum(0)) / np.maximum(others, 1)
    classes = np.vstack([listed, np.where(is_added, labels.labels, size), np.full_like(others, size)])
    logits = smoothed_logs(
        np.vstack([probs, label_probs, rest.clip(0, probs.min(0))], dtype=np.float32), size
    )
    log_sizes = np.zeros_like(logits)
    log_sizes[len(listed) : -1][~is_added] = _UNUSED
    log_sizes[-1] = np.where(others > 0, np.log(np.maximum(others, 1)), _UNUSED)
    return Block(logits[None], [labels], classes, log_sizes, size)
