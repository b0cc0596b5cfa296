"""report.html, for a run that compares models."""

from typing import Any

import numpy as np

from ..files.sheets import counted
from .audit import Audit
from .page import asset, rendered


def _plot(lines: list[tuple[str, float, Any]], must_show: list[float]) -> dict[str, Any]:
    """Each line has its name, its score by the given labels and its measured figure, placed in percent."""
    from matplotlib.ticker import MaxNLocator

    values = [*must_show, *(value for _, given, figure in lines for value in (given, *(figure or ())))]
    ends = min(values) - 0.002, max(values) + 0.002
    ticks = np.round(MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(*ends), 9)

    def place(value: Any) -> Any:
        return (100 * (np.asarray(value) - ticks[0]) / np.ptp(ticks)).round(2).tolist()

    return {
        "ticks": [(f"{round(100 * tick, 6) + 0:g}", place(tick)) for tick in ticks if tick <= 1],
        "zero": place(0) if must_show else None,
        "lines": [
            {
                "name": name,
                "given": given,
                "figure": figure,
                "given_at": place(given),
                "at": figure and place(figure),
            }
            for name, given, figure in lines
        ],
    }


def comparison_page(audit: Audit, command: str) -> str:
    metrics = audit.metrics
    given = metrics["scores_by_given_labels"]
    accuracy = metrics["scores"] or {}
    gaps = [
        (f"{first} minus {second}", given[first] - given[second], figure)
        for first, second, figure in metrics["leads"] or ()
    ]
    return rendered(
        "comparison.html",
        title=audit.state.title,
        metrics=metrics,
        counted=counted,
        notes=[
            *audit.state.notes,
            *metrics["remarks"],
            *(each for each in metrics["summary"] if each.startswith("Answers disagree")),
        ],
        command=command if metrics["queued"] and (metrics["more_answers"] or not gaps) else None,
        accuracy=_plot([(name, score, accuracy.get(name)) for name, score in given.items()], []),
        gaps=gaps and _plot(gaps, [0]),
        style=asset("report.css") + asset("comparison.css"),
    )
