"""A tag for each word. Each word is a unit, and an example with features of its own."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import json
import re
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from ....errors import InputError
from ....rows.features import Features
from ....rows.labels import Votes
from ...data.contents import Contents
from ...data.folds import NUM_FOLDS, Folds
from ...data.labelled import Labelled, require_affordable
from ...encoders.preprocessing import Applied, Preprocessing
from ...files.character_spans import spans_in_characters, spans_in_words
from ...files.formats.conll import DOCUMENT, ConllSource
from ...files.sheets import OwnVotes, Sheet, counted, row_numbers
from ...files.tag_cells import tags_in
from ...files.word_tags import BIO, SCHEMES, Span, spans_of, tags_of
from ...inputs.grouping import numbered_groups
from ...inputs.labels import examples_of, first_lines
from ...inputs.options import FileOptions
from ...inputs.predictions import PredictionSource
from ...inputs.previews import Previews
from ...inputs.row_contents import contents_of
from ...inputs.table_features import EncodedRows, FeatureSource, Table
from ..marks.spans import Findings, Spans
from ..marks.task import MarkTask, means_nothing
from ..records import (
    Columns,
    Edits,
    ExportSource,
    Judged,
    Learning,
    Predicted,
    Suspect,
    UnitLabels,
    VoteSource,
    Voting,
    Wording,
)
from ..units import ranges
from .chain import (
    non_maximum_suppression,
    sequence_probability,
    span_marginals,
    valid_sequence,
)
from .features import encode_words, fit_words
from .findings import WRONG_BOUNDS, errors_of_spans
from .predictions import word_predictions
from .reading import (
    CHARACTERS,
    Worded,
    bracketed_spans,
    labels_of_spans,
    sentence_source,
    usual_label,
    word_answers,
    word_labels,
    word_spans,
    words_in,
)

if TYPE_CHECKING:
    from ...inference.label_issues import LabelIssues

_WORDS_AROUND = 15  # a finding, in the report


@dataclasses.dataclass(frozen=True, eq=False)
class TokenTask(MarkTask):
    lengths: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0, int))  # of the sentences
    words: Sequence[str] = ()  # of all sentences

    name = "tokens"
    wording = Wording(
        finding="span",
        wrong="the sentences as first labelled have a wrong or missing span",
        how_to_type="Type the sentence's own words with each span as [Anne Murray](PER), or a tag for each "
        "word",
        type_heading="Type",
        matrix_units="words",
        matrix_key="B begins a span, I continues one, and O is outside any.",
        partly_wrong="A row can look wrong with no one span in the list, where several are in some doubt.",
        majority="The given label is the majority's on each word, and an annotator's accuracy is the share "
        "of "
        "their rows that are wholly right.",
    )
    # The other learners take three times as long and add nothing. On more words than these, the search for a
    # penalty grows faster than the words.
    learning = Learning(learners=("linear",), linear="as encoded", rows_to_tune=100_000)
    editor = "spans"
    tags_words = True
    reads_conll = True
    asks_for_spans = True

    @classmethod
    def of(
        cls,
        types: Sequence[str],
        starts: np.ndarray,
        words: Sequence[str] = (),
        spelling: Mapping[str, Any] = {},
    ) -> Self:
        return cls(list(types), len(starts) - 1, dict(spelling), np.diff(starts), words)

    @classmethod
    def of_worded(cls, types: Sequence[str], worded: Worded, spelling: Mapping[str, Any]) -> Self:
        starts = np.cumsum([0, *map(len, worded.words)])
        return cls.of(types, starts, list(itertools.chain.from_iterable(worded.words)), spelling)

    @property
    def unit_shape(self) -> tuple[int, ...]:
        return ()

    @property
    def num_classes(self) -> int:
        return 1 + 2 * len(self.types)

    @property
    def class_names(self) -> list[str]:
        return ["O", *(f"{edge}-{name}".replace(" ", "_") for name in self.types for edge in "BI")]

    @functools.cached_property
    def starts(self) -> np.ndarray:
        return np.r_[0, np.cumsum(self.lengths)]

    def words_of(self, row: int) -> Sequence[str]:
        return self.words[self.starts[row] : self.starts[row + 1]]

    @property
    def sentences(self) -> list[Sequence[str]]:
        return [self.words_of(row) for row in range(self.num_rows)]

    def valid(self, labels: np.ndarray) -> np.ndarray:
        return valid_sequence(labels, self.starts)

    def probability_of(self, probs: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return sequence_probability(probs, labels, self.starts)

    def spans_of(self, labels: np.ndarray) -> Spans:
        labels = self.valid(labels)
        begins = labels % 2 == 1
        start = np.flatnonzero(begins)
        stops = np.flatnonzero(np.r_[begins | (labels == 0), True])
        return Spans(start, stops[np.searchsorted(stops, start, "right")], labels[start] // 2)

    def labels_of(self, spans: Spans) -> np.ndarray:
        labels = np.zeros(self.starts[-1], int)
        labels[ranges(spans.start, spans.end)] = np.repeat(2 * spans.type + 2, spans.end - spans.start)
        labels[spans.start] -= 1
        return labels

    def candidates(self, probs: np.ndarray) -> tuple[Spans, np.ndarray]:
        return span_marginals(probs, self.starts)

    def suppress_overlaps(self, spans: Spans, probabilities: np.ndarray) -> Spans:
        return non_maximum_suppression(spans, probabilities)

    def _labels_of_named(self, spans: Sequence[Span], length: int) -> np.ndarray | None:
        typed = [(start, end, self.type_number(name)) for start, end, name in spans]
        return None if any(kind < 0 for _, _, kind in typed) else labels_of_spans(typed, length)

    def parse(self, text: str) -> np.ndarray | None:
        tags = tags_in(text if text.startswith("[") else " ".join(text.split()), " ")
        return self._labels_of_named(spans_of(tags), len(tags)) if tags else None

    def format(self, labels: np.ndarray) -> str:
        names = self.class_names
        return " ".join(names[label] for label in labels.tolist())

    def show(self, row: int, labels: np.ndarray) -> str:
        """As in `[Anne Murray](PER) sings`."""
        shown = []
        following = [*labels[1:].tolist(), 0]
        for word, label, after in zip(self.words_of(row), labels.tolist(), following, strict=True):
            begins = label % 2
            ends = label and after != label + begins
            shown.append("[" * begins + word + (f"]({self.types[(label - 1) // 2]})" if ends else ""))
        return " ".join(shown)

    def parse_shown(self, text: str, row: int) -> np.ndarray | None:
        words = self.words_of(row)
        spans = [] if means_nothing(text) else bracketed_spans(text, words)
        if spans is not None:
            return self._labels_of_named(spans, len(words))
        labels = self.parse(text)
        return labels if labels is not None and len(labels) == len(words) else None

    def in_brief(self) -> str:
        words = counted(len(self.words), "word")
        types = counted(len(self.types), "type")
        return f"{counted(self.num_rows, 'sentence')} of {words}, with {types} of span"

    @classmethod
    def usual_label(cls, sheet: Sheet, taken: Collection[str] = ()) -> list[str]:
        return usual_label(sheet, taken)

    @classmethod
    def read_votes(cls, source: VoteSource) -> Voting:
        columns = source.columns or cls.usual_label(source.sheet)
        found, verified, spelling = word_answers(source.sheet, columns, source.annotator, source.notes)
        named = source.reading.words
        asked = (
            named
            if named and (not source.known or source.rows.find(named))
            else source.sheet.export and source.sheet.export.text_column
        )
        worded = words_in(
            source.rows, spelling["form"] == CHARACTERS, {*source.reading.roles(), *columns}, asked
        )
        found, unjudged = word_spans(source.on_rows(found), worded, source, spelling)
        names, found = word_labels(found, worded, source)
        task = cls.of_worded(names, worded, spelling | {"words": worded.column})
        return task.voting(found, verified)._replace(unjudged=unjudged)

    def read_truth(self, source: VoteSource) -> UnitLabels:
        truth: UnitLabels = super().read_truth(source)
        if source.is_of_the_data and not np.array_equal(truth.task.starts, self.starts):
            raise InputError(
                f"--truth {source.columns[0]} must be written as the labels are: both as tags, or both as "
                "spans"
            )
        return truth

    def _groups(self, source: FeatureSource) -> np.ndarray:
        """The words of a document are one group; or else those of a sentence and of its copies."""
        rows = source.rows
        named = source.reading.group
        if named:
            return numbered_groups(rows.text(named), f"--group {named}")
        if source.finds_groups and rows.find(DOCUMENT) and len(set(rows.text(DOCUMENT))) >= NUM_FOLDS:
            source.roles[rows.require(DOCUMENT)] = "keeps its rows in one fold"
            return numbered_groups(rows.text(DOCUMENT), DOCUMENT)
        return pd.factorize(np.array([*map(" ".join, self.sentences)], object))[0]

    def encode(self, source: FeatureSource, votes: Votes) -> EncodedRows:
        require_affordable(len(self.words), 1, self.num_classes)
        if self.spelling["form"] not in (BIO, CHARACTERS):
            source.notes.append(f"Read the tags as {self.spelling['form']}.")
        groups = self._groups(source)
        if source.settled.is_only_shown:
            nothing = Features(np.zeros((len(self.words), 0), np.float32))
            return EncodedRows(
                nothing, np.ones(self.num_rows, bool), source.rows, Preprocessing(()), groups, []
            )
        if source.settled.preprocessing:
            encoder = source.settled.preprocessing.encoders[0]._replace(column=self.spelling["words"])
            features = encode_words(encoder, self, source.ids)
        else:
            encoder, features = fit_words(self.spelling["words"], self, source.ids, source.reading.encoder)
        return EncodedRows(
            features, np.ones(self.num_rows, bool), source.rows, Preprocessing((encoder,)), groups, []
        )

    def encode_new(self, rows: Sheet, fitted: Preprocessing, reading: FileOptions) -> Applied:
        places = [f"on line {line} of {rows.path}" for line in rows.lines]
        return Applied(encode_words(fitted.encoders[0], self, places), np.ones(self.num_rows, bool), [], [])

    def row_features(self, features: Features) -> np.ndarray:
        return np.add.reduceat(features.dense, self.starts[:-1]) / self.sizes[:, None]

    def copy_features(self, features: Features) -> np.ndarray:
        return np.zeros((self.num_rows, 0))

    def _previews(self, ids: Sequence[str]) -> Previews:
        return Previews(ids, {"text": [*map(" ".join, self.sentences)]})

    def previews(self, rows: Sheet, fitted: Preprocessing) -> Previews:
        return self._previews(row_numbers(self.num_rows))

    def contents(
        self, table: Table | None, features: Features, ids: Sequence[str], votes: Votes
    ) -> tuple[Previews, Contents]:
        cells = {"words": [*map(json.dumps, self.sentences)]}
        return self._previews(ids), contents_of(cells, {}, ["words"], features.dense, ids, votes)

    def read_predictions(self, source: PredictionSource) -> tuple[np.ndarray, list[str]]:
        return word_predictions(self, source)

    @classmethod
    def find_issues(
        cls, probabilities: Any, labels: Any, classes: Any, are_logits: bool, seed: int
    ) -> LabelIssues:
        from .arrays import issues_in_tokens

        return issues_in_tokens(probabilities, labels, classes, are_logits, seed)

    def require_affordable(self, shape: tuple[int, ...]) -> None:
        """Words have a limit of their own, which reading them has checked."""

    def folds(self, data: Labelled, seed: int) -> tuple[Folds, np.ndarray]:
        """Equal words are no copies, and their groups say which belong together."""
        return data.folds(seed, has_copies=False)

    def pool(self, posterior: np.ndarray, probs: np.ndarray, votes: Votes, trusted: np.ndarray) -> np.ndarray:
        from ....label_models.pooling import log_pooled

        return log_pooled(posterior, probs, votes, trusted)

    def span_findings(self, posterior: np.ndarray, given: np.ndarray) -> Findings:
        return errors_of_spans(self.spans_of(given), given, *self.candidates(posterior), self.row_of_unit)

    def _text(self, start: int, end: int) -> str:
        return " ".join(self.words[start:end])

    def finding_columns(self, found: Findings) -> Columns:
        """Words are numbered from 1 in their sentence."""
        columns: Columns = {"finding": found.kind.tolist()}
        for side, spans in (("given", found.given), ("suggested", found.suggested)):
            lines = zip(*(each.tolist() for each in (*spans, self.starts[found.row])), strict=True)
            cells = [
                (self._text(start, end), self.types[kind], start - first + 1, end - first)
                if kind >= 0
                else ("", "", None, None)
                for start, end, kind, first in lines
            ]
            for place, name in enumerate(("words", "type", "first", "last")):
                columns[f"{side}_{name}"] = [line[place] for line in cells]
        return columns

    def issue_columns(self, judged: Judged, by_row: Columns) -> Columns:
        return super().issue_columns(judged, {"reviewed": by_row["reviewed"]})

    def span_suspect(self, found: Findings, line: int, labels: np.ndarray) -> Suspect:
        suspect = super().span_suspect(found, line, labels)
        given: Any = found.given.take(line)
        suggested: Any = found.suggested.take(line)
        spans = [span for span in (given, suggested) if span.type >= 0]
        start = min(span.start for span in spans)
        end = max(span.end for span in spans)
        opening, closing = self.starts[suspect.row : suspect.row + 2]
        first = max(opening, start - _WORDS_AROUND)
        last = min(closing, end + _WORDS_AROUND)
        before = "… " * int(first > opening) + self._text(first, start)
        after = self._text(end, last) + " …" * int(last < closing)
        suspect = suspect._replace(around=(before, self._text(start, end), after))
        if found.kind[line] != WRONG_BOUNDS:
            return suspect
        return suspect._replace(
            given=f"{suspect.given}: {self._text(given.start, given.end)}",
            suggested=f"{suspect.suggested}: {self._text(suggested.start, suggested.end)}",
        )

    def answers_in_export(self, sheet: Sheet, columns: Sequence[str]) -> OwnVotes:
        """An exported task holds its words with one space between each two."""
        found = super().answers_in_export(sheet, columns)
        texts = sheet.text("text")
        answers = []
        for line, spans in zip(found.row, found.label, strict=True):
            offsets = [each.span() for each in re.finditer("[^ ]+", texts[line])]
            in_words = spans_in_words(spans, texts[line], offsets, f"the task {texts[line][:40]!r}")
            answers.append(json.dumps(tags_of(in_words, len(offsets), BIO)))
        return found._replace(label=answers)

    def label_studio_control(self) -> tuple[str, Sequence[str], str]:
        return "Label", self.types, ""

    def page_words(self, row: int) -> Sequence[str]:
        return self.words_of(row)

    def spans_by_row(self, labels: np.ndarray) -> list[list[Span]]:
        spans = self.spans_of(labels)
        rows = self.row_of_unit[spans.start]
        found: list[list[Span]] = [[] for _ in range(self.num_rows)]
        for row, first, start, end, kind in zip(
            *(each.tolist() for each in (rows, self.starts[rows], *spans)), strict=True
        ):
            found[row].append((start - first, end - first, self.types[kind]))
        return found

    def written_tags(self, labels: np.ndarray, scheme: str) -> list[list[str]]:
        """Each sentence's tags, in BIO unless the scheme is another that is known."""
        pairs = zip(self.spans_by_row(labels), self.sizes.tolist(), strict=True)
        return [tags_of(spans, length, scheme if scheme in SCHEMES else BIO) for spans, length in pairs]

    def _as_spelt(self, labels: np.ndarray, worded: Worded) -> list[Any]:
        """For each sentence, its tags or its spans of characters."""
        if self.spelling["form"] != CHARACTERS:
            return self.written_tags(labels, self.spelling["form"])
        rows = zip(self.spans_by_row(labels), worded.texts, worded.offsets, strict=True)
        return [
            spans_in_characters(*row, self.spelling["fields"], self.spelling.get("counts_utf16", False))
            for row in rows
        ]

    def probability_columns(self, probs: np.ndarray) -> Columns:
        by_class = zip(self.class_names, probs.astype(float).round(6).T, strict=True)
        return {f"probability_{name}": [own.tolist() for own in self.split(each)] for name, each in by_class}

    def predict(self, model: Any, data: Any, options: FileOptions, as_conll: bool) -> Predicted:
        sheet = self.open(options, sentence_source(data), (), for_training=False)
        sheet = first_lines(sheet, examples_of(sheet, None, None))
        id_column = sheet.find(model.id_column or "id") or sheet.id_column
        ids = sheet.text(id_column) if id_column else row_numbers(len(sheet))
        in_characters = self.spelling["form"] == CHARACTERS
        # Raw text has its signs attached to its words, unless the run's own texts were split at spaces too.
        has_words = isinstance(sheet.cells.get("1", [""])[0], list) or any(
            map(sheet.find, ("tokens", "words"))
        )
        is_raw = in_characters or not (has_words or sheet.find(self.spelling["words"]))
        as_trained = None if self.spelling["words"].isdecimal() else sheet.find(self.spelling["words"])
        worded = words_in(sheet, is_raw, [id_column or ""], options.words or as_trained)

        task = self.of_worded(self.types, worded, self.spelling)
        features = encode_words(model.preprocessing.encoders[0], task, ids)
        probs = model.probabilities(task, features, lambda: task._previews(ids))
        labels = task.decode(probs)
        tags = task.written_tags(labels, self.spelling["form"])
        columns: Columns = {"id": ids}
        if DOCUMENT in sheet.cells:
            columns[DOCUMENT] = list(sheet.cells[DOCUMENT])
        if in_characters and not as_conll:
            columns |= {"text": worded.texts, "predicted_label": task._as_spelt(labels, worded)}
        else:
            columns |= {"tokens": worded.words, "predicted_label": tags}
        index = list(zip(task.row_of_unit.tolist(), task.words, strict=True))
        return Predicted(
            columns, task.probability_columns(probs), sheet.notes, tags, probs.astype(float), index
        )

    def exported(self, source: ExportSource, labels: np.ndarray) -> Edits:
        """The corrected labels take the place of the given ones."""
        if source.as_conll and not isinstance(source.rows.source, ConllSource):
            if (labels < 0).any():
                raise InputError("a CoNLL file cannot hold the sentences that have no tags; write .jsonl")
            tags = self.written_tags(labels, self.spelling["form"])
            return Edits({"tokens": [*map(list, self.sentences)], "tags": tags}, keeps_columns=False)
        worded = words_in(
            source.rows, self.spelling["form"] == CHARACTERS, (), source.rows.find(self.spelling["words"])
        )
        return Edits({}, self._as_spelt(labels, worded), replaces_labels=True)
