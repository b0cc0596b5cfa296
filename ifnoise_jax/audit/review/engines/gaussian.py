"""Labels that are numbers. Reviews set the Kalman gain, which one rating a row cannot."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, cast

import numpy as np

from ....label_models.raters import Ratings
from ....rows.labels import Votes
from ...auto.outcome import Tuning
from ...auto.regression import regression_blend, stacked
from ...data.labelled import Labelled
from ...estimation.survey import Survey
from ...files.sheets import listed
from ...inference.beliefs import Beliefs, Fused, Support
from ...inference.changes import BY_ANSWER, BY_FILLING, BY_REVIEWS, BY_SUGGESTION, BY_VOTES
from ...inference.fusion import as_probs, as_values, with_fused
from ...report.audit import Audit
from ...store.state import State
from ...tasks.interface import Task
from ...tasks.ratings.habits import habits_of
from ...tasks.ratings.task import RatingTask
from ..answers import DISPUTED, JUNK, Answers
from ..corrections import Corrected
from .interface import Engine

_PRIOR_REVIEWS = 5  # draw each correction towards none
_LEAST_REVIEWS = 10
_MOST_RATERS = 10  # who get a weight of their own
_SHOWN = 1.3  # standard errors, by which the corrected values must beat the labels on reviewed rows
_LEAK = 0.01  # of the labels' variance: a model that leaves less has trained on them


def _fused(beliefs: Beliefs) -> Fused:
    assert beliefs.fused
    return beliefs.fused


def _corrections(state: State, given: np.ndarray) -> np.ndarray:
    """[N, terms]: the ways in which a label may be off. Reviews give each its weight."""
    fused = _fused(state.beliefs)
    predicted = as_values(state.beliefs.probs)
    gross = fused.gross * (fused.if_gross - given)
    terms = [
        np.full(len(given), np.std(given) / 2),
        predicted - given - gross,
        given + gross - np.mean(given),
        gross,
    ]
    ratings = cast(RatingTask, state.task).ratings(state.data.votes)
    counts = np.bincount(ratings.rater)
    for rater in (
        np.flatnonzero(counts > len(given) / _MOST_RATERS)[:_MOST_RATERS]
        if len(ratings.row) > 1.5 * len(given)
        else ()
    ):
        own = ratings.rater == rater
        terms.append(
            np.bincount(ratings.row[own], ratings.value[own] - given[ratings.row[own]], len(given)) / 3
        )
    return np.column_stack(terms)


class GaussianEngine(Engine):
    def with_opinions(
        self, task: Task, beliefs: Beliefs, votes: Votes, opinions: Mapping[str, np.ndarray], seed: int
    ) -> tuple[Beliefs, dict[str, dict[str, Any]]]:
        numbers = task.commonest(votes)
        given = as_values(task.targets_of(numbers))
        own = as_values(beliefs.probs)
        models = np.array(
            [own, *(np.where(probs.any(1), as_values(probs), own) for probs in opinions.values())]
        )
        weights = (numbers >= 0) * (1 - _fused(beliefs).gross)
        is_leaked = np.average((models - given) ** 2, 1, 1.0 * (numbers >= 0)) < _LEAK * np.var(given)
        shares, intercept = stacked(models * ~is_leaked[:, None], given, weights)
        fared = {
            name: {
                "agrees_with_labels": float(np.mean(~task.differ(task.decode(probs), numbers)[probs.any(1)])),
                "weight": float(shares[place] / (shares.sum() or 1)),
                "seems_trained_on_labels": bool(is_leaked[place]),
            }
            for place, (name, probs) in enumerate(opinions.items(), 1)
        }
        return task.beliefs_from(as_probs(intercept + shares @ models), votes, beliefs.trusted), fared

    def weighed(self, task: Task, beliefs: Beliefs, votes: Votes) -> Beliefs:
        return beliefs

    def annotator_findings(
        self, task: Task, beliefs: Beliefs, votes: Votes, names: Sequence[str]
    ) -> Iterator[str]:
        habits = habits_of(beliefs, votes, cast(RatingTask, task).tolerance)
        for habit in ("harsh", "lenient", "careless"):
            if raters := [name for name, own in zip(names, habits, strict=True) if habit in own]:
                yield f"Raters who look {habit}, beside the others: {listed(raters)}."

    def of_batch(
        self,
        task: Task,
        probs: np.ndarray,
        votes: Votes,
        is_kept: np.ndarray,
        old: State,
        old_posterior: np.ndarray,
    ) -> Beliefs:
        """The raters are fitted to the old rows and the new together."""
        task = cast(RatingTask, task)
        before = cast(RatingTask, old.task).ratings(old.data.votes)
        new = task.ratings(votes)
        count = len(old.given)
        both = Ratings(
            np.r_[before.row, new.row + count],
            np.r_[before.rater, new.rater],
            np.r_[before.value, new.value],
            new.num_raters,
        )
        found = task.fuse(both, np.vstack([old.beliefs.probs, probs]), np.r_[old.beliefs.trusted, is_kept])
        *by_row, raters = _fused(found)
        own = np.unique(new.rater)
        fused = Fused._make([*(each[count:] for each in by_row), raters[:, own]])
        return with_fused(
            found._replace(probs=found.probs[count:], trusted=is_kept, credence=found.credence[count:]), fused
        )

    def taught(self, answers: Answers) -> tuple[Beliefs, Survey]:
        """Ridge regression of the labels' errors on the ways in which they may be off."""
        state = answers.state
        task = state.task
        beliefs = state.beliefs
        fused = _fused(beliefs)
        is_answered = answers.true_label >= 0
        true = as_values(task.targets_of(answers.true_label))
        given = np.where(
            answers.first_given >= 0,
            as_values(task.targets_of(answers.first_given)),
            as_values(beliefs.probs),
        )
        rows = np.flatnonzero(is_answered & ~answers.by_hand & (answers.first_given >= 0))
        guess = as_values(beliefs.posterior)
        if len(rows) >= _LEAST_REVIEWS:
            terms = _corrections(state, given)
            errors = (true - given)[rows]
            # Doubtful rows are asked about more often, and would speak for all.
            weights = answers.sample.weights[rows].clip(1) ** 0.5
            weights /= weights.mean()
            ridge = _PRIOR_REVIEWS * np.mean(terms[:, 1] ** 2) + 1e-12
            solved = np.linalg.solve(
                (terms[rows].T * weights) @ terms[rows] + ridge * np.eye(terms.shape[1]),
                terms[rows].T * weights,
            )
            shift = terms @ solved @ errors
            held_out = (errors - shift[rows]) / (1 - np.einsum("nt,tn->n", terms[rows], solved))
            gains = weights * (errors**2 - held_out**2)
            is_shown = gains.mean() > _SHOWN * gains.std() / np.sqrt(len(rows))
            guess = given + shift
            deviation = np.sqrt(np.average(held_out**2, weights=weights))
            backed = np.where(
                is_shown
                & ~beliefs.trusted
                & (np.abs(shift) > min(deviation, np.median(np.abs(errors))) / 20),
                guess,
                fused.backed,
            )
            fused = fused._replace(
                mean=np.where(beliefs.trusted, given, guess),
                deviation=deviation * ~beliefs.trusted,
                gross=0 * fused.gross,
                backed=backed,
            )
            beliefs = beliefs._replace(
                credence=np.ones(len(given)), support=Support(reviews=float(is_shown)), has_signal=True
            )
            guess[rows] = true[rows] - held_out
        is_open = ~is_answered
        fused = fused._replace(
            mean=np.where(is_open, fused.mean, true),
            deviation=fused.deviation * is_open,
            gross=fused.gross * is_open,
        )
        beliefs = beliefs._replace(credence=np.where(is_open, beliefs.credence, 1))
        return with_fused(beliefs, fused), answers.survey(as_probs(guess))

    def targets(self, state: State, beliefs: Beliefs) -> np.ndarray:
        return beliefs.posterior

    def held_out_logits(
        self, seed: int, task: Task, data: Labelled, posterior: np.ndarray, known: np.ndarray, tuned: Tuning
    ) -> np.ndarray:
        weights = 1.0 * (known | (task.commonest(data.votes) >= 0))
        return np.log(as_probs(regression_blend(seed, task, data, as_values(posterior), weights, tuned)[1]))

    def corrected(self, answers: Answers, beliefs: Beliefs, audit: Audit, changes: str) -> Corrected:
        state = answers.state
        given = state.given
        fused = _fused(beliefs)
        is_backed = ~np.isnan(fused.backed)
        labels = np.where(
            is_backed, state.task.decode(as_probs(np.nan_to_num(fused.backed))), audit.issues.suggested_label
        )
        changed_by = np.full(len(given), "", object)
        changed_by[(changes == "all") & audit.issues.flagged] = BY_SUGGESTION
        changed_by[is_backed] = BY_REVIEWS if beliefs.support.reviews else BY_VOTES
        changed_by[given < 0] = BY_FILLING
        changed_by[
            (changes == "reviewed") | answers.is_reviewed | ~state.readable | (state.verified & (given >= 0))
        ] = ""
        is_answered = answers.true_label >= 0
        labels = np.where(is_answered, answers.true_label, np.where(changed_by == "", given, labels))
        changed_by[is_answered] = BY_ANSWER
        changed_by[labels == given] = ""
        is_usable = state.readable & (labels >= 0) & ~np.isin(answers.true_label, (DISPUTED, JUNK))
        weight = (
            np.where(is_answered, 1, 1 - state.task.judge(beliefs, labels).issues.error_probability)
            * is_usable
        )
        return Corrected(labels, beliefs.posterior, weight, is_usable, changed_by)
