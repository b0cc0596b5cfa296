"""What the answers say in a run that compares models."""

from typing import Any

import numpy as np

from ...rows.labels import BLANK
from ..estimation.comparing import Comparison, Figure
from ..files.sheets import counted, listed
from .answers import DISPUTED, Answers

_LEAST_ANSWERS = 10


def _points(share: float) -> str:
    return f"{100 * share + 0:.1f}"


def _verdict(
    comparison: Comparison, accuracy: dict[str, Figure], gaps: dict[tuple[str, str], Figure]
) -> tuple[str | None, int | None, str]:
    """The better model, the answers that it would take to tell, and the sentence that says so."""
    if not gaps:
        ((name, (share, low, high)),) = accuracy.items()
        return None, None, f"{name!r} is right on about {share:.1%} of the rows ({low:.1%} to {high:.1%})."
    leads = gaps | {
        (second, first): Figure(-gap, -high, -low) for (first, second), (gap, low, high) in gaps.items()
    }
    closest = {
        name: min((pair for pair in leads if pair[0] == name), key=lambda pair: leads[pair].low)
        for name in accuracy
    }
    leader = max(
        accuracy, key=lambda name: min(gap.estimate for pair, gap in leads.items() if pair[0] == name)
    )
    rival = closest[leader][1]
    gap = leads[closest[leader]]
    ends = f"{_points(gap.low)} to {_points(gap.high)}"
    if gap.low > 0:
        rank = "better than" if len(accuracy) == 2 else "the best, ahead of"
        return (
            leader,
            None,
            f"{leader!r} is {rank} {rival!r} by about {_points(gap.estimate)} points ({ends}).",
        )
    if gap.low == gap.high:
        return (
            None,
            None,
            f"Neither of {leader!r} and {rival!r} is better: they predict the same on every row.",
        )
    lead = f"{leader!r} leads {rival!r} by {ends} points"
    if more := comparison.answers_to_tell(leader, rival, gap):
        return None, more, f"Too close to tell yet: {lead}, and about {more:,} more answers should tell."
    return (
        None,
        None,
        f"Too close to tell: {lead}, and at so small a gap these rows are unlikely to show more.",
    )


def comparison_metrics(answers: Answers, queued: int) -> dict[str, Any]:
    state = answers.state
    names = list(answers.state.compared)
    sampled = np.isin(np.arange(len(state.given)), answers.sample.asked)
    labelled = state.given != BLANK
    # A row that was picked after the sample was drawn is one that the sample already stands for.
    known: Any = next((each.known_before for each in answers.rounds if each.measures), [])
    said = np.where(sampled | np.isin(np.arange(len(sampled)), known), answers.first_said, -1)
    comparison = Comparison(state.compared, state.given, said, sampled)
    metrics: dict[str, Any] = {
        "accuracy_by_given_labels": {
            name: float(np.mean((labels == state.given)[labelled])) for name, labels in state.compared.items()
        },
        **dict.fromkeys(("accuracy", "gaps", "winner", "more_answers", "wrong_share_interval")),
        "reviewed": len(answers.reviewed),
        "sampled": comparison.answers,
        "disputed": int(np.sum(answers.true_label == DISPUTED)),
        "queued": queued,
        "rows": len(state.given),
    }
    if comparison.answers < min(_LEAST_ANSWERS, len(state.given)):
        question = (
            f"Which of {listed(names)} is better" if len(names) > 1 else f"How often {names[0]!r} is right"
        )
        return metrics | {
            "verdict": f"{question} is unknown, since wrong labels can mislead any score by them. Answer the "
            f"{counted(queued, 'row')} that wait, from the top."
        }
    accuracy = {name: comparison.accuracy(name) for name in names}
    gaps = comparison.gaps()
    return metrics | {
        "accuracy": {name: list(figure) for name, figure in accuracy.items()},
        "gaps": {f"{first} - {second}": list(figure) for (first, second), figure in gaps.items()},
        **dict(zip(("winner", "more_answers", "verdict"), _verdict(comparison, accuracy, gaps), strict=True)),
    }
