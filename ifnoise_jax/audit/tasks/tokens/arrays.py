"""`find_label_issues` for tokens."""

import dataclasses
from typing import Any

import numpy as np
from scipy.special import softmax

from ....errors import InputError
from ....rows.labels import Votes
from ...files.word_tags import scheme_of, spans_of
from ...inference.label_issues import LabelIssues
from ..marks.arrays import issues_in_marks, probability_array
from .reading import labels_of_spans
from .task import TokenTask

_ROUNDING = 0.05  # by which a word's probabilities may miss 1 in sum


def _for_tokens(
    probabilities: Any, labels: Any, classes: Any, are_logits: bool
) -> tuple[TokenTask, np.ndarray, Votes, str]:
    rows = [
        probability_array(each, are_logits, "an array [words, classes] for each sentence")
        for each in probabilities
    ]
    labels = [np.asarray(each) for each in labels]
    if not rows or [*map(len, rows)] != [*map(len, labels)] or len({each.shape[1] for each in rows}) > 1:
        raise InputError(
            "each sentence must have one label for each word, and the same classes as the others"
        )
    probs = softmax(np.concatenate(rows), axis=1) if are_logits else np.concatenate(rows)
    if abs(probs.sum(1) - 1).max() > _ROUNDING:
        raise InputError("each word's probabilities must sum to 1; for logits, pass logits=True")
    if classes is None or len(names := [*map(str, classes)]) != probs.shape[1]:
        raise InputError(
            f"name the {probs.shape[1]} columns of probabilities, as in classes=['O', 'B-PER', 'I-PER']"
        )
    index = {each: place for place, name in enumerate(names) for each in (place, name)}
    if odd := {each for own in labels for each in own.tolist()} - index.keys():
        raise InputError(f"the label {min(odd, key=str)!r} is none of the classes, by name or by number")
    tags = [[names[index[each]] for each in own.tolist()] for own in labels]
    scheme = scheme_of([*tags, *([name] for name in names)], "the labels")
    kinds = [next((span[2] for span in spans_of([name], scheme)), None) for name in names]
    types = list(dict.fromkeys(filter(None, kinds)))
    task = TokenTask.of(types, np.cumsum([0, *map(len, rows)]))
    # Only these prefixes say that a word begins its span, or continues one. Any other may do either.
    begins = [
        1.0
        if scheme == "plain" or name[:2].upper() in ("B-", "S-", "U-")
        else 0.5 * (scheme in ("IO", "IOB1"))
        for name in names
    ]
    spread = np.zeros((len(names), task.num_classes), np.float32)
    for place, (kind, share) in enumerate(zip(kinds, begins, strict=True)):
        spread[place, [0, 0] if kind is None else 2 * types.index(kind) + np.array([1, 2])] = (
            1 if kind is None else (share, 1 - share)
        )
    given = [
        labels_of_spans([(a, b, types.index(kind)) for a, b, kind in spans_of(own, scheme)], len(own))
        for own in tags
    ]
    return task, probs @ spread, Votes.from_columns(np.concatenate(given).astype(np.int32)[:, None]), scheme


def issues_in_tokens(
    probabilities: Any, labels: Any, classes: Any, are_logits: bool, seed: int
) -> LabelIssues:
    task, probs, votes, scheme = _for_tokens(probabilities, labels, classes, are_logits)
    issues = issues_in_marks(task, probs, votes, seed)
    return dataclasses.replace(
        issues,
        given_label=task.written_tags(issues.given_label, scheme),
        suggested_label=task.written_tags(issues.suggested_label, scheme),
    )
