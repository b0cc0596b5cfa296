"""A number for each row."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd
from scipy.special import log_softmax, ndtr

from ....errors import InputError
from ....label_models.raters import Ratings
from ....rows.features import TestSet
from ....rows.labels import BLANK, Votes
from ...data.folds import Folds
from ...data.labelled import Labelled
from ...encoders.preprocessing import Preprocessing
from ...files.formats.delimited import write_delimited
from ...files.sheets import OwnVotes, cell_text, counted
from ...files.values import are_plain_numbers, filled_cells
from ...files.voting import require_votes
from ...inference.beliefs import bounded_doubt
from ...inference.fusion import as_probs, as_values, rating_beliefs
from ...inputs.labels import votes_in
from ...inputs.predictions import PredictionSource
from ..interface import Task
from ..records import (
    Columns,
    HubHead,
    Judged,
    Judgement,
    Learning,
    Listing,
    Suspect,
    VoteSource,
    Voting,
    Wording,
)
from .codebook import RatingCodebook
from .habits import habits_of
from .reading import ratings_in
from .scale import Scale

if TYPE_CHECKING:
    from ...inference.beliefs import Beliefs
    from ...inference.label_issues import LabelIssues
    from ..skills import Skills

_DIGITS = 4  # of a fused value, beyond the scale's unit
_PRECISION = 40.0  # makes a soft cross-entropy the log-likelihood of an error of a typical size


@dataclasses.dataclass(frozen=True, eq=False)
class RatingTask(Task):
    """Its `types` are the points of its scale, if it has one."""

    known_values: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0))  # those of the votes

    name = "ratings"
    wording = Wording(
        labels="ratings",
        wrong="the ratings as first given are far off",
        how_to_type="Type a number",
        majority="A row's given rating is their mean, and a rating counts as right unless it is far off.",
        assumed="The raters are right on average. If all are too harsh or too lenient, "
        "only reviews can show that.",
        rates="true_means",
        rate="mean {}",
        rate_form="{:.4g}",
    )
    learning = Learning(family="Gaussian")
    editor = "ratings"
    rates_are_shares = False

    @property
    def unit_shape(self) -> tuple[int, ...]:
        return ()

    @property
    def num_classes(self) -> int:
        return 2

    @property
    def scale(self) -> Scale:
        return Scale(**self.spelling)

    @functools.cached_property
    def codebook(self) -> RatingCodebook:
        return RatingCodebook(self, self.known_values)

    def parse(self, text: str) -> np.ndarray | None:
        try:
            value = float(text.replace(",", ".") if len(text.partition(",")[2]) != 3 else text)
        except ValueError:
            return None
        is_possible = math.isfinite(value) and (value > 0 or not self.scale.is_logarithmic)
        return self.codebook.numbers_of(np.array([value])) if is_possible else None

    def format(self, labels: np.ndarray) -> str:
        return self.codebook.names[labels[0]]

    def _standard(self, numbers: Any) -> np.ndarray:
        return self.scale.standard(self.codebook.values_of(numbers))

    @property
    def tolerance(self) -> float:
        """In standard units."""
        return self.scale.tolerance / self.scale.unit * (1 + 1e-9)

    def differ(self, first: Any, second: Any) -> Any:
        return ~(np.abs(self._standard(first) - self._standard(second)) <= self.tolerance)

    def agreed(self, numbers: Sequence[int]) -> int | None:
        if len(set(numbers)) == 1:
            return numbers[0]
        is_close = np.ptp(self._standard(numbers)) <= self.tolerance
        return (
            int(self.codebook.numbers_of(self.codebook.values_of(numbers).mean(keepdims=True))[0])
            if is_close
            else None
        )

    def in_brief(self) -> str:
        scale = self.scale
        apart = (
            f"a factor of {np.exp(scale.tolerance):.3g}" if scale.is_logarithmic else f"{scale.tolerance:.3g}"
        )
        return (
            f"{counted(self.num_rows, 'row')} with ratings, "
            f"of which one is far off if it misses by over {apart}"
        )

    @classmethod
    def read_votes(cls, source: VoteSource) -> Voting:
        found, verified = votes_in(source.sheet, source.columns, source.annotator, source.notes)
        values = ratings_in(found.label, source.sheet, found.row, source.reading)
        found = source.on_rows(
            OwnVotes.of(
                [
                    vote
                    for vote in zip(found.row, found.annotator, values, strict=True)
                    if not np.isnan(vote[2])
                ]
            )
        )
        require_votes(found, len(source.rows), source.where)
        points, numbers = np.unique(found.label, return_inverse=True)
        if len(points) < 2 and not source.spelling:
            raise InputError(f"{source.where} holds one value alone")
        scale = Scale(**source.spelling) if source.spelling else Scale.of(np.array(found.label))
        types = (
            list(source.known) if source.spelling else [*map(cell_text, points.tolist())] * bool(scale.step)
        )
        task = cls(types, len(source.rows), scale._asdict(), points)
        return task.voting(found._replace(label=list(numbers[:, None])), verified)

    def commonest(self, votes: Votes) -> np.ndarray:
        """The mean of each row's ratings."""
        counts = np.bincount(votes.row, minlength=votes.num_rows)
        totals = np.bincount(votes.row, self.codebook.values_of(votes.label), votes.num_rows)
        return self.codebook.numbers_of(
            np.where(counts > 1, self._rounded(totals / counts.clip(1)), np.where(counts, totals, np.nan))
        )

    def _rounded(self, values: np.ndarray) -> np.ndarray:
        size = self.scale.lowest if self.scale.is_logarithmic else self.scale.unit
        return values.round(_DIGITS - math.floor(math.log10(size)))

    def read_truth(self, source: VoteSource) -> np.ndarray:
        """Each row's value, or the mean of its values."""
        voting = self.read_votes(source._replace(spelling=self.spelling))
        return cast(RatingTask, voting.task).codebook.values_of(voting.task.commonest(voting.votes))

    def read_test(
        self, source: VoteSource, fitted: Preprocessing, annotators: Sequence[str], notes: list[str]
    ) -> TestSet:
        truth = self.read_truth(source)
        applied = self.encode_new(source.rows, fitted, source.reading)
        notes.extend(f"Test set: {note}" for note in applied.notes)
        scored = applied.readable & ~np.isnan(truth)
        return TestSet(applied.features.take(scored), truth[scored], np.flatnonzero(scored) + 1)

    def read_predictions(self, source: PredictionSource) -> tuple[np.ndarray, list[str]]:
        sheet = source.open(lambda values: pd.DataFrame({"predicted_label": np.ravel(values)}))
        column = source.predicted_column(sheet, lambda name: are_plain_numbers(filled_cells(sheet, name)))
        if column is None:
            raise InputError(
                f"{sheet.path} must have a column of numbers, "
                "called predicted_label or named with --predicted"
            )
        values = np.append(ratings_in(sheet.cells[column], sheet, range(len(sheet)), source.reading), np.nan)[
            source.lines(sheet)
        ]
        return self._probs_of(values), [source.ids[row] for row in np.flatnonzero(np.isnan(values))]

    def _probs_of(self, values: np.ndarray) -> np.ndarray:
        return np.nan_to_num(as_probs(self.scale.standard(values)))

    def folds(self, data: Labelled, seed: int) -> tuple[Folds, np.ndarray]:
        given = self.commonest(data.votes)
        quarters = np.argsort(np.argsort(self._standard(given))) * 4 // len(given)
        return data.unmerged_folds(
            seed, np.where(given < 0, BLANK, quarters), np.zeros(len(given), bool)
        ), np.zeros(0, int)

    def ratings(self, votes: Votes) -> Ratings:
        return Ratings(votes.row, votes.annotator, self._standard(votes.label), votes.num_annotators)

    def fuse(self, ratings: Ratings, probs: np.ndarray, trusted: np.ndarray) -> Beliefs:
        scale = self.scale
        return rating_beliefs(
            ratings,
            as_values(probs),
            trusted,
            scale.step / scale.unit,
            self.tolerance,
            scale.is_logarithmic * np.log(10) / scale.unit,
        )

    def beliefs_from(self, probs: np.ndarray, votes: Votes, trusted: np.ndarray) -> Beliefs:
        return self.fuse(self.ratings(votes), probs, trusted)

    def targets_of(self, numbers: np.ndarray) -> np.ndarray:
        return self._probs_of(self.codebook.values_of(numbers))

    def label_likelihood(self, beliefs: Beliefs, given: np.ndarray) -> np.ndarray:
        assert beliefs.fused
        return self.targets_of(given) * (1 - beliefs.fused.gross[:, None])

    def log_likelihoods(self, logits: np.ndarray, likelihood: np.ndarray) -> np.ndarray:
        return _PRECISION * (likelihood * log_softmax(logits, 1)).sum(1)

    def hub_head(self) -> HubHead:
        scale = self.scale
        return HubHead(
            ["log rating" if scale.is_logarithmic else "rating"],
            scale.unit * np.array([[-1], [1]]),
            "regression",
            scale.centre,
        )

    def decode(self, probs: np.ndarray, thresholds: np.ndarray | None = None) -> np.ndarray:
        return self.codebook.numbers_of(self._rounded(self.output_probabilities(probs)[:, 0]))

    def _chance_far_off(self, mean: np.ndarray, deviation: Any, standard: np.ndarray) -> np.ndarray:
        gap = standard - mean
        deviation = deviation + 1e-12
        return ndtr((gap - self.tolerance) / deviation) + ndtr((-gap - self.tolerance) / deviation)

    def row_doubts(self, probs: np.ndarray, given: np.ndarray) -> np.ndarray:
        return np.nan_to_num(
            self._chance_far_off(as_values(probs), self.tolerance / 2, self._standard(given))
        )

    def judge(self, beliefs: Beliefs, given: np.ndarray) -> Judgement:
        from ...inference.label_issues import LabelIssues

        fused = beliefs.fused
        assert fused
        standard = self._standard(given)
        if_ordinary = beliefs.credence * self._chance_far_off(fused.mean, fused.deviation, standard)
        if_gross = np.abs(fused.if_gross - standard) > self.tolerance
        doubt = (
            bounded_doubt(np.nan_to_num(fused.gross * if_gross + (1 - fused.gross) * if_ordinary))
            * (given >= 0)
            * ~beliefs.trusted
        )
        likeliest = self.decode(as_probs(np.where(fused.gross > 0.25, fused.if_gross, fused.mean)))
        suggested = np.where((doubt > 0.5) | (given < 0), likeliest, given)
        return Judgement(
            LabelIssues(np.zeros(0), given, suggested, doubt, beliefs.has_signal),
            beliefs.posterior,
            np.zeros(len(given)),
        )

    def write_matrix(self, path: Path, judged: Judged) -> None:
        shares = {"far off": judged.issues.error_probability[judged.given >= 0].mean()}
        write_delimited(
            path, {"ratings": list(shares), "share": [round(float(each), 6) for each in shares.values()]}
        )

    def suspect(self, judged: Judged, row: int) -> Suspect:
        suspect = super().suspect(judged, row)
        fused = self.scale.values(as_values(judged.posterior[row : row + 1]))[0]
        return suspect if judged.issues.flagged[row] else suspect._replace(suggested=f"{fused:.3g}")

    def listing(self, judged: Judged) -> Listing:
        return super().listing(judged)._replace(names=[])

    def skills(self, judged: Judged) -> Skills:
        from ..skills import Skills, measured_accuracies, shrunk_accuracies

        votes = judged.votes
        fused = judged.beliefs.fused
        assert fused
        guess = 1 - self.row_doubts(judged.survey.guess[votes.row], votes.label)
        counts, accuracy = shrunk_accuracies(votes, guess)
        said = judged.survey.said[votes.row]
        measured = measured_accuracies(
            votes._replace(label=np.where(self.differ(votes.label, said), votes.label, said)),
            judged.survey,
            guess,
        )
        bias, scale, deviation = (
            (fused.raters * [[self.scale.unit], [1], [self.scale.unit]]).round(4).tolist()
        )
        more = {
            "bias": bias,
            "scale": scale,
            "deviation": deviation,
            "habit": habits_of(judged.beliefs, votes, self.tolerance),
        }
        return Skills(counts, accuracy, measured, [None] * len(counts), [], more)

    def truth_scores(self, truth: np.ndarray, issues: LabelIssues) -> dict[str, float]:
        from ...inference.scores import ranking_scores

        true = self.codebook.numbers_of(truth)
        as_given, as_suggested = (
            self.differ(each, true) for each in (issues.given_label, issues.suggested_label)
        )
        return ranking_scores(
            as_given, as_suggested, issues.error_probability, (true >= 0) & (issues.given_label >= 0)
        )

    def test_scores(
        self, logits: np.ndarray, thresholds: np.ndarray | None, truth: np.ndarray
    ) -> dict[str, Any]:
        return {
            "test_error": float(np.sqrt(np.mean((self.scale.values(np.diff(logits)[:, 0]) - truth) ** 2)))
        }

    @property
    def rate_names(self) -> list[str]:
        return self.output_names

    @property
    def rate_range(self) -> tuple[float, float]:
        return self.scale.lowest, self.scale.highest

    def rates_of(self, numbers: np.ndarray) -> np.ndarray:
        return np.nan_to_num(self.codebook.values_of(numbers), nan=self.scale.lowest)[:, None]

    def outcomes(self, given: int, answers: Sequence[int]) -> list[int]:
        """An answer that is near an earlier one counts as that."""
        first = answers[0] if answers else given
        named = [first if not self.differ(each, first) else each for each in answers]
        return super().outcomes(given if self.differ(given, first) else first, named)

    def votes_on(self, votes: Votes, row: int) -> list[tuple[int, int]]:
        own = votes.where(votes.row == row)
        return list(zip(own.annotator.tolist(), own.label.tolist(), strict=True))

    def label_studio_control(self) -> tuple[str, Sequence[str], str]:
        if not self.types:
            raise InputError("tasks for Label Studio need a scale of a few points; use the page or a sheet")
        return "Choice", [*self.types, "?"], ""

    def to_page(self, number: int) -> list[float]:
        return [self.codebook.values[number]]

    def from_page(self, label: Any, row: int) -> int:
        is_number = isinstance(label, list) and len(label) == 1 and type(label[0]) in (int, float)
        return self.codebook.number(self.parse(str(label[0]))) if is_number else BLANK

    @property
    def output_names(self) -> list[str]:
        return ["rating"]

    def output_probabilities(self, probs: np.ndarray) -> np.ndarray:
        return self.scale.values(as_values(probs))[:, None]

    def probability_columns(self, probs: np.ndarray) -> Columns:
        return {"fused_rating": self._rounded(self.output_probabilities(probs)[:, 0]).tolist()}

    def label_columns(self, labels: np.ndarray, prefix: str) -> Columns:
        return {
            f"{prefix}_label": [
                None if math.isnan(each) else each for each in self.codebook.values_of(labels).tolist()
            ]
        }
