"""What the reviews measure in an audit: wrong labels, each class's true share, and each labeller's skill."""

import collections
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..estimation.estimator import LEAST_ANSWERS, Figure, Quantity, ratio
from ..estimation.survey import LEAST_IN_A_PART, Survey
from ..inputs.row_groups import RowGroups
from .answers import Answers
from .strata import named_strata

_MOST_LABELLERS = 30
_MOST_CLASSES = 200


def wrong_labels(answers: Answers, survey: Survey) -> dict[str, Any]:
    """The counts come from the share's interval, which is never below what was found."""
    population = survey.population
    found = int(answers.status.said_wrong[population].sum())
    figure = survey.wrong_share()
    batches = {
        name: {
            "rows": int(rows.sum()),
            "sampled": int(rows[survey.rows].sum()),
            "wrong_share": survey.wrong_share(rows),
        }
        for name, rows in named_strata(answers).items()
    }
    metrics: dict[str, Any] = {
        "found_wrong": found,
        "sampled": len(survey.rows),
        **({"batches": batches} if batches else {}),
    }
    if figure is None:
        return metrics | {
            "estimated_wrong_share": None,
            "wrong_share_interval": None,
            "matrix_is": "suspected",
        }
    left, *ends = (round(share * population.sum()) - found for share in figure)
    return metrics | {
        "estimated_wrong_share": figure.estimate,
        "wrong_share_interval": [figure.low, figure.high],
        "matrix_is": "measured",
        "wrong_left": left,
        "wrong_left_interval": ends,
    }


class Rates:
    """The means over the labelled rows that the task names, such as each class's share."""

    def __init__(self, answers: Answers, survey: Survey) -> None:
        self.state = answers.state
        self.task = answers.state.task
        self.survey = survey
        self.is_labelled = self.state.readable & (survey.given >= 0)
        self.true = self.task.rates_of(survey.said)
        self.given = self.task.rates_of(survey.given)
        self.guess = self.task.expected_rates(survey.guess)
        commonest = np.argsort(-self.guess.sum(0), kind="stable")[:_MOST_CLASSES]
        self.places = {self.task.rate_names[place]: place for place in sorted(commonest.tolist())}

    def _quantity(self, place: int, within: np.ndarray, less: Any = 0) -> Quantity:
        quantity = self.survey.quantity(
            within, self.true[:, place] - less, self.guess[:, place] - less, self.task.rate_by_chance
        )
        answered = self.true[self.survey.is_known, place]
        lowest = answered.min(initial=self.task.rate_range[0])
        highest = answered.max(initial=self.task.rate_range[1])
        shift = np.broadcast_to(less, within.shape)[within]
        return quantity._replace(lowest=lowest - shift, highest=highest - shift)

    def within(self, rows: np.ndarray) -> dict[str, Figure]:
        figures = {name: self.survey.mean(self._quantity(place, rows)) for name, place in self.places.items()}
        found = {name: figure for name, figure in figures.items() if figure}
        if not self.task.has_one_mark or len(found) != self.task.num_classes:
            return found
        # Each share has a regression of its own, so they would not quite add up.
        weights = (self.survey.sample.weights * self.survey.is_known)[rows]
        factor = np.average(self.survey.said[rows] >= 0, weights=weights) / (
            sum(each.estimate for each in found.values()) or 1
        )
        return {
            name: each._replace(estimate=float(np.clip(each.estimate * factor, each.low, each.high)))
            for name, each in found.items()
        }

    def by_given_labels(self, rows: np.ndarray) -> dict[str, float]:
        return {name: float(self.given[rows, place].mean()) for name, place in self.places.items()}

    def difference(
        self, place: int, first: np.ndarray, second: np.ndarray, items: np.ndarray
    ) -> Figure | None:
        """The rows count as a sample too, so that a difference speaks of the groups and not of these rows."""
        quantities = [
            each
            for rows in (first, second)
            for each in (self._quantity(place, rows), Quantity.known(np.flatnonzero(rows)))
        ]
        if min(self.survey.sample.answered_among([each]) for each in quantities[::2]) < LEAST_IN_A_PART:
            return None
        return self.survey.sample.figure(
            quantities,
            lambda totals: ratio(totals[..., ::2], totals[..., 1::2]) @ np.array([1, -1]),
            items=items,
        )

    def by_group(self, groups: RowGroups) -> dict[str, Any]:
        members = {
            name: self.is_labelled & (groups.group == place) for place, name in enumerate(groups.names)
        }
        members = {name: rows for name, rows in members.items() if rows.any()}
        differences: dict[str, dict[str, Figure]] = collections.defaultdict(dict)
        wins: collections.Counter[tuple[str, str]] = collections.Counter()
        for (first, second), (name, place) in itertools.product(
            itertools.combinations(members, 2), self.places.items()
        ):
            if figure := self.difference(place, members[first], members[second], groups.item):
                differences[f"{first} - {second}"][name] = figure
                wins[name, first] += figure.low > 0
                wins[name, second] += figure.high < 0
        return {
            "column": groups.column,
            "paired_by": groups.paired_by,
            self.task.wording.rates: {name: self.within(rows) for name, rows in members.items()},
            "by_given_labels": {name: self.by_given_labels(rows) for name, rows in members.items()},
            "differences": dict(differences),
            "highest": {
                name: next((group for group in members if wins[name, group] == len(members) - 1 > 0), None)
                for name in self.places
            },
        }

    def _skill(self, place: int, has_voted: np.ndarray, said: np.ndarray) -> dict[str, Figure | None]:
        if not self.task.rates_are_shares:
            error = self.survey.mean(self._quantity(place, has_voted, said), LEAST_IN_A_PART)
            return {"bias": error and Figure(-error.estimate, -error.high, -error.low)}
        hits = self._quantity(place, has_voted & (said > 0))
        misses = self._quantity(place, has_voted & (said == 0))
        is_seen = self.true[self.survey.rows, place] @ has_voted[self.survey.rows] > 0
        return {
            "precision": self.survey.mean(hits._replace(if_skipped=hits.guess.clip(0, 0.5)), 1),
            "recall": self.survey.share_among(hits, misses, LEAST_ANSWERS) if is_seen else None,
        }

    def labellers(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """Those whose rows the sample has met most often."""
        votes = self.state.data.votes
        row = self.task.row_of_unit[votes.row]
        is_sampled = np.isin(row, self.survey.rows)
        pairs = np.unique(np.column_stack([votes.annotator, row])[is_sampled], axis=0)
        counts = np.bincount(pairs[:, 0], minlength=votes.num_annotators)
        for annotator in np.argsort(-counts, kind="stable")[:_MOST_LABELLERS].tolist():
            if counts[annotator] < LEAST_ANSWERS:
                return
            numbers = self.survey.given
            if votes.num_annotators > 1:
                numbers = self.task.codebook.of_rows(
                    self.task.commonest(votes.where(votes.annotator == annotator))
                )
            said = self.task.rates_of(numbers)
            has_voted = self.state.readable & (numbers >= 0)
            yield (
                self.state.annotators[annotator],
                {name: self._skill(place, has_voted, said[:, place]) for name, place in self.places.items()},
            )


def true_rates(answers: Answers, survey: Survey) -> dict[str, Any]:
    task = answers.state.task
    if not (task.rate_names and len(survey.rows)):
        return {}
    rates = Rates(answers, survey)
    if not (overall := rates.within(rates.is_labelled)):
        return {}
    groups = answers.state.by
    return {
        task.wording.rates: overall,
        f"{task.wording.rates}_by_given_labels": rates.by_given_labels(rates.is_labelled),
        "labellers": dict(rates.labellers()),
        **({"by": rates.by_group(groups)} if groups else {}),
    }
