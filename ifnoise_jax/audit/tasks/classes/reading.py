"""Votes for classes, and the classes of a test set."""

import collections
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd

from ....errors import InputError
from ....rows.features import TestSet
from ....rows.labels import BLANK, Votes
from ...encoders.preprocessing import Applied
from ...files.class_names import UNKNOWN, Classes, class_key, with_new_names
from ...files.sheets import OwnVotes, listed
from ...files.values import are_plain_numbers
from ...files.voting import NumberedVotes, numbered
from ...inputs.options import DataOptions

NO_VOTE = "-1"


# Annotators of one question agree by more than this correlation. Tags, and gaps, coincide by less.
_AGREEMENT = 0.15
_LEAST_ROWS = 20


def without(found: OwnVotes, labels: Collection[str]) -> OwnVotes:
    keys = set(map(class_key, labels))
    dropped = {label for label in set(found.label) if class_key(label) in keys}
    return OwnVotes.of([vote for vote in zip(*found, strict=True) if vote[2] not in dropped])


def renamed(found: OwnVotes, mapping: Mapping[str, str]) -> OwnVotes:
    return found._replace(label=with_new_names(found.label, mapping))


def _coincidence(found: OwnVotes, key: str) -> float:
    """The correlation of one label between two annotators on a row, or NaN where few rows have two."""
    votes = pd.DataFrame(found._asdict())
    marks = votes["label"].map({label: float(class_key(label) == key) for label in set(found.label)})
    centred = marks - marks.groupby(votes["annotator"]).transform("mean")
    by_row = centred.groupby(votes["row"])
    counts = votes.groupby("row").size()
    if (counts > 1).sum() < _LEAST_ROWS or not centred.any():
        return np.nan
    products = (by_row.sum() ** 2).sum() - (centred**2).sum()
    return float(products / (counts * (counts - 1)).sum() / (centred**2).mean())


def _minus_one_is_no_vote(found: OwnVotes, keys: set[str], where: str) -> bool:
    """As in Snorkel's label matrix: among several annotators' class numbers."""
    others = keys - {NO_VOTE}
    if NO_VOTE not in keys or len(others) < 2 or not all(map(str.isdecimal, others)):
        return False
    uses = {(name, class_key(label)) for name, label in set(zip(found.annotator, found.label, strict=True))}
    is_a_scale = others == {"0", "1"} and len(uses) == 3 * len(set(found.annotator))
    if is_a_scale and _coincidence(found, NO_VOTE) > 2 * _AGREEMENT:
        raise InputError(
            f"-1 in {where} may be no vote, or the low end of a scale of -1, 0 and 1; add --no-vote -1 or "
            "--as-classes"
        )
    return True


def _require_one_question(found: OwnVotes, where: str) -> None:
    """Annotators of one question share labels. Rules, which give one label each, need not."""
    used: dict[str, set[str]] = collections.defaultdict(set)
    for annotator, label in set(zip(found.annotator, found.label, strict=True)):
        used[annotator].add(class_key(label))
    totals = collections.Counter(found.annotator)
    for annotator, own in sorted(used.items()):
        others = set().union(*(labels for name, labels in used.items() if name != annotator))
        if len(own) > 1 and len(others) > 1 and totals[annotator] >= _LEAST_ROWS and not own & others:
            raise InputError(
                f"{annotator!r} shares no label with the rest of {where}, so they are no annotators of one "
                "question. Give one column with --label and leave the others out with --ignore, or add "
                "--as-classes if they are annotators"
            )


def class_votes(
    found: OwnVotes,
    num_rows: int,
    where: str,
    reading: DataOptions,
    notes: list[str],
    declared: Collection[str] = (),
    known: Sequence[str] = (),
) -> NumberedVotes:
    found = without(found, reading.no_vote) if reading.no_vote else found
    keys = {class_key(label) for label in set(found.label)}
    annotators = set(found.annotator)
    if known:  # the run has settled what its labels mean
        found = (
            found if NO_VOTE in map(class_key, known) or len(annotators) < 2 else without(found, [NO_VOTE])
        )
    elif len(annotators) > 1 and not (reading.as_classes or declared):
        _require_one_question(found, where)
        if _minus_one_is_no_vote(found, keys, where):
            notes.append("Read -1 as no vote, as in Snorkel's label matrix; --as-classes makes it a class.")
            found = without(found, [NO_VOTE])
        is_marks = keys in ({"0", "1"}, {"false", "true"}) and len(reading.label) > 1 and not reading.task
        if is_marks and _coincidence(found, max(keys)) < _AGREEMENT:
            raise InputError(
                f"{where} hardly agree, so they may be tags, of which a row has several: add --task tags. "
                "If they are annotators, add --task classes"
            )
        if is_marks:
            notes.append(
                f"Read {listed(reading.label)} as annotators of one question; --task tags makes them tags."
            )
    if (
        len(keys) > 2
        and not (known or declared or reading.task or reading.as_classes)
        and are_plain_numbers(pd.Series(sorted(keys)))
    ):
        notes.append(
            "The labels are numbers, and are taken for classes with no order. "
            "If they are ratings or measurements, add --task ratings."
        )
    return numbered(found, num_rows, where, reading.as_classes, notes, declared, known)


def test_set_of(
    classes: Classes, applied: Applied, found: OwnVotes, annotators: Sequence[str], notes: list[str]
) -> TestSet:
    """Its labelled rows. A class that the run lacks is numbered past the last, and counts as missed."""
    if len(annotators) > 1 and classes.indices([NO_VOTE])[0] == UNKNOWN:
        found = without(found, [NO_VOTE])
    indices = classes.indices(found.label)
    beyond = len(classes.names)
    rows = np.array(found.row, int)
    labels = Votes(rows, 0 * rows, np.where(indices < 0, beyond, indices), len(applied.readable)).commonest()
    scored = applied.readable & (labels != BLANK)
    if not (labels[scored] < beyond).any():
        raise InputError("no label of the test set is one of the training classes")
    unknown = {label for label, index in zip(found.label, indices, strict=True) if index == UNKNOWN}
    if unknown:
        names = listed(sorted(unknown))
        notes.append(f"Test set: no training row has the class {names}, so those rows count as missed.")
    if blanks := int(np.sum(labels == BLANK)):
        notes.append(f"Test set: {blanks:,} rows have no label, and are not scored.")
    return TestSet(applied.features.take(scored), labels[scored], np.flatnonzero(scored) + 1)
