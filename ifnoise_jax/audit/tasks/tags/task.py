"""Any number of tags a row. Each tag of each row is a unit, whose label is 1 where the row has the tag."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import expit

from ....errors import InputError
from ....rows.features import Features
from ....rows.labels import BLANK, Votes
from ...data.contents import Contents
from ...data.folds import Folds
from ...data.labelled import ROWS_TO_JUDGE_A_CLASS, Labelled
from ...files.class_names import Classes
from ...files.formats.delimited import write_delimited
from ...files.sheets import counted, folded, listed
from ...files.tag_cells import NO_TAGS, split_further, tags_in
from ...inputs.predictions import PredictionSource, class_columns, probability_columns
from ...inputs.previews import Previews
from ...inputs.table_features import Table
from ..marks.predictions import (
    as_frame,
    label_columns_in,
    on_units,
    one_hot,
    predicted_labels,
)
from ..marks.spans import Findings, Spans
from ..marks.task import MarkTask, means_nothing
from ..records import (
    Columns,
    HubHead,
    Judged,
    Learning,
    Listing,
    Suspect,
    VoteSource,
    Voting,
    Wording,
)
from ..units import Units
from .reading import COLUMNS, LISTS, MULTI_HOT, tag_answers, tag_labels

if TYPE_CHECKING:
    from ....label_models.confusion import ConfusionModel
    from ....label_models.interface import Opinion
    from ...inference.label_issues import LabelIssues

ADD, REMOVE = "add", "remove"
_TAGS_TO_OFFER = 6
# On the odds of a given label. A row's tags and its annotators err together, so the label model sees too many
# errors. More of it spoils fewer right tags, and mends fewer wrong ones.
_GIVEN_ODDS = 3.0


class TagTask(MarkTask):
    name = "tags"
    wording = Wording(
        finding="tag",
        wrong="the rows as first labelled have a wrong or missing tag",
        how_to_type="Type the row's tags with | between them, (none) if it has none",
        type_heading="Tag",
        partly_wrong="A row can look wrong with no one tag in the list, where several are in some doubt.",
        majority="The given label is the majority's on each tag, and an annotator's accuracy is the share of "
        "their rows that are wholly right.",
    )
    # As a likelihood, "no" on every row would suit a rare tag's doubtful rows too well.
    learning = Learning(shrinks_weights=False, refits_on_soft_targets=True)
    editor = "tags"

    @property
    def unit_shape(self) -> tuple[int, ...]:
        return (len(self.types),)

    @property
    def num_classes(self) -> int:
        return 2

    def probabilities(self, logits: np.ndarray, trained: Units | None = None) -> np.ndarray:
        yes = expit(logits[:, 1::2] - logits[:, ::2])
        yes = np.pad(yes, ((0, 0), (0, len(self.types) - yes.shape[1]))).ravel()
        return np.column_stack([1 - yes, yes])

    def is_known_to(self, trained: Units) -> np.ndarray:
        return np.arange(self.starts[-1]) % len(self.types) < len(trained.types)

    def probability_of(self, probs: np.ndarray, labels: np.ndarray) -> np.ndarray:
        # From the other class's probability, whose tiny values float32 keeps.
        against = probs[np.arange(len(labels)), 1 - labels].astype(float)
        return (1 - against).reshape(self.num_rows, -1).prod(1)

    def spans_of(self, labels: np.ndarray) -> Spans:
        units = np.flatnonzero(labels > 0)
        return Spans(units, units + 1, units % len(self.types))

    def labels_of(self, spans: Spans) -> np.ndarray:
        return np.bincount(spans.start, minlength=self.starts[-1])

    def candidates(self, probs: np.ndarray) -> tuple[Spans, np.ndarray]:
        return self.spans_of(np.ones(len(probs))), probs[:, 1]

    def comparable(self, spans: Spans) -> Spans:
        """By their rows, as two files may know different numbers of tags."""
        rows = self.row_of_unit[spans.start]
        return Spans(rows, rows, spans.type)

    def names_in(self, labels: np.ndarray) -> list[str]:
        return [self.types[tag] for tag in np.flatnonzero(labels > 0).tolist()]

    def parse(self, text: str) -> np.ndarray | None:
        known = {*map(folded, self.types)}
        names = []
        for name in tags_in(text, "|"):
            names += [name] if folded(name) in known else split_further(name, known)
        tags = np.array([*map(self.type_number, names)], int)
        return None if (tags < 0).any() else np.isin(np.arange(len(self.types)), tags)

    def format(self, labels: np.ndarray) -> str:
        names = self.names_in(labels)
        if any("|" in name or name.startswith(("[", "(")) for name in names):
            return json.dumps(names, ensure_ascii=False)
        return "|".join(names) or NO_TAGS

    def parse_shown(self, text: str, row: int) -> np.ndarray | None:
        labels = self.parse(text)
        return self.parse("") if labels is None and means_nothing(text) else labels

    def in_brief(self) -> str:
        return f"{counted(self.num_rows, 'row')} with {counted(len(self.types), 'tag')}"

    @classmethod
    def read_votes(cls, source: VoteSource) -> Voting:
        found, verified, spelling = tag_answers(
            source.sheet, source.columns, source.annotator, source.reading, source.notes, source.known
        )
        names, found = tag_labels(source.on_rows(found), source)
        return cls(list(names), len(source.rows), spelling).voting(found, verified)

    def contents(
        self, table: Table | None, features: Features, ids: Sequence[str], votes: Votes
    ) -> tuple[Previews, Contents]:
        """A row without cells is known by the tags that it was given."""
        positive = votes.where(votes.label > 0)
        return super().contents(table, features, ids, positive._replace(label=positive.row % len(self.types)))

    def read_predictions(self, source: PredictionSource) -> tuple[np.ndarray, list[str]]:
        sheet = source.open(lambda values: as_frame(source.name, values, self.types, 1))
        lines = source.lines(sheet)
        names = source.value_columns(sheet)
        columns, _ = class_columns(sheet, names, Classes(tuple(self.types)))
        named = label_columns_in(sheet, source) or names
        if columns:
            yes = probability_columns(sheet, columns, len(self.types), source.reading).ravel()
            if (yes > 1).any():
                raise InputError(f"{sheet.path} has a probability above 1; for logits, apply a sigmoid first")
            probs = np.nan_to_num(np.column_stack([1 - yes, yes]))
        elif len(named) == 1:
            found = predicted_labels(self, sheet, named, source)
            probs = one_hot(found.labels[found.task.is_known_to(self)], 2)
        else:
            raise InputError(
                f"{sheet.path} must have a column of probabilities for each tag, or one called "
                "predicted_label; "
                f"it has {listed(names)}"
            )
        return on_units(self, probs, len(self.types) * np.arange(len(sheet) + 1), lines, sheet, source.ids)

    @classmethod
    def find_issues(
        cls, probabilities: Any, labels: Any, classes: Any, are_logits: bool, seed: int
    ) -> LabelIssues:
        from .arrays import issues_in_tags

        return issues_in_tags(probabilities, labels, classes, are_logits, seed)

    def folds(self, data: Labelled, seed: int) -> tuple[Folds, np.ndarray]:
        """Stratified by each row's rarest tag."""
        given = data.votes.commonest().reshape(-1, len(self.types))
        sizes = (given > 0).sum(0)
        rarest = np.where(given > 0, sizes, np.inf).argmin(1)
        strata = np.where((given >= 0).any(1), rarest, BLANK)
        is_small = (sizes > 0) & (sizes < ROWS_TO_JUDGE_A_CLASS)
        return data.unmerged_folds(seed, strata, ((given > 0) & is_small).ravel()), np.flatnonzero(is_small)

    def label_model(self, votes: Votes) -> ConfusionModel:
        from ....label_models.per_tag import PerTagModel

        return PerTagModel.of_tags(votes, len(self.types))

    def cross_unit_opinion(self, probs: np.ndarray, votes: Votes, fold: np.ndarray) -> Opinion:
        from ....label_models.per_tag import other_tags_opinion

        return other_tags_opinion(probs[:, 1].reshape(len(fold), -1), votes, fold)

    def pool(self, posterior: np.ndarray, probs: np.ndarray, votes: Votes, trusted: np.ndarray) -> np.ndarray:
        from ....label_models.pooling import log_pooled

        return log_pooled(posterior, probs, votes, trusted, len(self.types), _GIVEN_ODDS)

    def thresholds(self, probs: np.ndarray, posterior: np.ndarray) -> np.ndarray:
        """Near those of the best expected F1. At one half, a rare tag would hardly ever be predicted."""
        yes = probs[:, 1].reshape(-1, len(self.types))
        truth = posterior[:, 1].reshape(yes.shape)
        order = np.argsort(-yes, axis=0)
        ordered = np.take_along_axis(yes, order, 0)
        midpoints = (ordered + np.vstack([ordered[1:], ordered[-1:]])) / 2
        num_predicted = np.arange(1, len(yes) + 1)[:, None]
        half_f1 = np.cumsum(np.take_along_axis(truth, order, 0), 0) / (num_predicted + truth.sum(0))
        # The best is noisy, so go halfway to where the tag is predicted as often as it is believed.
        as_often = (truth.sum(0).round().astype(int) - 1).clip(0)
        return np.take_along_axis(midpoints, np.array([half_f1.argmax(0), as_often]), 0).mean(0)

    def hub_head(self) -> HubHead:
        log_odds = np.kron(np.eye(len(self.types)), [[-1], [1]])
        return HubHead(self.output_names, log_odds, "multi_label_classification")

    def transition_matrix(self, posterior: np.ndarray, given: np.ndarray) -> np.ndarray:
        """[tags, 2, 2], with no before yes."""
        size = len(self.types)
        of_one_tag = super().transition_matrix
        return np.array([of_one_tag(posterior[tag::size], given[tag::size]) for tag in range(size)])

    def _error_rates(self, judged: Judged) -> Columns:
        """The share of a tag's true rows that lack it, and of the others that have it."""
        matrix = judged.issues.transition_matrix
        return {
            "tag": list(self.types),
            "given": (judged.given > 0).reshape(self.num_rows, -1).sum(0).tolist(),
            "missing_rate": matrix[:, 1, 0].round(6).tolist(),
            "false_rate": matrix[:, 0, 1].round(6).tolist(),
        }

    def write_matrix(self, path: Path, judged: Judged) -> None:
        write_delimited(path, self._error_rates(judged))

    def span_findings(self, posterior: np.ndarray, given: np.ndarray) -> Findings:
        tags, _ = self.candidates(posterior)
        is_given = given > 0
        return Findings(
            self.row_of_unit,
            np.where(is_given, REMOVE, ADD),
            tags.only_where(is_given),
            tags.only_where(~is_given),
            np.where(is_given, posterior[:, 0], posterior[:, 1]),
        )

    def finding_columns(self, found: Findings) -> Columns:
        tags = np.maximum(found.given.type, found.suggested.type).tolist()
        return {"tag": [self.types[tag] for tag in tags], "action": found.kind.tolist()}

    def span_suspect(self, found: Findings, line: int, labels: np.ndarray) -> Suspect:
        """The change, beside all of the row's tags."""
        suspect = super().span_suspect(found, line, labels)
        tag = suspect.suggested if found.kind[line] == ADD else suspect.given
        tags = self.names_in(labels[self.starts[suspect.row] : self.starts[suspect.row + 1]])
        return suspect._replace(
            given=", ".join(tags) or NO_TAGS, suggested=f"{found.kind[line].capitalize()} {tag}"
        )

    @property
    def rate_names(self) -> list[str]:
        return self.output_names

    def kind_in_words(self, kind: str) -> str:
        return f"to {kind}"

    def listing(self, judged: Judged) -> Listing:
        listing = super().listing(judged)
        rates = zip(*self._error_rates(judged).values(), strict=True)
        commonest_first = sorted(rates, key=lambda line: -line[1])
        return listing._replace(summaries=listing.summaries | {"tag_rates": commonest_first})

    def confused(self, units: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, list[str]]:
        return np.where(classes, units % len(self.types), len(self.types)), [*self.types, NO_TAGS]

    def label_studio_control(self) -> tuple[str, Sequence[str], str]:
        return "Choice", [*self.types, "?"], ' choice="multiple"'

    def page_choices(
        self, posterior: np.ndarray, given: int, voted: Sequence[int]
    ) -> tuple[list[int], list[int]]:
        return sorted(np.argsort(-posterior[:, 1])[:_TAGS_TO_OFFER].tolist()), []

    @property
    def output_names(self) -> list[str]:
        return list(self.types)

    def output_probabilities(self, probs: np.ndarray) -> np.ndarray:
        return probs[:, 1].reshape(-1, len(self.types))

    def label_columns(self, labels: np.ndarray, prefix: str) -> Columns:
        """PREFIX_label; and where each tag had a column, PREFIX_TAG too."""
        form = self.spelling["form"]
        cells: list[Any] = [*map(self.names_in, self.split(labels))]
        if form == MULTI_HOT:
            cells = [own.tolist() for own in self.split(labels)]
        elif form != LISTS:
            cells = [self.spelling.get("separator", "|").join(names) for names in cells]
        cells = [
            cell if first >= 0 else None for cell, first in zip(cells, labels[self.starts[:-1]], strict=True)
        ]
        by_row = (
            [[None if each < 0 else each for each in own.tolist()] for own in self.split(labels)]
            if form == COLUMNS
            else []
        )
        marks = [*map(list, zip(*by_row, strict=True))]
        by_tag = {f"{prefix}_{name}": column for name, column in zip(self.types, marks, strict=False)}
        return by_tag | {f"{prefix}_label": cells}

    def predicted(self, probs: np.ndarray, thresholds: np.ndarray | None) -> tuple[Columns, list[Any]]:
        labels = self.decode(probs, thresholds)
        return self.label_columns(labels, "predicted"), [*map(self.names_in, self.split(labels))]
