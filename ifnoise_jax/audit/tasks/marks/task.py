"""What tags and tokens share: findings are spans, and scores are F1."""

from __future__ import annotations

import abc
import collections
import functools
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from ....rows.labels import BLANK
from ...files.class_names import UNKNOWN, class_key
from ...files.sheets import OwnVotes, Sheet, folded
from ...files.tag_cells import NO_TAGS
from ...inference.beliefs import bounded_doubt
from ...inputs.labels import cells_in
from ..interface import Task
from ..records import (
    DOUBTFUL,
    Columns,
    Judged,
    Listing,
    Suspect,
    UnitLabels,
    listing_of,
    rounded_doubts,
)
from .spans import Findings, Spans, argmax_by_group

if TYPE_CHECKING:
    from ...inference.label_issues import LabelIssues

_KINDS_TO_SHOW = 8
_NOTHING = ("none", NO_TAGS, "-", "[]")


def means_nothing(answer: str) -> bool:
    return folded(answer) in _NOTHING


def _type_key(name: str) -> str:
    return re.sub(r"[\s_]", "", class_key(name))


class MarkTask(Task):
    """A row's label is a set of typed spans of its units."""

    pools_with_predictions = True
    offers = ("compare",)

    @abc.abstractmethod
    def spans_of(self, labels: np.ndarray) -> Spans:
        """From the units' labels."""

    @abc.abstractmethod
    def labels_of(self, spans: Spans) -> np.ndarray:
        """The inverse of `spans_of`."""

    @abc.abstractmethod
    def candidates(self, probs: np.ndarray) -> tuple[Spans, np.ndarray]:
        """Every span that is at all likely, with its marginal probability."""

    @abc.abstractmethod
    def span_findings(self, posterior: np.ndarray, given: np.ndarray) -> Findings:
        """In any order."""

    @abc.abstractmethod
    def finding_columns(self, found: Findings) -> Columns:
        """As a table shows them."""

    def suppress_overlaps(self, spans: Spans, probabilities: np.ndarray) -> Spans:
        return spans

    def comparable(self, spans: Spans) -> Spans:
        """Placed so that they can be matched with those of another file on the same rows."""
        return spans

    @functools.cached_property
    def _type_numbers(self) -> dict[str, int]:
        by_key = {_type_key(name): number for number, name in enumerate(self.types)}
        return by_key | {name: number for number, name in enumerate(self.types)}

    def type_number(self, name: str) -> int:
        """Negative for a name that is no type, in any spelling."""
        return self._type_numbers.get(name, self._type_numbers.get(_type_key(name), UNKNOWN))

    def decode(self, probs: np.ndarray, thresholds: np.ndarray | None = None) -> np.ndarray:
        """Each span that is likelier than its type's threshold, and than any that it overlaps."""
        spans, probabilities = self.candidates(probs)
        limits = np.r_[[] if thresholds is None else thresholds, np.full(len(self.types), 0.5)]
        passes = np.flatnonzero(probabilities > limits[spans.type])
        return self.labels_of(self.suppress_overlaps(spans.take(passes), probabilities[passes]))

    def marks_of(self, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        start, end, kind = self.spans_of(labels)
        key = (start.astype(np.int64) * (self.sizes.max() + 1) + end - start) * len(self.types) + kind
        return self.row_of_unit[start], key, kind

    def answers_in_export(self, sheet: Sheet, columns: Sequence[str]) -> OwnVotes:
        return cells_in(sheet, columns, None, [], self.asks_for_spans)[0]

    def findings(self, posterior: np.ndarray, given: np.ndarray, row_doubts: np.ndarray) -> Findings:
        """Worst first: each that is doubtful, and every row's worst. A row with none gets one of no kind."""
        found = self.span_findings(posterior, given)
        rest = np.setdiff1d(np.arange(self.num_rows), found.row)
        no_spans = Spans._make(np.full((3, len(rest)), -1))
        row = np.r_[found.row, rest]
        kind = np.r_[found.kind, np.full(len(rest), "")]
        doubt = np.r_[found.error_probability, np.zeros(len(rest))]

        is_kept = doubt >= DOUBTFUL
        is_kept[argmax_by_group(row, doubt)] = True
        doubt = np.minimum(bounded_doubt(doubt), row_doubts[row])
        kept = np.flatnonzero(is_kept)[np.argsort(-doubt[is_kept], kind="stable")]
        old = found.given.joined(no_spans).take(kept)
        new = found.suggested.joined(no_spans).take(kept)
        return Findings(row[kept], kind[kept], old, new, doubt[kept])

    def issue_columns(self, judged: Judged, by_row: Columns) -> Columns:
        found = self.findings(judged.posterior, judged.given, judged.issues.error_probability)
        rows = found.row.tolist()
        columns = {
            "id": [judged.ids[row] for row in rows],
            **self.finding_columns(found),
            "error_probability": rounded_doubts(found.error_probability),
            "flagged": (found.error_probability > 0.5).tolist(),
            "row_error_probability": rounded_doubts(judged.issues.error_probability[found.row]),
        }
        return columns | {
            name: [cells[row] for row in rows] for name, cells in by_row.items() if name not in columns
        }

    def span_suspect(self, found: Findings, line: int, labels: np.ndarray) -> Suspect:
        names = [*self.types, NO_TAGS]
        given = int(found.given.type[line]) % len(names)
        suggested = int(found.suggested.type[line]) % len(names)
        row = int(found.row[line])
        return Suspect(
            row,
            names[given],
            names[suggested],
            (given, suggested),
            found.error_probability[line],
            self.kind_in_words(found.kind[line]),
        )

    def kind_in_words(self, kind: str) -> str:
        return kind

    def listing(self, judged: Judged) -> Listing:
        found = self.findings(judged.posterior, judged.given, judged.issues.error_probability)
        names = [*self.types, NO_TAGS]
        is_reviewed = judged.reviewed[found.row]
        listing = listing_of(
            names,
            found.error_probability,
            is_reviewed,
            lambda line: self.span_suspect(found, line, judged.given),
        )

        order = np.argsort(is_reviewed, kind="stable")
        types = np.where(found.given.type >= 0, found.given.type, found.suggested.type)
        kinds: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
        for line in order[found.error_probability[order] > 0.5]:
            kinds[self.kind_in_words(found.kind[line])][names[types[line]]] += 1
        summary = [
            (kind, counts.total(), counts.most_common(_KINDS_TO_SHOW)) for kind, counts in kinds.items()
        ]
        return listing._replace(summaries={"kinds": sorted(summary, key=lambda each: -each[1])})

    def _scored_spans(self, labels: np.ndarray, is_scored: np.ndarray) -> tuple[Spans, np.ndarray]:
        """Those of some rows, with each one's row."""
        spans = self.spans_of(labels)
        rows = self.row_of_unit[spans.start]
        return self.comparable(spans).take(is_scored[rows]), rows[is_scored[rows]]

    def wrong_rows(self, said: np.ndarray, truth: UnitLabels) -> np.ndarray:
        ours, our_rows = self._scored_spans(said, truth.is_labelled)
        theirs, their_rows = cast(MarkTask, truth.task)._scored_spans(truth.labels, truth.is_labelled)
        unmatched = np.r_[our_rows[ours.places_in(theirs) < 0], their_rows[theirs.places_in(ours) < 0]]
        return np.isin(np.arange(self.num_rows), unmatched)

    def f1_scores(self, said: np.ndarray, truth: UnitLabels, is_scored: np.ndarray) -> dict[str, Any]:
        """A span counts only with its exact bounds and type. `f1` is the micro average."""
        ours, _ = self._scored_spans(said, is_scored)
        theirs, _ = cast(MarkTask, truth.task)._scored_spans(truth.labels, is_scored)
        names = truth.task.types
        hits = np.bincount(ours.type[ours.places_in(theirs) >= 0], minlength=len(names))
        predicted = np.bincount(ours.type, minlength=len(names))
        true = np.bincount(theirs.type, minlength=len(names))
        by_type = {
            names[kind]: {
                "f1": float(2 * hits[kind] / (predicted[kind] + true[kind])),
                "precision": float(hits[kind] / max(predicted[kind], 1)),
                "recall": float(hits[kind] / max(true[kind], 1)),
                "count": int(true[kind]),
            }
            for kind in np.flatnonzero(predicted + true).tolist()
        }
        return {
            "f1": float(2 * hits.sum() / max(predicted.sum() + true.sum(), 1)),
            "macro_f1": float(np.mean([each["f1"] for each in by_type.values()] or [0])),
            "by_type": by_type,
        }

    def truth_scores(self, truth: UnitLabels, issues: LabelIssues) -> dict[str, float]:
        scores = super().truth_scores(truth, issues)
        is_scored = truth.is_labelled & (issues.given_label != BLANK)
        for name, labels in (
            (("given", issues.given_label), ("suggested", issues.suggested_label)) if scores else ()
        ):
            scores[f"{name}_f1"] = self.f1_scores(self.codebook.of_units(labels), truth, is_scored)["f1"]
        return scores

    def test_scores(
        self, logits: np.ndarray, thresholds: np.ndarray | None, truth: UnitLabels
    ) -> dict[str, Any]:
        task = cast(MarkTask, truth.task)
        said = task.decode(task.probabilities(logits, self), thresholds)
        return {
            f"test_{name}": value for name, value in task.f1_scores(said, truth, truth.is_labelled).items()
        }
