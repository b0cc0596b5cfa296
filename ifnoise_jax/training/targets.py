"""All that `train` is told of its rows' labels, checked."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError, require_known
from ..methods.shared.label_reader import LabelReader
from ..rows.labels import BLANK, MAX_CLASSES, Labels, SideEvidence, Votes, check_labels
from .own_loop.batches import per_vote

_MAX_ANNOTATORS = 1_000_000


class Targets(NamedTuple):
    labels: Labels
    num_classes: int
    identity: tuple[np.ndarray, ...] = ()  # the arrays by whose digest a resumed run knows them
    side: SideEvidence = SideEvidence()
    class_weights: np.ndarray | None = None
    validation: tuple[Any, Labels] | None = None  # the user's own inputs and labels, to choose the epoch

    @classmethod
    def of_votes(cls, votes: Votes, num_classes: int) -> "Targets":
        """Without who gave them."""
        return cls(votes.distributions(), num_classes, votes.identity())

    @classmethod
    def of_annotators(cls, votes: Votes, num_classes: int) -> "Targets":
        order = np.argsort(votes.row, kind="stable")
        row = votes.row[order]
        slot = np.arange(len(row)) - np.searchsorted(row, row)
        classes, annotators, is_cast = np.zeros((3, votes.num_rows, slot.max(initial=0) + 1), np.int32)
        classes[row, slot] = votes.label[order]
        annotators[row, slot] = votes.annotator[order]
        is_cast[row, slot] = 1
        shares = (is_cast / np.maximum(is_cast.sum(1, keepdims=True), 1)).astype(np.float32)
        return cls(
            Labels(classes, shares),
            num_classes,
            (classes, annotators, is_cast),
            SideEvidence(None, annotators),
        )

    @classmethod
    def of_shares(cls, shares: np.ndarray) -> "Targets":
        """From soft labels [N, K]."""
        classes = np.argsort(-shares, 1, kind="stable")[:, : np.count_nonzero(shares, 1).max()]
        labels = Labels(classes.astype(np.int32), np.take_along_axis(shares, classes, 1).astype(np.float32))
        return cls(labels, shares.shape[1], tuple(labels), SideEvidence(soft=np.ones(len(shares), bool)))

    @property
    def true_rows(self) -> np.ndarray:
        return np.zeros(0, int) if self.side.truth is None else np.flatnonzero(self.side.truth >= 0)

    def with_truth(self, truth: Any, may_add_classes: bool = False) -> "Targets":
        """`truth` has a class for each row, or -1."""
        truth = np.asarray(truth)
        if truth.shape != (len(self.labels.classes),) or truth.dtype.kind not in "iu":
            raise InputError("true_labels must hold a class index for each row, or -1 where none is known")
        size = max(self.num_classes, may_add_classes * min(int(truth.max()) + 1, MAX_CLASSES))
        if truth.min() < BLANK or truth.max() >= size:
            raise InputError(f"true_labels must run from -1 to {size - 1}")
        if truth.max() < 0:
            return self
        truth = truth.astype(np.int32)
        return self._replace(
            num_classes=size, identity=(*self.identity, truth), side=self.side._replace(truth=truth)
        )

    def with_class_weights(self, weights: Any) -> "Targets":
        if isinstance(weights, str):
            require_known("class_weights", weights, ["balanced"])
            classes, shares = map(np.ravel, self.labels)
            weights = 1 / np.maximum(np.bincount(classes, shares, self.num_classes), 1)
        if isinstance(weights, Mapping):
            if not set(weights) <= set(range(self.num_classes)):
                raise InputError(f"class_weights must name classes from 0 to {self.num_classes - 1}")
            weights = [weights.get(each, 1) for each in range(self.num_classes)]
        weights = np.asarray(weights, np.float32)
        if weights.shape != (self.num_classes,) or not np.all(np.isfinite(weights) & (weights > 0)):
            raise InputError(f"class_weights must be {self.num_classes} positive numbers, or 'balanced'")
        return self._replace(identity=(*self.identity, weights), class_weights=weights)

    def with_validation(self, inputs: Any, labels: Any) -> "Targets":
        checked = checked_targets(labels, len(inputs), self.num_classes)
        return self._replace(
            identity=(*self.identity, *checked.identity), validation=(inputs, checked.labels)
        )

    def reader(self, steps_per_epoch: int) -> LabelReader | None:
        if all(each is None for each in self.side):
            return None
        annotators = 0 if self.side.annotators is None else int(self.side.annotators.max()) + 1
        return LabelReader(self.num_classes, annotators, steps_per_epoch)


def _are_soft(labels: Any) -> bool:
    array = np.asarray(labels)
    return array.ndim == 2 and array.shape[1] > 1 and array.dtype.kind == "f" and bool(np.any(array % 1 > 0))


def checked_targets(labels: Any, num_rows: int, num_classes: int | None, annotators: Any = None) -> Targets:
    if annotators is None and _are_soft(labels):
        shares = np.asarray(labels)
        if shares.shape != (num_rows, num_classes or shares.shape[1]):
            raise InputError(f"soft labels must have shape ({num_rows}, classes), not {shares.shape}")
        if not (is_good := (shares >= 0).all(1) & (np.abs(shares.sum(1) - 1) < 1e-2)).all():
            raise InputError(f"the soft label of row {is_good.argmin()} is not shares that sum to 1")
        return Targets.of_shares(shares)
    if annotators is None:
        columns, num_classes = check_labels(labels, num_rows, num_classes)
        return Targets.of_votes(Votes.from_columns(columns), num_classes)
    # Masked, so that two-class votes are never taken for one-hot rows.
    columns, num_classes = check_labels(np.ma.masked_equal(labels, BLANK), num_rows, num_classes)
    votes = Votes.from_columns(columns)
    names = np.asarray(per_vote(annotators, columns.shape))[votes.row, votes.annotator]
    if names.min() < 0 or names.max() >= _MAX_ANNOTATORS:
        raise InputError(f"each vote's annotator must be a number from 0 to {_MAX_ANNOTATORS - 1:,}")
    return Targets.of_annotators(votes._replace(annotator=names), num_classes)
