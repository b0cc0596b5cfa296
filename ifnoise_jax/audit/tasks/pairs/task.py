"""A choice between two answers.

Within a run, each pair stands in an order that its two texts alone decide, and class 0 is the first of that
order. So nothing depends on which column held which answer, and the chosen one may always come first.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from scipy.special import softmax

from ....errors import InputError
from ....rows.features import Features, TestSet
from ....rows.labels import BLANK, Votes
from ...data.contents import Contents
from ...encoders.interface import Encoder
from ...encoders.preprocessing import Applied, Preprocessing
from ...files.class_names import Classes, class_key
from ...files.sheets import Edit, OwnVotes, Sheet, counted, folded, listed, row_numbers
from ...files.voting import require_votes
from ...inference.beliefs import normalized_entropy
from ...inputs.grouping import numbered_groups
from ...inputs.labels import votes_in
from ...inputs.options import FileOptions
from ...inputs.predictions import PredictionSource, class_columns, probability_columns
from ...inputs.previews import Previews
from ...inputs.row_contents import contents_of
from ...inputs.table_features import EncodedRows, FeatureSource, Table
from ..classes.reading import without
from ..codebook import Codebook, PlainCodebook
from ..interface import Task
from ..records import (
    Edits,
    ExportSource,
    HubHead,
    Judged,
    Judgement,
    Learning,
    Listing,
    NewRows,
    Predicted,
    UnitLabels,
    VoteSource,
    Voting,
    Wording,
)
from .features import (
    answer_differences,
    choice_findings,
    fit_answers,
    pair_groups,
)
from .reading import (
    CHOSEN,
    TIE,
    PairTexts,
    choice_names,
    choice_of,
    pair_columns,
    pair_texts,
    prompt_column,
)

if TYPE_CHECKING:
    from ...inference.beliefs import Beliefs
    from ..skills import Skills

_PROMPT = "prompt"
_IN_THE_LOG = ("lower", "higher", "tie")  # by the digests of the two texts


def _swapped(choices: Any, is_swapped: Any) -> Any:
    return np.where(is_swapped & (choices >= 0) & (choices != TIE), 1 - choices, choices)


@dataclasses.dataclass(frozen=True, eq=False)
class PairTask(Task):
    """Its `types` are the file's own words for the first column, the second and a tie."""

    is_swapped: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0, bool))  # [N]

    name = "pairs"
    wording = Wording(
        labels="choices",
        wrong="the choices as first given are wrong",
        how_to_type="Type the better answer's column, or tie",
        matrix_units="pairs",
        assumed="Most choices are right. Which answer stands first tells the model nothing.",
    )
    learning = Learning(learners=("linear",), linear="Bradley-Terry")
    editor = "pairs"
    offers = ("compare",)
    has_one_mark = True
    pools_with_predictions = True

    @property
    def unit_shape(self) -> tuple[int, ...]:
        return ()

    @functools.cached_property
    def codebook(self) -> Codebook:
        return PlainCodebook(self, _IN_THE_LOG)

    def parse(self, text: str) -> np.ndarray | None:
        return np.array([_IN_THE_LOG.index(text)]) if text in _IN_THE_LOG else None

    def format(self, labels: np.ndarray) -> str:
        return _IN_THE_LOG[labels[0]]

    def show(self, row: int, labels: np.ndarray) -> str:
        return self.types[int(_swapped(labels[0], self.is_swapped[row]))]

    def _choice(self, text: str) -> int:
        choice = choice_of(text, self.types)
        return choice if choice >= 0 else choice_of(text, self.spelling["pair"])

    def parse_shown(self, text: str, row: int) -> np.ndarray | None:
        choice = self._choice(text)
        return None if choice < 0 else np.array([_swapped(np.array(choice), self.is_swapped[row])])

    def label_names(self, rows: Sequence[int], numbers: Sequence[int]) -> list[str]:
        return [self.codebook.shown(number, row) for row, number in zip(rows, numbers, strict=True)]

    def in_brief(self) -> str:
        return f"{counted(self.num_rows, 'pair')} of answers"

    def _texts(self, rows: Sheet) -> PairTexts:
        return pair_texts(rows, self.spelling["pair"])

    def _bound_to(self, rows: Sheet, lead: Any = 0) -> Self:
        """Two equal answers have no order of their own, so the second's `lead` [N] in votes sets it."""
        first, second = (pd.util.hash_array(np.array(side, object)) for side in self._texts(rows)[1:])
        is_swapped = np.where(first == second, lead > 0, first > second)
        return dataclasses.replace(self, num_rows=len(rows), is_swapped=is_swapped)

    @classmethod
    def read_votes(cls, source: VoteSource) -> Voting:
        columns = pair_columns(source.rows, source.reading.pair)
        is_chosen_first = [*map(folded, columns)] == list(CHOSEN) or not (
            source.columns or source.sheet.export
        )
        labels = [name for name in source.columns if source.sheet.find(name) or not is_chosen_first]
        verified: Any = ()
        if is_chosen_first and not labels:
            found = OwnVotes.of([(line, "label", columns[0]) for line in range(len(source.sheet))])
        else:
            found, verified = votes_in(source.sheet, labels, source.annotator, source.notes)
        found = without(source.on_rows(found), source.reading.no_vote)
        require_votes(found, len(source.rows), source.where)
        names = choice_names(found.label, columns, source.where)
        choices = {label: choice_of(label, names) for label in set(found.label)}
        as_given = np.array(
            [choices[label] if choices[label] >= 0 else choice_of(label, columns) for label in found.label]
        )
        lead = np.bincount(found.row, 1.0 * (as_given == 1) - (as_given == 0), len(source.rows))
        settings = {"pair": columns, "is_chosen_first": is_chosen_first and not labels}
        task = cls(list(source.known or names), 0, settings)._bound_to(source.rows, lead)
        return task.voting(
            found._replace(label=list(_swapped(as_given, task.is_swapped[found.row])[:, None])), verified
        )

    def _features(self, encoder: Encoder, rows: Sheet, notes: list[str]) -> Features:
        differences = answer_differences(encoder, self._texts(rows), notes)
        # Adding 0 turns -0.0 into 0.0: folds are dealt by each row's bytes.
        return Features(np.where(self.is_swapped[:, None], -differences, differences) + 0)

    def encode(self, source: FeatureSource, votes: Votes) -> EncodedRows:
        texts = self._texts(source.rows)
        settled = source.settled
        source.roles.update(dict.fromkeys(self.spelling["pair"], "an answer"))
        if column := prompt_column(source.rows):
            source.roles[column] = "the prompt"
        source.notes.extend(
            choice_findings(
                texts, _swapped(votes.commonest(), self.is_swapped), not self.spelling["is_chosen_first"]
            )
        )
        named = source.reading.group
        groups = (
            numbered_groups(source.rows.text(named), f"--group {named}")
            if named
            else pair_groups(texts, source.notes)
            if source.finds_groups
            else None
        )
        encoders: tuple[Encoder, ...] = ()
        features = Features(np.zeros((self.num_rows, 0), np.float32))
        if not settled.is_only_shown:
            encoders = (
                settled.preprocessing.encoders
                if settled.preprocessing
                else (fit_answers(texts, source.reading.encoders, source.notes),)
            )
            features = self._features(encoders[0], source.rows, source.notes)
        return EncodedRows(
            features,
            np.ones(self.num_rows, bool),
            source.rows,
            Preprocessing(encoders),
            groups,
            [name for name in source.rows.cells if name not in source.roles],
        )

    def encode_new(self, rows: Sheet, fitted: Preprocessing, reading: FileOptions) -> Applied:
        notes: list[str] = []
        return Applied(
            self._features(fitted.encoders[0], rows, notes), np.ones(self.num_rows, bool), notes, []
        )

    def previews(self, rows: Sheet, fitted: Preprocessing) -> Previews:
        texts = self._texts(rows)
        return Previews(
            row_numbers(len(rows)), dict(zip((_PROMPT, *self.spelling["pair"]), texts, strict=True))
        )

    def contents(
        self, table: Table | None, features: Features, ids: Sequence[str], votes: Votes
    ) -> tuple[Previews, Contents]:
        """A pair is known again whichever way round it stands, so an export's swaps lose no answer."""
        assert table
        previews = dataclasses.replace(self.previews(table.rows, table.preprocessing), ids=ids)
        prompts, *sides = previews.cells.values()
        ordered = np.where(self.is_swapped, np.array(sides[::-1], object), np.array(sides, object)).tolist()
        cells = dict(zip((_PROMPT, *_IN_THE_LOG), (prompts, *ordered), strict=False))
        return previews, contents_of(cells, {}, list(cells), features.dense, ids, votes)

    def copy_features(self, features: Features) -> np.ndarray:
        return np.zeros((self.num_rows, 0))

    def read_test(
        self, source: VoteSource, fitted: Preprocessing, annotators: Sequence[str], notes: list[str]
    ) -> TestSet:
        """Its own words for the choices need not be the run's."""
        return super().read_test(
            source._replace(reading=dataclasses.replace(source.reading, pair=self.spelling["pair"])),
            fitted,
            annotators,
            notes,
        )

    def read_predictions(self, source: PredictionSource) -> tuple[np.ndarray, list[str]]:
        """Each choice's probability, the choice, or the probability that the first is the better."""
        sheet = source.open(
            lambda values: pd.DataFrame(np.reshape(values, (len(values), -1))).rename(
                columns=lambda place: self.types[place]
            )
        )
        if (
            not any(class_key(name).endswith(class_key(self.types[TIE])) for name in sheet.cells)
            and len(source.value_columns(sheet)) > 1
            and sheet.find(self.types[0])
        ):
            sheet.cells[self.types[TIE]] = ["0"] * len(sheet)
        names = source.value_columns(sheet)
        columns, _ = class_columns(sheet, names, Classes(tuple(self.types)))
        if columns:
            probs = np.nan_to_num(probability_columns(sheet, columns, self.num_classes, source.reading))
        elif column := source.predicted_column(
            sheet, lambda name: np.mean([self._choice(cell) >= 0 for cell in sheet.text(name)]) > 0.5
        ):
            probs = 1.0 * (
                np.array([*map(self._choice, sheet.text(column))])[:, None] == np.arange(self.num_classes)
            )
            if probs.any(1).mean() < 0.5:
                first = probability_columns(sheet, {column: 0}, 1, source.reading)
                if (first > 1).any():
                    raise InputError(
                        f"{sheet.path} has a probability above 1; for a margin, apply a sigmoid first"
                    )
                probs = np.nan_to_num(np.c_[first, 1 - first, 0 * first])
        else:
            raise InputError(
                f"{sheet.path} must have a column called predicted_label, "
                f"or one of probabilities for each of {listed(self.types)}"
            )
        lines = source.lines(sheet)
        probs = self.output_probabilities(probs[lines] * (lines >= 0)[:, None]).astype(np.float32)
        return probs / probs.sum(1, keepdims=True).clip(1e-30), [
            source.ids[row] for row in np.flatnonzero(~probs.any(1))
        ]

    def sides(self, row: int) -> Sequence[str]:
        return self.spelling["pair"][:: -1 if self.is_swapped[row : row + 1].any() else 1]

    def hub_head(self) -> HubHead:
        return HubHead(["score"], np.array([[0.5], [-0.5], [0]]), "regression")

    def pool(self, posterior: np.ndarray, probs: np.ndarray, votes: Votes, trusted: np.ndarray) -> np.ndarray:
        """A lone choice gets one error rate, whichever it is: the order within a pair is arbitrary, and ties
        are too hard to predict for a matrix to be fitted. The rate keeps the mixture's count of errors.
        """
        from scipy.optimize import brentq

        is_lone = (np.bincount(votes.row, minlength=len(probs)) == 1) & ~trusted
        if not is_lone.any():
            return posterior
        is_given = votes.commonest()[is_lone, None] == np.arange(self.num_classes)

        def at(log_odds: float) -> np.ndarray:
            return softmax(np.log(probs[is_lone] + 1e-9) + log_odds * is_given, 1)

        right = np.clip(posterior[is_lone][is_given].mean(), 1e-6, 1 - 1e-6)
        pooled = posterior.copy()
        pooled[is_lone] = at(brentq(lambda log_odds: at(log_odds)[is_given].mean() - right, -60, 60))
        return pooled

    def judge(self, beliefs: Beliefs, given: np.ndarray) -> Judgement:
        """Its matrix is by the file's own columns."""
        from ...inference.label_issues import judge

        posterior = beliefs.of_both_explanations(given)
        matrix = self.transition_matrix(
            self.output_probabilities(posterior), _swapped(given, self.is_swapped)
        )
        issues = dataclasses.replace(judge(beliefs, given, self.num_classes), transition_matrix=matrix)
        return Judgement(issues, posterior, normalized_entropy(beliefs.posterior))

    def listing(self, judged: Judged) -> Listing:
        return super().listing(judged)._replace(names=[])

    def skills(self, judged: Judged) -> Skills:
        from ..skills import class_skills

        found = class_skills(judged.votes, judged.posterior, judged.survey, self.types)
        return found._replace(confusion=[None] * len(found.confusion))

    def test_scores(
        self, logits: np.ndarray, thresholds: np.ndarray | None, truth: UnitLabels
    ) -> dict[str, Any]:
        """The share of the pairs without a tie that are put in the right order."""
        is_decided = (truth.labels >= 0) & (truth.labels != TIE)
        return (
            {"test_accuracy": float(np.mean((logits[:, :TIE].argmax(1) == truth.labels)[is_decided]))}
            if is_decided.any()
            else {}
        )

    @property
    def rate_names(self) -> list[str]:
        return self.class_names

    @property
    def num_outcomes(self) -> int:
        return self.num_classes

    def outcomes(self, given: int, answers: Sequence[int]) -> list[int]:
        return list(answers)

    def outcome_prior(self, beliefs: Beliefs, doubts: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return beliefs.posterior[rows]

    def marks_of(self, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return super().marks_of(_swapped(labels, self.is_swapped))

    def label_studio_control(self) -> tuple[str, Sequence[str], str]:
        return "Choice", [*self.types, "?"], ""

    def to_page(self, number: int) -> int:
        return int(number)

    def from_page(self, label: Any, row: int) -> int:
        return label if type(label) is int and 0 <= label <= TIE else BLANK

    def page_words(self, row: int) -> Sequence[str]:
        return self.sides(row)

    def output_probabilities(self, probs: np.ndarray) -> np.ndarray:
        """From the run's order of each pair to the file's, or back."""
        return np.where(self.is_swapped[:, None], probs[:, [1, 0, TIE]], probs)

    def predict(self, model: Any, data: Any, options: FileOptions, as_conll: bool) -> Predicted:
        sheet = options.open(data, self.spelling["pair"], for_training=False)
        task = self._bound_to(sheet)
        applied = task.encode_new(sheet, model.preprocessing, options)
        id_column = sheet.find(model.id_column or "id")
        ids = sheet.text(id_column) if id_column else row_numbers(len(sheet))
        previews = functools.partial(task.previews, sheet, model.preprocessing)
        rows = NewRows(applied.features, applied.readable, ids, sheet.notes + applied.notes, previews)
        return task.predict_own(model, rows)

    def exported(self, source: ExportSource, labels: np.ndarray) -> Edits:
        """With `chosen` and `rejected`, as a DPO trainer reads them. It can use no tie."""
        choices = _swapped(labels, self.is_swapped)
        cells = source.rows.cells
        first, second = map(source.rows.require, self.spelling["pair"])
        if not self.spelling["is_chosen_first"]:
            sides = zip(cells[first], cells[second], choices == 1, strict=True)
            ordered = zip(
                *((other, one) if is_second else (one, other) for one, other, is_second in sides), strict=True
            )
            added = self.label_columns(labels, "corrected") | dict(
                zip(CHOSEN, map(list, ordered), strict=True)
            )
            return Edits(added, added["corrected_label"], is_unusable=choices == TIE)
        # A column such as `score_chosen` goes with its answer.
        partners = {
            name: other for name in cells if first in name and (other := name.replace(first, second)) in cells
        }
        partners |= {other: name for name, other in partners.items()}
        swapped = {
            name: [
                cell if choice == 1 else Edit.KEEP for cell, choice in zip(cells[other], choices, strict=True)
            ]
            for name, other in partners.items()
        }
        return Edits({}, swapped=swapped, is_unusable=choices == TIE)
