"""From a run's rows and its answers to its verdicts, its figures and its next round."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from ...rows.labels import BLANK
from ..estimation.comparing import draw_comparison
from ..estimation.intervals import covering
from ..estimation.sampling import Round, draw_round
from ..inference.beliefs import Beliefs
from ..inference.label_issues import LabelIssues
from ..inference.support import SHOWN
from ..report.audit import Audit
from ..report.findings import (
    belief_findings,
    comparison_findings,
    headline,
    network_findings,
    oddity_findings,
    opinion_findings,
    row_findings,
    unsettled_findings,
)
from .answers import DISPUTED, Answers
from .comparisons import comparison_metrics
from .teaching import reviewed_beliefs


class Conclusion(NamedTuple):
    answers: Answers
    beliefs: Beliefs
    audit: Audit
    next_round: Round

    @property
    def round_number(self) -> int:
        answered = {each.asked_in for each in self.answers}
        return 1 + max((each.number for each in self.answers.rounds if each.key in answered), default=0)

    def suggested_in(self, drawn: Round) -> np.ndarray:
        """A row that is asked again must not give its first answer away."""
        state = self.answers.state
        return np.where(
            drawn.is_repeat, state.given[drawn.rows], self.audit.issues.suggested_label[drawn.rows]
        )


def _review_metrics(answers: Answers, first: LabelIssues, drawn: Round) -> dict[str, Any]:
    """`first` judges the labels as first given."""
    population = answers.status.population
    slips = answers.slips
    doubt = first.error_probability
    is_agreed = population & (answers.true_label >= 0)
    # Where reviewers have been seen to slip, some of what they found is slips.
    is_wrong = doubt if slips.agreeing < slips.repeated else doubt > 0.5
    found = round(float(is_wrong[is_agreed].sum()))
    metrics: dict[str, Any] = {
        "reviewed": len(answers.reviewed),
        "found_wrong": found,
        "disputed": int(np.sum(answers.true_label == DISPUTED)),
        "unused_answers": answers.unused,
        "queued": len(drawn.rows),
        "queued_again": int(drawn.is_repeat.sum()),
        "reviewers": {
            "names": sorted({each.reviewer for each in answers} - {""}),
            "asked_twice": slips.repeated,
            "agreeing": slips.agreeing,
            "slip_rate": slips.mean if slips.repeated else None,
        },
    }
    estimate = answers.estimate
    if estimate is None:
        return metrics | {
            "estimated_wrong_share": None,
            "wrong_share_interval": None,
            "matrix_is": "suspected",
        }

    total = int(population.sum())
    left = round(float(doubt[population & ~is_agreed].sum()))
    share = (found + left) / total
    interval = covering(share, (estimate.low, estimate.high))
    return metrics | {
        "estimated_wrong_share": share,
        "wrong_share_interval": interval,
        "matrix_is": "measured",
        "sampled": estimate.sampled,
        "wrong_left": left,
        "wrong_left_interval": [
            int(np.clip(round(end * total) - found, 0, total - is_agreed.sum())) for end in interval
        ],
        "next_round_finds": round(float(doubt[drawn.rows[~drawn.is_repeat]].sum())),
        **dict(answers.state.task.measured_by_class(answers.sample, first, answers.first_said, population)),
    }


def _opinion_metrics(answers: Answers) -> dict[str, Any]:
    """With each model's agreement with the answers, which are mostly on hard rows."""
    state = answers.state
    rows = np.flatnonzero(answers.true_label >= 0)
    found = {}
    for name, probs in answers.state.opinions.items():
        said = state.codebook.of_rows(state.task.decode(probs))
        is_heard = probs[state.task.starts[rows]].any(1)
        agrees = (said[rows] == answers.true_label[rows])[is_heard]
        share = float(agrees.mean()) if len(agrees) else None
        found[name] = answers.state.metrics["opinions"][name] | {"agrees_with_reviews": share}
    return {"opinions": found} if found else {}


def _compared(answers: Answers, seed: int, folder: str) -> Conclusion:
    """No label is judged: a suggestion would show a reviewer what a model said."""
    state = answers.state
    generator = np.random.default_rng([seed, len(list(answers))])
    drawn = draw_comparison(
        generator, np.array([*state.compared.values()]), state.given, answers.status.is_asked
    )
    metrics = comparison_metrics(answers, len(drawn.rows)) | {"remarks": answers.notes}
    metrics["findings"] = [*state.notes, *answers.notes, *comparison_findings(metrics, folder)]
    issues = dataclasses.replace(
        state.task.judge(state.beliefs, state.given).issues, suggested_label=np.full(len(state.given), BLANK)
    )
    audit = Audit(state, state.beliefs.posterior, issues, answers.is_reviewed, answers.sample, metrics)
    return Conclusion(answers, state.beliefs, audit, drawn)


def conclude(answers: Answers, seed: int, folder: str) -> Conclusion:
    """`folder` is the run's, as a command should name it."""
    if answers.state.compared:
        return _compared(answers, seed, folder)
    state = answers.state
    beliefs = reviewed_beliefs(answers)
    issues, posterior, entropy = state.task.judge(beliefs, state.given)
    is_unedited = (answers.first_given == state.given).all()
    first = issues if is_unedited else state.task.judge(beliefs, answers.first_given).issues
    suggested = np.where(state.readable, issues.suggested_label, state.given)
    issues = dataclasses.replace(issues, suggested_label=suggested, transition_matrix=first.transition_matrix)
    generator = np.random.default_rng([seed, len(list(answers))])
    sampled = answers.estimate
    drawn = draw_round(
        generator,
        issues.error_probability,
        entropy,
        answers.status,
        sampled.sampled if sampled else 0,
    )
    alone = state.row_doubts[state.readable & (state.given != BLANK)]
    metrics = {
        "suspected_share": float(alone.mean()) if state.beliefs.has_signal else None,
        "noise_is_shown": bool(
            max(beliefs.support.floor, beliefs.support.votes, beliefs.support.reviews) >= SHOWN
        ),
        "flagged": int(issues.flagged.sum()),
        "flagged_unreviewed": int(np.sum(issues.flagged & ~answers.is_reviewed)),
        **_review_metrics(answers, first, drawn),
        "task": state.task.name,
        "rows": len(state.given),
        "blank_labels": int(np.sum(state.given == BLANK)),
        **({} if state.truth is None else state.task.truth_scores(state.truth, issues)),
        **state.metrics,
        **_opinion_metrics(answers),
    }
    if state.metrics.get("rests_on_a_leak"):
        metrics["suspected_share"] = None
    metrics["findings"] = [
        *state.notes,
        *opinion_findings(metrics.get("opinions", {})),
        *row_findings(metrics["blank_labels"], int(state.verified.sum())),
        *oddity_findings(state.oddities, state.task.merges_copies),
        *belief_findings(beliefs, state.class_names),
        *network_findings(metrics, folder, beliefs.has_signal),
        *answers.notes,
        *unsettled_findings(metrics, beliefs),
        *headline(metrics, folder, state.task.wording).sentences(),
    ]
    audit = Audit(state, posterior, issues, answers.is_reviewed, answers.sample, metrics)
    return Conclusion(answers, beliefs, audit, drawn)
