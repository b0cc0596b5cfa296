"""What a task is: all that depends on what a label is. Nothing else asks which task it has.

A task must give `name`, `unit_shape`, `parse`, `format` and `read_votes`. The rest has defaults, under which
a row is right or wrong as a whole. `ifnoise predict` loads a task and must not wait for JAX, so what needs
JAX is imported inside the methods.
"""

from __future__ import annotations

import abc
import dataclasses
import functools
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from scipy.special import log_softmax, logsumexp

from ...errors import InputError
from ...rows.features import Features, TestSet
from ...rows.labels import BLANK, Votes
from ..data.contents import Contents
from ..data.folds import Folds
from ..data.labelled import Labelled, require_affordable
from ..encoders.preprocessing import Applied, Preprocessing
from ..files.run_files import write_matrix
from ..files.sheets import OwnVotes, Sheet, counted, listed, row_numbers
from ..files.voting import label_text
from ..inputs.labels import means_cannot_tell, votes_in
from ..inputs.options import FileOptions, Source
from ..inputs.predictions import PredictionSource
from ..inputs.previews import Previews
from ..inputs.row_contents import table_contents
from ..inputs.table_features import EncodedRows, FeatureSource, Table, encode_table
from .codebook import Codebook
from .records import (
    Columns,
    Edits,
    ExportSource,
    HubHead,
    Judged,
    Judgement,
    Learning,
    Listing,
    NewRows,
    Predicted,
    Suspect,
    UnitLabels,
    VoteSource,
    Voting,
    Wording,
    listing_of,
)
from .units import Units

if TYPE_CHECKING:
    from ...label_models.blocks import Block
    from ...label_models.confusion import ConfusionModel
    from ...label_models.interface import Opinion
    from ..estimation.survey import Survey
    from ..inference.beliefs import Beliefs
    from ..inference.label_issues import LabelIssues
    from .skills import Skills

_SLIP_OUTCOMES = 4  # a reviewer's slip is taken to restore a wrong label one time in three


class Task(Units):
    """An instance is bound to some rows. The class methods serve before any are read."""

    name: ClassVar[str]  # as --task has it
    wording: ClassVar[Wording] = Wording()
    learning: ClassVar[Learning] = Learning()
    editor: ClassVar[str | None] = None  # of the review page; with none, rows are reviewed by sheet
    has_grid: ClassVar[bool] = False  # of images, on that page
    pools_with_predictions: ClassVar[bool] = False  # by `cross_unit_opinion` and `pool`
    merges_copies: ClassVar[bool] = False  # its `folds` judge exact copies as one row
    reads_conll: ClassVar[bool] = False  # .conll files, and so .txt and .tsv too
    tags_words: ClassVar[bool] = False  # each of a row's `page_words` is an example
    asks_for_spans: ClassVar[bool] = False  # among a labelling tool's questions
    offers: ClassVar[Collection[str]] = ()  # of "methods", "arrays", "compare" and "new classes"
    rates_are_shares: ClassVar[bool] = True  # so each row's is 0 or 1
    has_one_mark: ClassVar[bool] = False  # a row, as `marks_of` gives them

    # One row's label, as text

    @abc.abstractmethod
    def parse(self, text: str) -> np.ndarray | None:
        """Its units' labels; None if the text is no label."""

    @abc.abstractmethod
    def format(self, labels: np.ndarray) -> str:
        """The inverse of `parse`."""

    def show(self, row: int, labels: np.ndarray) -> str:
        """For a person, who sees the row."""
        return self.format(labels)

    def label_names(self, rows: Sequence[int], numbers: Sequence[int]) -> list[str]:
        """Some rows' labels, as a table of verdicts has them."""
        return [*map(self.codebook.name, numbers)]

    def differ(self, first: Any, second: Any) -> Any:
        """Whether two labels, by their numbers, contradict each other."""
        return first != second

    def agreed(self, numbers: Sequence[int]) -> int | None:
        """The one label that some answers on a row come to, if they do."""
        return numbers[0] if len(set(numbers)) == 1 else None

    def parse_shown(self, text: str, row: int) -> np.ndarray | None:
        """The inverse of `show`."""
        return self.parse(text)

    @functools.cached_property
    def codebook(self) -> Codebook:
        return Codebook(self)

    def in_brief(self) -> str:
        return counted(self.num_rows, "row")

    # Reading a data set

    @classmethod
    @abc.abstractmethod
    def read_votes(cls, source: VoteSource) -> Voting:
        """Finds the types, and binds a task to the rows. `voting` helps."""

    def voting(self, found: OwnVotes, verified_lines: Collection[int] = ()) -> Voting:
        """From answers whose labels are arrays for their rows' units, with -1 for no vote."""
        annotators = sorted(set(found.annotator))
        number = {name: place for place, name in enumerate(annotators)}
        rows = np.array(found.row, int)
        unit = self.units_of(rows)
        annotator = np.repeat([number[name] for name in found.annotator], self.sizes[rows])
        label = np.concatenate(found.label).astype(np.int32)
        order = np.lexsort((annotator, unit))
        votes = Votes(unit[order], annotator[order], label[order], int(self.starts[-1]), len(annotators))
        return Voting(self, votes.where(votes.label != BLANK), annotators, sorted(verified_lines))

    @classmethod
    def open(
        cls, options: FileOptions, source: Source, wanted: Collection[str], for_training: bool = True
    ) -> Sheet:
        return options.open(source, wanted, for_training, cls.reads_conll)

    @classmethod
    def usual_label(cls, sheet: Sheet, taken: Collection[str] = ()) -> list[str]:
        """The column of labels, where --label names none. `taken` columns have other roles."""
        return []

    def encode(self, source: FeatureSource, votes: Votes) -> EncodedRows:
        """The examples' features."""
        return encode_table(source, self.codebook.of_rows(self.commonest(votes)), votes)

    def encode_new(self, rows: Sheet, fitted: Preprocessing, reading: FileOptions) -> Applied:
        """Those of this task's own `rows`, as a run has encoded others."""
        return fitted.apply(fitted.as_trained(rows), reading.conventions)

    def row_features(self, features: Features) -> np.ndarray:
        """[N, D], by which two batches are compared."""
        return features.dense

    def copy_features(self, features: Features) -> np.ndarray:
        """[N, D], by which duplicates and outliers are found. With D = 0, none are."""
        return features.dense

    def contents(
        self, table: Table | None, features: Features, ids: Sequence[str], votes: Votes
    ) -> tuple[Previews, Contents]:
        """What a reviewer sees of each row, and what an answer knows it by."""
        return table_contents(table, features.dense, ids, votes._replace(row=self.row_of_unit[votes.row]))

    def previews(self, rows: Sheet, fitted: Preprocessing) -> Previews:
        """What a pretrained encoder reads of this task's own `rows`."""
        return Previews.of_table(row_numbers(len(rows)), rows, fitted)

    def of_test(self, test: TestSet) -> Task:
        """Bound to a test set's rows."""
        is_bound = isinstance(test.labels, UnitLabels)
        return dataclasses.replace(
            test.labels.task if is_bound else self, types=self.types, num_rows=len(test.numbers)
        )

    def read_truth(self, source: VoteSource) -> Any:
        """True labels, as `truth_scores` takes them."""
        voting = self.read_votes(source)
        return UnitLabels(voting.task, voting.task.commonest(voting.votes))

    def read_test(
        self, source: VoteSource, fitted: Preprocessing, annotators: Sequence[str], notes: list[str]
    ) -> TestSet:
        """Only its labelled rows count. A type that the run lacks counts as missed."""
        truth: UnitLabels = self.read_truth(source)
        applied = truth.task.encode_new(source.rows, fitted, source.reading)
        truth.labels[~applied.readable[truth.task.row_of_unit]] = BLANK
        notes.extend(f"Test set: {note}" for note in applied.notes)
        if new := truth.task.types[len(self.types) :]:
            notes.append(f"Test set: no training row has {listed(new)}, so those count as missed.")
        if blanks := int(np.sum(~truth.is_labelled)):
            notes.append(f"Test set: {blanks:,} rows have no label, and are not scored.")
        return TestSet(applied.features, truth, np.arange(len(source.rows)) + 1)

    def read_predictions(self, source: PredictionSource) -> tuple[np.ndarray, list[str]]:
        """Another model's probabilities [U, K], of zero where it is silent, and the ids that it lacks."""
        raise InputError(f"--task {self.name} takes no --predictions")

    @classmethod
    def find_issues(
        cls, probabilities: Any, labels: Any, classes: Any, are_logits: bool, seed: int
    ) -> LabelIssues:
        """`find_label_issues`."""
        raise InputError(f"find_label_issues does not serve the task {cls.name!r}")

    # Learning

    def require_affordable(self, shape: tuple[int, ...]) -> None:
        """Of the dense features, for `auto`."""
        require_affordable(shape[0], int(np.prod(shape[1:])), self.units_per_example * self.num_classes)

    def folds(self, data: Labelled, seed: int) -> tuple[Folds, np.ndarray]:
        """With the types that are too rare to judge."""
        first_labels = data.votes.commonest()[:: self.units_per_example]
        return data.unmerged_folds(seed, first_labels, np.zeros(data.votes.num_rows, bool)), np.zeros(0, int)

    def label_model(self, votes: Votes) -> ConfusionModel:
        from ...label_models.votes import label_model_for

        return label_model_for(votes, self.num_classes)

    def second_opinions(self, block: Block, seed: int) -> list[Opinion]:
        """Made from the block's predictions, to be pooled with them."""
        return []

    def cross_unit_opinion(self, probs: np.ndarray, votes: Votes, fold: np.ndarray) -> Opinion | None:
        """What an example's other units say of each. `fold` is of the examples."""
        return None

    def pool(self, posterior: np.ndarray, probs: np.ndarray, votes: Votes, trusted: np.ndarray) -> np.ndarray:
        """The posterior, pooled with the predictions where the label model is known to lean."""
        return posterior

    def beliefs_from(self, probs: np.ndarray, votes: Votes, trusted: np.ndarray) -> Beliefs:
        """From one model's predictions [U, K], out of fold."""
        from ..inference.pipeline import infer_from

        return infer_from(self, probs, votes, trusted, 0)[0]

    def targets_of(self, numbers: np.ndarray) -> np.ndarray:
        """[U, K]: what a network should give for the rows' labels [N]. Zeros where there is none."""
        return (self.codebook.of_units(numbers)[:, None] == np.arange(self.num_classes)).astype(np.float32)

    def label_likelihood(self, beliefs: Beliefs, given: np.ndarray) -> np.ndarray:
        """[U, K]: p(a unit's labels | its true class), up to a factor."""
        ratios = (beliefs.posterior + 1e-6) / (beliefs.probs + 1e-6)
        return ratios / ratios.max(1, keepdims=True)

    def log_likelihoods(self, logits: np.ndarray, likelihood: np.ndarray) -> np.ndarray:
        """[units], of a `label_likelihood` or of targets, under a model's `logits`."""
        return logsumexp(log_softmax(logits, 1) + np.log(likelihood + 1e-12), 1)

    def sides(self, row: int) -> Sequence[str]:
        """The columns that a network scores one by one, beside the row's others. Most tasks have none."""
        return ()

    def hub_head(self) -> HubHead:
        return HubHead(self.output_names, np.eye(len(self.output_names)), "single_label_classification")

    def thresholds(self, probs: np.ndarray, posterior: np.ndarray) -> np.ndarray | None:
        """For `decode`, from a model's out-of-fold `probs` [U, K]."""
        return None

    # Verdicts and findings

    def judge(self, beliefs: Beliefs, given: np.ndarray) -> Judgement:
        """On the `given` labels [N], by their numbers."""
        from .verdicts import judge_units

        return judge_units(self, beliefs, given)

    def transition_matrix(self, posterior: np.ndarray, given: np.ndarray) -> np.ndarray:
        """T, from the units' posterior and their `given` labels."""
        from .verdicts import unit_matrix

        return unit_matrix(posterior, given)

    def write_matrix(self, path: Path, judged: Judged) -> None:
        write_matrix(path, judged.issues.transition_matrix, self.class_names)

    def issue_columns(self, judged: Judged, by_row: Columns) -> Columns:
        """label_issues.csv: a line for each finding, worst first. `by_row` is what is known of each row."""
        rows = judged.issues.ranking.tolist()
        return {name: [column[row] for row in rows] for name, column in by_row.items()}

    def suspect(self, judged: Judged, row: int) -> Suspect:
        """A whole row as a finding."""
        given = int(judged.issues.given_label[row])
        suggested = int(judged.issues.suggested_label[row])
        given_name, suggested_name = self.label_names([row, row], [given, suggested])
        return Suspect(
            row, given_name, suggested_name, (given, suggested), judged.issues.error_probability[row]
        )

    def listing(self, judged: Judged) -> Listing:
        issues = judged.issues
        ranking = issues.ranking
        return listing_of(
            self.codebook.names,
            issues.error_probability[ranking],
            judged.reviewed[ranking],
            lambda line: self.suspect(judged, int(ranking[line])),
        )

    def skills(self, judged: Judged) -> Skills:
        """Each annotator's, where a label is all that they gave one row."""
        from .skills import whole_row_skills

        return whole_row_skills(self, judged)

    def confused(self, units: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, list[str]]:
        """How an annotator's mistakes name some units' classes: each one's place among the names."""
        return classes, self.class_names

    # Scores

    def wrong_rows(self, said: np.ndarray, truth: UnitLabels) -> np.ndarray:
        """[N], from the labels [U] that were `said`."""
        return self.any_by_row(said != truth.labels)

    def truth_scores(self, truth: Any, issues: LabelIssues) -> dict[str, float]:
        from ..inference.scores import ranking_scores

        is_scored = truth.is_labelled & (issues.given_label != BLANK)
        as_given = self.wrong_rows(self.codebook.of_units(issues.given_label), truth)
        as_suggested = self.wrong_rows(self.codebook.of_units(issues.suggested_label), truth)
        return ranking_scores(as_given, as_suggested, issues.error_probability, is_scored)

    def test_scores(self, logits: np.ndarray, thresholds: np.ndarray | None, truth: Any) -> dict[str, Any]:
        said = truth.task.decode(truth.task.probabilities(logits, self), thresholds)
        return {"test_accuracy": float(1 - truth.task.wrong_rows(said, truth)[truth.is_labelled].mean())}

    def measured_by_class(self, survey: Survey, issues: LabelIssues) -> Iterator[tuple[str, Any]]:
        """More figures that the reviews measure, by their names in metrics.json."""
        return iter(())

    @property
    def rate_names(self) -> list[str]:
        """Of the numbers that each row has, and whose true means the reviews measure."""
        return []

    @property
    def rate_range(self) -> tuple[float, float]:
        return 0, 1

    @property
    def rate_by_chance(self) -> float | None:
        """A rate's mean over all answers, where slips draw it to one value."""
        return None

    def expected_rates(self, probs: np.ndarray) -> np.ndarray:
        """[U, K] -> [N, rates]."""
        return self.output_probabilities(probs)

    def rates_of(self, numbers: np.ndarray) -> np.ndarray:
        """[N, rates], from the rows' labels."""
        return self.expected_rates(self.targets_of(numbers))

    def marks_of(self, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """What `compare` counts in the labels [U]: each mark's row, a key that names it, and its type."""
        units = np.flatnonzero(labels >= 0)
        return self.row_of_unit[units], units * self.num_classes + labels[units], labels[units]

    def thresholded(self, probs: np.ndarray, threshold: float | None, positive: int | None) -> np.ndarray:
        """The labels [U] that another model's `probs` stand for."""
        return self.decode(probs, None if threshold is None else np.full(len(self.types), threshold))

    # Reviews

    @property
    def num_outcomes(self) -> int:
        """Of an answer, in the model of reviewers' slips."""
        return _SLIP_OUTCOMES

    def outcomes(self, given: int, answers: Sequence[int]) -> list[int]:
        """Of one row's answers. The given label is the first, and then comes each other that was named."""
        named = list(dict.fromkeys([given, *answers]))
        return [min(named.index(label), _SLIP_OUTCOMES - 1) for label in answers]

    def outcome_prior(self, beliefs: Beliefs, doubts: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """[rows, outcomes], before any answer."""
        doubt = doubts[rows, None]
        return np.where(np.arange(_SLIP_OUTCOMES) > 0, doubt / (_SLIP_OUTCOMES - 1), 1 - doubt)

    def votes_on(self, votes: Votes, row: int) -> list[tuple[int, int]]:
        """Each annotator of the row, with the number of all that they gave it."""
        own = votes.take(self.units_of(np.array([row])))
        return [
            (annotator, self.codebook.number(own.where(own.annotator == annotator).commonest().clip(0)))
            for annotator in np.unique(own.annotator).tolist()
        ]

    def sheet_cells(self, rows: Sequence[int], labels: np.ndarray) -> list[str]:
        """Some rows' labels, as a sheet of questions shows them."""
        return [self.codebook.shown(label, row) for row, label in zip(rows, labels.tolist(), strict=True)]

    def read_answers(self, sheet: Sheet, rows: np.ndarray, ids: Sequence[str], is_exact: bool) -> list[int]:
        """The numbers of a sheet's `true_label`; -1 for "cannot tell". `is_exact`: no spreadsheet had it."""
        found = []
        for cell, row, name in zip(sheet.text("true_label"), rows.tolist(), ids, strict=True):
            number = self.codebook.number(self.parse_shown(cell.strip(), max(row, 0)))
            if number < 0 and not means_cannot_tell(label_text(cell)):
                raise InputError(
                    f"in {sheet.path}, the answer {cell[:80]!r} for the id {name!r} cannot be read; "
                    f"nothing was changed. {self.wording.how_to_type}, or ? if you cannot tell. The run "
                    "knows "
                    f"{listed(self.types)}"
                )
            found.append(max(number, BLANK))
        return found

    def answers_in_export(self, sheet: Sheet, columns: Sequence[str]) -> OwnVotes:
        """A labelling tool's answers, each as `read_answers` takes it."""
        return votes_in(sheet, columns, None, [])[0]

    def label_studio_control(self) -> tuple[str, Sequence[str], str]:
        """The tag of its choices, their values, and the control's further attributes."""
        return "Choice", [*self.codebook.names, "?"], ""

    def to_page(self, number: int) -> Any:
        """A label, as the `editor` takes it. Numbers last only as long as this process."""
        return self.codebook.units(number).tolist()

    def from_page(self, label: Any, row: int) -> int:
        """The inverse of `to_page`; negative for anything else."""
        is_list = isinstance(label, list) and all(type(each) is int for each in label)
        if not (is_list and len(label) == self.sizes[row] and set(label) <= set(range(self.num_classes))):
            return BLANK
        return self.codebook.number(self.parse(self.format(np.array(label))))

    def page_words(self, row: int) -> Sequence[str] | None:
        """For an editor that marks words."""
        return None

    def page_choices(
        self, posterior: np.ndarray, given: int, voted: Sequence[int]
    ) -> tuple[list[int], list[int]]:
        """From one row's posterior: the types to offer first, and the labels to show similar rows of."""
        return [], []

    # Writing

    @property
    def output_names(self) -> list[str]:
        """Of a row's probabilities."""
        if not self.unit_shape:
            return self.class_names
        return [f"{unit + 1}_{name}" for unit in range(self.units_per_example) for name in self.class_names]

    def output_probabilities(self, probs: np.ndarray) -> np.ndarray:
        """[U, K] -> [examples, outputs]."""
        return probs.reshape(-1, len(self.output_names))

    def probability_columns(self, probs: np.ndarray) -> Columns:
        by_output = self.output_probabilities(probs).astype(float).round(6).T.tolist()
        return {f"probability_{name}": each for name, each in zip(self.output_names, by_output, strict=True)}

    def label_columns(self, labels: np.ndarray, prefix: str) -> Columns:
        """The labels [U] as the user's file would spell them."""
        return {
            f"{prefix}_label": self.label_names(range(self.num_rows), self.codebook.of_rows(labels).tolist())
        }

    def predicted(self, probs: np.ndarray, thresholds: np.ndarray | None) -> tuple[Columns, list[Any]]:
        """The columns that `predict` writes, and each row's label for Python."""
        columns = self.label_columns(self.decode(probs, thresholds), "predicted")
        return columns, columns["predicted_label"]

    def predict(self, model: Any, data: Any, options: FileOptions, as_conll: bool) -> Predicted:
        """New rows' labels, by a run's `Predictor`."""
        rows = model.read_rows(data, options)
        return dataclasses.replace(self, num_rows=len(rows.readable)).predict_own(model, rows)

    def predict_own(self, model: Any, rows: NewRows) -> Predicted:
        """Those of the rows that this task is bound to."""
        probs = model.probabilities(self, rows.features, rows.previews)
        columns, labels = self.predicted(probs, model.thresholds)

        def where_readable(cells: list[Any]) -> list[Any]:
            return [cell if is_read else None for cell, is_read in zip(cells, rows.readable, strict=True)]

        return Predicted(
            {"id": rows.ids} | {name: where_readable(cells) for name, cells in columns.items()},
            {name: where_readable(cells) for name, cells in self.probability_columns(probs).items()},
            rows.notes,
            where_readable(labels),
            np.where(rows.readable[:, None], self.output_probabilities(probs), np.nan),
        )

    def exported(self, source: ExportSource, labels: np.ndarray) -> Edits:
        """With the corrected `labels` [U]."""
        columns = self.label_columns(labels, "corrected")
        return Edits(columns, columns["corrected_label"])
