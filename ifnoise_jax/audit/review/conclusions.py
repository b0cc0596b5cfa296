"""From a run's rows and its answers to its verdicts, its figures and its next round."""

import collections
import dataclasses
from typing import Any, NamedTuple

import numpy as np

from ...errors import require_known
from ...rows.labels import BLANK
from ..estimation.rounds import Round, next_round
from ..estimation.sampling import Order
from ..estimation.survey import Survey
from ..inference.beliefs import LEAST_DOUBT, Beliefs
from ..inference.label_issues import LabelIssues
from ..inference.support import SHOWN
from ..report.audit import Audit
from ..report.findings import (
    answer_findings,
    belief_findings,
    comparison_findings,
    headline,
    network_findings,
    oddity_findings,
    opinion_findings,
    rate_findings,
    row_findings,
    unsettled_findings,
)
from .answers import DISPUTED, JUNK, Answers
from .comparisons import comparison_metrics
from .corrections import CHANGES, Corrected
from .engines import engine_of
from .log import Entry
from .measures import true_rates, wrong_labels
from .reviews import Reviews
from .strata import current_orders, order_entries


class Conclusion(NamedTuple):
    answers: Answers
    beliefs: Beliefs
    audit: Audit
    next_round: Round
    new_orders: list[Order]  # which the log must take with that round

    @property
    def round_number(self) -> int:
        return 1 + max((each.number for each in self.answers.rounds if each.was_shown.any()), default=0)

    def entries(self, reviews: Reviews) -> list[Entry]:
        """For the log. The round's is the last."""
        orders = order_entries(self.answers, self.new_orders, reviews.entries())
        return [*orders, reviews.ledger.round(self.next_round, self.round_number)]

    def suggested_in(self, drawn: Round) -> np.ndarray:
        """A row that is asked again must not give its first answer away."""
        state = self.answers.state
        return np.where(
            drawn.is_repeat, state.given[drawn.rows], self.audit.issues.suggested_label[drawn.rows]
        )


def _review_metrics(answers: Answers, survey: Survey, first: LabelIssues, drawn: Round) -> dict[str, Any]:
    """`first` judges the labels as first given."""
    slips = answers.slips
    metrics: dict[str, Any] = {
        "reviewed": len(answers.reviewed),
        "disputed": int(np.sum(answers.true_label == DISPUTED)),
        "junk": int(np.sum(answers.true_label == JUNK)),
        "missing_classes": dict(collections.Counter(answers.new_classes.values()).most_common()),
        "unanswered_in_sample": int(np.sum(survey.sample.is_sampled & ~survey.is_known)),
        "unused_answers": answers.unused,
        "queued": len(drawn.rows),
        "queued_again": int(drawn.is_repeat.sum()),
        "reviewers": {
            "names": sorted({each.reviewer for each in answers} - {""}),
            "asked_twice": slips.repeated,
            "agreeing": slips.agreeing,
            "slip_rate": slips.mean if slips.repeated else None,
        },
        **wrong_labels(answers, survey),
    }
    if metrics["wrong_share_interval"] is None:
        return metrics
    finds = round(float(first.error_probability[drawn.rows[~drawn.is_repeat]].sum()))
    return metrics | {
        "next_round_finds": min(finds, metrics["wrong_left"]),
        **dict(answers.state.task.measured_by_class(survey, first)),
        **true_rates(answers, survey),
    }


def _opinion_metrics(answers: Answers) -> dict[str, Any]:
    """With each model's agreement with the answers, which are mostly on hard rows."""
    state = answers.state
    rows = np.flatnonzero(answers.true_label >= 0)
    found = {}
    for name, probs in answers.state.opinions.items():
        said = state.codebook.of_rows(state.task.decode(probs))
        is_heard = probs[state.task.starts[rows]].any(1)
        agrees = ~state.task.differ(said[rows], answers.true_label[rows])[is_heard]
        share = float(agrees.mean()) if len(agrees) else None
        found[name] = answers.state.metrics["opinions"][name] | {"agrees_with_reviews": share}
    return {"opinions": found} if found else {}


def round_for(answers: Answers, seed: int, worth: np.ndarray | None) -> tuple[Round, list[Order]]:
    orders, new = current_orders(answers, seed)
    return next_round(np.random.default_rng([seed, len(list(answers))]), orders, answers.status, worth), new


def _compared(answers: Answers, seed: int, folder: str) -> Conclusion:
    """No label is judged: a suggestion would show a reviewer what a model said."""
    state = answers.state
    drawn, new_orders = round_for(answers, seed, None)
    metrics = comparison_metrics(answers, len(drawn.rows))
    metrics["summary"] = list(comparison_findings(metrics, folder))
    metrics["findings"] = [*state.notes, *metrics["remarks"], *metrics["summary"]]
    issues = dataclasses.replace(
        state.task.judge(state.beliefs, state.given).issues, suggested_label=np.full(len(state.given), BLANK)
    )
    posterior = state.beliefs.posterior
    audit = Audit(state, posterior, issues, answers.is_reviewed, answers.survey(posterior), metrics)
    return Conclusion(answers, state.beliefs, audit, drawn, new_orders)


def _with_classless(issues: LabelIssues, has_no_class: np.ndarray) -> LabelIssues:
    """A reviewer has said that these labels are wrong, and the run has none to put in their place."""
    return dataclasses.replace(
        issues,
        suggested_label=np.where(has_no_class, BLANK, issues.suggested_label),
        error_probability=np.where(has_no_class, 1 - LEAST_DOUBT, issues.error_probability),
        has_rival=issues.has_rival | has_no_class,
    )


def conclude(answers: Answers, seed: int, folder: str) -> Conclusion:
    """`folder` is the run's, as a command should name it."""
    if answers.state.compared:
        return _compared(answers, seed, folder)
    state = answers.state
    beliefs, survey = engine_of(state.task).taught(answers)
    issues, posterior, entropy = state.task.judge(beliefs, state.given)
    is_unedited = (answers.first_given == state.given).all()
    first = issues if is_unedited else state.task.judge(beliefs, answers.first_given).issues
    suggested = np.where(state.readable, issues.suggested_label, state.given)
    issues = dataclasses.replace(issues, suggested_label=suggested, transition_matrix=first.transition_matrix)
    issues = _with_classless(issues, answers.has_no_class)
    # Rows are picked that are likeliest wrong, or least sure; unless the user's aim is a measure.
    is_for_measuring = state.by is not None or state.gold is not None
    drawn, new_orders = round_for(
        answers, seed, None if is_for_measuring else issues.error_probability + entropy / 2
    )
    alone = state.row_doubts[state.readable & (state.given != BLANK)]
    metrics = {
        "suspected_share": float(alone.mean()) if state.beliefs.has_signal else None,
        "noise_is_shown": beliefs.fused is not None
        or bool(max(beliefs.support.floor, beliefs.support.votes, beliefs.support.reviews) >= SHOWN),
        "flagged": int(issues.flagged.sum()),
        "flagged_unreviewed": int(np.sum(issues.flagged & ~answers.is_reviewed)),
        **_review_metrics(answers, survey, first, drawn),
        "picks_rows": not is_for_measuring,
        "task": state.task.name,
        "rows": len(state.given),
        "blank_labels": int(np.sum(state.given == BLANK)),
        **({} if state.truth is None else state.task.truth_scores(state.truth, issues)),
        **state.metrics,
        **_opinion_metrics(answers),
    }
    if state.metrics.get("rests_on_a_leak"):
        metrics["suspected_share"] = None
    metrics["summary"] = [
        *rate_findings(metrics, state.task.wording),
        *headline(metrics, folder, state.task.wording).sentences(),
    ]
    metrics["findings"] = [
        *state.notes,
        *opinion_findings(metrics.get("opinions", {})),
        *row_findings(metrics["blank_labels"], int(state.verified.sum())),
        *oddity_findings(state.oddities, state.task.merges_copies),
        *belief_findings(beliefs, state.class_names),
        *network_findings(metrics, folder, beliefs.has_signal),
        *answers.notes,
        *unsettled_findings(metrics, beliefs),
        *answer_findings(metrics),
        *metrics["summary"],
    ]
    audit = Audit(state, posterior, issues, answers.is_reviewed, survey, metrics)
    return Conclusion(answers, beliefs, audit, drawn, new_orders)


def corrected_rows(conclusion: Conclusion, changes: str = "evidence") -> Corrected:
    require_known("--changes", changes, CHANGES)
    answers = conclusion.answers
    return engine_of(answers.state.task).corrected(answers, conclusion.beliefs, conclusion.audit, changes)
