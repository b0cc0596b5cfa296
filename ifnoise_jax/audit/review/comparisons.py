"""What the answers say in a run that compares models."""

import itertools
from typing import Any

import numpy as np

from ...rows.labels import BLANK
from ..estimation.comparing import Contest, Marks, Metric, answers_to_tell
from ..estimation.estimator import LEAST_ANSWERS, Figure
from ..files.sheets import counted, listed
from ..store.state import State
from .answers import DISPUTED, Answers

_UNEVEN = 2 / 3  # of the labels, in one class


def _marks(state: State, labels: np.ndarray) -> Marks:
    return Marks(*state.task.marks_of(labels))


def default_positive(counts: np.ndarray) -> int:
    """The rarest class; of two that are about even, the last in sorted order, such as 1, yes or true."""
    is_even = len(counts) == 2 and counts.max() < _UNEVEN * counts.sum()
    return 1 if is_even else int(counts.argmin())


def metric_of(state: State) -> tuple[Metric, str | None]:
    """The one that was asked for, or else the default; with a note where that is not accuracy."""
    task = state.task
    asked = state.metrics.get("metric") or {}
    name, positive = asked.get("name"), asked.get("positive")
    counts = np.bincount(_marks(state, state.given_units).type, minlength=len(task.types))
    note = None
    if name is None and (positive is not None or not task.has_one_mark):
        name = "f1"
    if name is None:
        constant = counts.max() / counts.sum()
        accuracies = [
            np.mean((labels == state.given)[state.given >= 0]) for labels in state.compared.values()
        ]
        is_misleading = constant >= _UNEVEN and constant >= min(accuracies) - 0.05
        name = "accuracy" if not is_misleading else "f1" if len(counts) == 2 else "macro-f1"
        if is_misleading:
            note = (
                f"Always answering {task.types[int(counts.argmax())]!r} would agree with {constant:.0%} of "
                "the labels, so the "
                f"models are compared by {name}. --metric accuracy compares them by accuracy."
            )
    if positive is None and task.has_one_mark and name in ("f1", "precision", "recall"):
        positive = default_positive(counts)
    return Metric(name, positive), note


def contest_of(state: State, metric: Metric) -> Contest:
    predicted = {name: _marks(state, labels) for name, labels in state.compared.items()}
    return Contest(
        predicted,
        _marks(state, state.given_units),
        metric,
        len(state.given),
        state.task.tags_words,
    )


def _in_points(gap: Figure) -> str:
    return "{:+.1f} points ({:+.1f} to {:+.1f})".format(*(100 * each + 0 for each in gap))


def _verdict(
    state: State, metric: str, scores: dict[str, Figure], leads: dict[tuple[str, str], Figure], answers: int
) -> tuple[str | None, int | None, str]:
    """The better model, the answers that it would take to tell, and the sentence that says so."""
    leader, *others = scores
    if not others:
        return (
            None,
            None,
            "The {} of {!r} is about {:.1%} ({:.1%} to {:.1%}).".format(metric, leader, *scores[leader]),
        )
    rival = min(others, key=lambda name: leads[leader, name].low)
    gap = leads[leader, rival]
    difference = f"in {metric}, {leader!r} minus {rival!r} is about {_in_points(gap)}"
    if gap.low > 0:
        return leader, None, f"{leader!r} is {'better' if len(others) == 1 else 'the best'}: {difference}."
    differing = int(state.task.any_by_row(state.compared[leader] != state.compared[rival]).sum())
    if not differing:
        return (
            None,
            None,
            f"Neither of {leader!r} and {rival!r} is better: they predict the same on every row.",
        )
    if more := answers_to_tell(gap, answers, differing, len(state.given)):
        return (
            None,
            more,
            f"Too close to tell yet: {difference}, and about {more:,} more answers should tell.",
        )
    return (
        None,
        None,
        f"Too close to tell: {difference}, and at so small a gap these rows are unlikely to show more.",
    )


def _measured(answers: Answers, contest: Contest, metric: str) -> dict[str, Any] | None:
    state = answers.state
    truth = _marks(state, state.codebook.of_units(answers.true_label))
    count = int(np.sum(answers.sample.is_sampled & answers.is_known))
    if count < min(LEAST_ANSWERS, len(state.given)) or 2 * count < answers.sample.is_sampled.sum():
        return None

    def figure(*names: str) -> Any:
        return contest.measured(names, answers.sample, truth, answers.is_known)

    scores = {name: figure(name) for name in state.compared}
    gaps = {pair: figure(*pair) for pair in itertools.combinations(scores, 2)}
    leads = gaps | {
        (second, first): Figure(-gap, -high, -low) for (first, second), (gap, low, high) in gaps.items()
    }
    total_lead = {
        name: sum(gap.estimate for pair, gap in leads.items() if pair[0] == name) for name in scores
    }
    ranking = sorted(scores, key=lambda name: -total_lead[name])
    # The gaps are measured far better than each score, so the scores are made to differ by just those.
    level = np.mean([score.estimate for score in scores.values()])
    for name, score in scores.items():
        estimate = float(np.clip(level + total_lead[name] / len(scores), 0, 1))
        scores[name] = Figure(estimate, min(score.low, estimate), max(score.high, estimate))
    verdict = _verdict(state, metric, {name: scores[name] for name in ranking}, leads, count)
    return {
        "scores": scores,
        "gaps": {f"{first} - {second}": gap for (first, second), gap in gaps.items()},
        "leads": [[*pair, leads[pair]] for pair in itertools.combinations(ranking, 2)],
        **dict(zip(("winner", "more_answers", "verdict"), verdict, strict=True)),
    }


def _by_given_labels(state: State, contest: Contest) -> dict[str, float]:
    return {name: contest.by_given_labels(name, state.given != BLANK) for name in state.compared}


def comparison_metrics(answers: Answers, queued: int) -> dict[str, Any]:
    state = answers.state
    names = list(state.compared)
    metric, note = metric_of(state)
    contest = contest_of(state, metric)
    name, positive = metric
    positive_name = None if positive is None else state.task.types[positive]
    in_words = name.replace("f1", "F1") + (f" on {positive_name!r}" if positive_name else "")
    question = f"Which of {listed(names)} is better" if len(names) > 1 else f"The {in_words} of {names[0]!r}"
    unknown = (
        f"{question} is unknown, since wrong labels can mislead any score by them. "
        f"Answer the {counted(queued, 'row')} that wait, from the top."
    )
    metrics: dict[str, Any] = {
        "metric": name,
        "positive": positive_name,
        "metric_in_words": in_words,
        "scores_by_given_labels": _by_given_labels(state, contest),
        **dict.fromkeys(("scores", "gaps", "leads", "winner", "more_answers", "wrong_share_interval")),
        "verdict": unknown,
        "reviewed": len(answers.reviewed),
        "sampled": int(np.sum(answers.sample.is_sampled & answers.is_known)),
        "disputed": int(np.sum(answers.true_label == DISPUTED)),
        "queued": queued,
        "rows": len(state.given),
        "remarks": [note, *answers.notes] if note else list(answers.notes),
        **(_measured(answers, contest, in_words) or {}),
    }
    metrics |= {name: metrics["scores"], f"{name}_by_given_labels": metrics["scores_by_given_labels"]}
    if name != "accuracy":
        by_accuracy = contest_of(state, Metric("accuracy"))
        metrics["accuracy"] = (_measured(answers, by_accuracy, "accuracy") or {}).get("scores")
        metrics["accuracy_by_given_labels"] = _by_given_labels(state, by_accuracy)
    return metrics
