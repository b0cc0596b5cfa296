"""One class a row. Each row is one unit, and a label's number is its class."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ....errors import InputError
from ....rows.features import TestSet
from ....rows.labels import BLANK, Votes
from ...data.folds import Folds
from ...data.labelled import Labelled
from ...encoders.preprocessing import Preprocessing
from ...estimation.intervals import covering
from ...files.class_names import UNKNOWN, Classes, with_new_names
from ...files.respelling import protected, recovered
from ...files.sheets import Sheet, counted, listed
from ...files.voting import NumberedVotes, labels_of
from ...inference.beliefs import normalized_entropy
from ...inputs.labels import means_cannot_tell, votes_in
from ...inputs.predictions import PredictionSource
from ..codebook import Codebook, PlainCodebook
from ..interface import Task
from ..records import (
    Columns,
    Judged,
    Judgement,
    Learning,
    Listing,
    Suspect,
    VoteSource,
    Voting,
    Wording,
)
from .predictions import class_predictions
from .reading import class_votes, renamed, test_set_of, without

if TYPE_CHECKING:
    from ....label_models.blocks import Block
    from ....label_models.interface import Opinion
    from ...estimation.survey import Survey
    from ...inference.beliefs import Beliefs
    from ...inference.label_issues import LabelIssues
    from ..skills import Skills

LARGER_CELL = 0.05  # of its true class: such a cell of the matrix gets an interval
_CHOICES_TO_OFFER = 6
_RIVALS_TO_SHOW = 2
_CONFUSIONS_TO_SHOW = 8


class ClassCodebook(PlainCodebook):
    def __init__(self, task: ClassTask) -> None:
        super().__init__(task, task.types)
        self._classes = task.classes

    def indices(self, texts: Sequence[str]) -> np.ndarray:
        return self._classes.indices(texts)


class ClassTask(Task):
    name = "classes"
    wording = Wording(labels="labels", wrong="the labels as first given are wrong", matrix_units="rows")
    learning = Learning(learners=None)
    editor = "classes"
    has_grid = True
    merges_copies = True
    offers = ("methods", "arrays", "compare", "new classes")
    has_one_mark = True

    @property
    def unit_shape(self) -> tuple[int, ...]:
        return ()

    @property
    def classes(self) -> Classes:
        return Classes(tuple(self.types))

    @functools.cached_property
    def codebook(self) -> Codebook:
        return ClassCodebook(self)

    def parse(self, text: str) -> np.ndarray | None:
        labels = self.classes.indices([text])
        return labels if labels[0] >= 0 else None

    def format(self, labels: np.ndarray) -> str:
        return self.types[labels[0]]

    def in_brief(self) -> str:
        return f"{counted(self.num_rows, 'row')} in {len(self.types)} classes"

    @classmethod
    def of_votes(cls, numbered: NumberedVotes, verified_lines: Collection[int] = ()) -> Voting:
        task = cls(list(numbered.classes.names), numbered.votes.num_rows)
        return Voting(task, numbered.votes, numbered.annotators, sorted(verified_lines))

    @classmethod
    def read_votes(cls, source: VoteSource) -> Voting:
        sheet = source.sheet
        found, verified = votes_in(sheet, source.columns, source.annotator, source.notes)
        declared = {
            name for column in source.columns for name in sheet.declared.get(sheet.find(column) or "", ())
        }
        numbered = class_votes(
            renamed(source.on_rows(found), source.reading.renaming()),
            len(source.rows),
            source.where,
            source.reading,
            source.notes,
            declared,
            source.known,
        )
        return cls.of_votes(numbered, verified)

    def read_truth(self, source: VoteSource) -> np.ndarray:
        return self.classes.indices(
            with_new_names(labels_of(source.sheet, source.columns[0]), source.reading.renaming())
        )

    def read_test(
        self, source: VoteSource, fitted: Preprocessing, annotators: Sequence[str], notes: list[str]
    ) -> TestSet:
        sheet = source.sheet
        columns = list(source.columns) or ["label"] * (not sheet.export)
        found, _ = votes_in(sheet, columns, None, [])
        found = without(renamed(source.on_rows(found), source.reading.renaming()), source.reading.no_vote)
        applied = self.encode_new(source.rows, fitted, source.reading)
        notes.extend(f"Test set: {note}" for note in (*sheet.notes, *applied.notes))
        return test_set_of(self.classes, applied, found, annotators, notes)

    def read_predictions(self, source: PredictionSource) -> tuple[np.ndarray, list[str]]:
        return class_predictions(source, self.classes)

    @classmethod
    def find_issues(
        cls, probabilities: Any, labels: Any, classes: Any, are_logits: bool, seed: int
    ) -> LabelIssues:
        from .arrays import issues_in_classes

        return issues_in_classes(cls, probabilities, labels, classes, are_logits, seed)

    def folds(self, data: Labelled, seed: int) -> tuple[Folds, np.ndarray]:
        return data.folds(seed)

    def second_opinions(self, block: Block, seed: int) -> list[Opinion]:
        """Where several learners are pooled, the Gaussian one is among them."""
        from ....label_models.discriminant import discriminant_opinion

        return [discriminant_opinion(block, seed)] if len(block.predictions) == 1 else []

    def judge(self, beliefs: Beliefs, given: np.ndarray) -> Judgement:
        from ...inference.label_issues import judge

        issues = judge(beliefs, given, self.num_classes)
        return Judgement(issues, beliefs.of_both_explanations(given), normalized_entropy(beliefs.posterior))

    def suspect(self, judged: Judged, row: int) -> Suspect:
        """With its likeliest other class, even where that is not suggested."""
        given = int(judged.issues.given_label[row])
        rival = int(np.where(np.arange(self.num_classes) == given, -1, judged.posterior[row]).argmax())
        names = self.codebook.name(given), self.codebook.name(rival)
        return Suspect(row, *names, (given, rival), judged.issues.error_probability[row])

    def listing(self, judged: Judged) -> Listing:
        from .confusions import confusions

        commonest = confusions(judged.issues)[:_CONFUSIONS_TO_SHOW]
        return super().listing(judged)._replace(summaries={"confusions": commonest})

    def skills(self, judged: Judged) -> Skills:
        from ..skills import class_skills

        return class_skills(judged.votes, judged.posterior, judged.survey, self.class_names)

    def truth_scores(self, truth: np.ndarray, issues: LabelIssues) -> dict[str, float]:
        from ...inference.scores import class_truth_scores

        return class_truth_scores(truth, issues)

    def test_scores(
        self, logits: np.ndarray, thresholds: np.ndarray | None, truth: np.ndarray
    ) -> dict[str, Any]:
        from ...inference.scores import scores_on_test

        return scores_on_test(logits.argmax(1), truth, self.class_names)

    def measured_by_class(self, survey: Survey, issues: LabelIssues) -> Iterator[tuple[str, Any]]:
        from ...estimation.survey import LEAST_IN_A_PART

        given = survey.given
        shares = {
            label: survey.wrong_share(given == label, LEAST_IN_A_PART)
            for label in np.unique(given[survey.rows]).tolist()
        }
        yield "class_wrong_shares", {self.types[label]: share for label, share in shares.items() if share}
        matrix = issues.transition_matrix
        said = survey.said[survey.rows]
        counts = np.bincount(said[said >= 0], minlength=self.num_classes)
        cells = []
        for true, label in np.argwhere(
            (matrix >= LARGER_CELL) & (counts >= LEAST_IN_A_PART)[:, None]
        ).tolist():
            part, rest = (
                survey.quantity(
                    survey.population & rows, survey.said == true, survey.guess[:, true], self.rate_by_chance
                )
                for rows in (given == label, given != label)
            )
            if figure := survey.share_among(part, rest, LEAST_IN_A_PART):
                interval = covering(matrix[true, label], figure[1:])
                cells.append({"true": self.types[true], "given": self.types[label], "interval": interval})
        yield "matrix_intervals", cells

    @property
    def rate_names(self) -> list[str]:
        return self.class_names

    @property
    def rate_by_chance(self) -> float:
        return 1 / self.num_classes

    def thresholded(self, probs: np.ndarray, threshold: float | None, positive: int | None) -> np.ndarray:
        labels = probs.argmax(1)
        if threshold is not None and positive is not None:
            others = np.where(np.arange(self.num_classes) == positive, -1, probs).argmax(1)
            labels = np.where(probs[:, positive] >= np.float32(threshold), positive, others)
        return np.where(probs.any(1), labels, UNKNOWN)

    @property
    def num_outcomes(self) -> int:
        return self.num_classes

    def outcomes(self, given: int, answers: Sequence[int]) -> list[int]:
        return list(answers)

    def outcome_prior(self, beliefs: Beliefs, doubts: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return beliefs.posterior[rows]

    def votes_on(self, votes: Votes, row: int) -> list[tuple[int, int]]:
        own = votes.where(votes.row == row)
        return list(zip(own.annotator.tolist(), own.label.tolist(), strict=True))

    def sheet_cells(self, rows: Sequence[int], labels: np.ndarray) -> list[str]:
        names = [*protected(self.types), ""]
        return [names[label] for label in labels]

    def read_answers(self, sheet: Sheet, rows: np.ndarray, ids: Sequence[str], is_exact: bool) -> list[int]:
        typed = sheet.text("true_label")
        found = recovered(
            typed, self.classes.indices(typed), self.types, is_exact, f"classes of {sheet.path}"
        )
        unknown = [
            cell
            for cell, label in zip(typed, found, strict=True)
            if label < 0 and not means_cannot_tell(cell)
        ]
        if unknown:
            raise InputError(
                f"{sheet.path} has classes that the run lacks: {listed(list(dict.fromkeys(unknown)))}; "
                "nothing was "
                f"changed. Use {listed(self.types)}, in [square brackets] if the spreadsheet rewrites them, "
                "new: NAME for a class that is missing, junk, or ? if you cannot tell"
            )
        return np.maximum(found, BLANK).tolist()

    def to_page(self, number: int) -> int:
        return int(number)

    def from_page(self, label: Any, row: int) -> int:
        return label if type(label) is int and 0 <= label < self.num_classes else BLANK

    def page_choices(
        self, posterior: np.ndarray, given: int, voted: Sequence[int]
    ) -> tuple[list[int], list[int]]:
        likeliest = [
            label for label in np.argsort(-posterior[0])[:_CHOICES_TO_OFFER].tolist() if label != given
        ]
        rivals = sorted({given, *likeliest[:_RIVALS_TO_SHOW]} - {BLANK})
        return list(dict.fromkeys([*voted, *sorted(likeliest)])), rivals

    def predicted(self, probs: np.ndarray, thresholds: np.ndarray | None) -> tuple[Columns, list[Any]]:
        columns, labels = super().predicted(probs, thresholds)
        return columns | {"confidence": probs.max(1).astype(float).round(6).tolist()}, labels
