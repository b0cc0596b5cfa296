"""Every measured figure of a run, by a name such as `class_shares.spam`."""

from collections.abc import Iterator, Mapping
from typing import Any

from ..estimation.estimator import Figure, answers_for_width
from ..estimation.rounds import ROUND, SAMPLED_LATER

WRONG_SHARE = "wrong_share"
_HOLDERS = (
    "class_shares",
    "true_means",
    "class_wrong_shares",
    "batches",
    "by",
    "labellers",
    "scores",
    "gaps",
    "accuracy",
    "f1",
    "macro-f1",
    "precision",
    "recall",
)


def _within(name: str, value: Any) -> Iterator[tuple[str, Figure]]:
    if isinstance(value, Mapping):
        for key, each in value.items():
            yield from _within(f"{name}.{key}", each)
    elif isinstance(value, list | tuple):
        yield name, Figure(*value)


def measured_figures(metrics: Mapping[str, Any]) -> dict[str, Figure]:
    found = {name: figure for holder in _HOLDERS for name, figure in _within(holder, metrics.get(holder))}
    interval = metrics["wrong_share_interval"]
    return {WRONG_SHARE: Figure(metrics["estimated_wrong_share"], *interval), **found} if interval else found


def more_answers(metrics: Mapping[str, Any], figure: Figure, width: float) -> int:
    """That would narrow its interval to `width`. Unless a run is for measuring alone, half of them teach."""
    sampled = answers_for_width(figure, width, metrics["sampled"], metrics["rows"])
    share = SAMPLED_LATER / ROUND if metrics.get("picks_rows") else 1
    return min(round(sampled / share), metrics["rows"] - metrics["reviewed"])
