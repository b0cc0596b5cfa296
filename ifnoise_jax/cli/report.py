"""`ifnoise report`, and its gate for pipelines."""

from argparse import Namespace
from collections.abc import Mapping
from typing import Any

from ..audit.commands.review import remake_report
from ..audit.estimation.estimator import Figure
from ..audit.files.run_files import REPORT
from ..audit.files.sheets import folded
from ..audit.report.figures import WRONG_SHARE, measured_figures, more_answers
from ..errors import InputError, require_known
from ..runtime.process import tune_process
from .summary import Summary

_STATUS = {"passed": 0, "failed": 3, "not measured": 4}


def _figure(metrics: Mapping[str, Any], name: str) -> Figure | None:
    figures = {folded(each): figure for each, figure in measured_figures(metrics).items()}
    if figures and name != WRONG_SHARE:
        require_known("measured --figure", folded(name), figures)
    return figures.get(folded(name))


def _gate(name: str, figure: Figure | None, least: float | None, most: float | None) -> tuple[str, str]:
    if figure is None:
        return (
            "not measured",
            f"no reviews have measured {'the share of wrong labels' if name == WRONG_SHARE else name} yet.",
        )
    _, low, high = figure
    measured = (
        f"{low:.1%} to {high:.1%} of the labels are wrong"
        if name == WRONG_SHARE
        else f"{name} is {low:.4g} to {high:.4g}"
    )
    limits = " and ".join(
        f"at {word} {limit:g}" for word, limit in (("least", least), ("most", most)) if limit is not None
    )
    least = -float("inf") if least is None else least
    most = float("inf") if most is None else most
    if least <= low and high <= most:
        return "passed", f"{measured} (90% interval), and the limit is {limits}."
    if high < least or low > most:
        return "failed", f"{measured} (90% interval), and the limit is {limits}."
    return "not measured", f"{measured} (90% interval), which may or may not be {limits}. Review more rows."


def run(arguments: Namespace) -> Summary:
    name = arguments.figure or WRONG_SHARE
    limits = arguments.fail_below, arguments.fail_above
    if name == WRONG_SHARE and not all(0 <= limit <= 1 for limit in limits if limit is not None):
        raise InputError("a share of wrong labels is from 0 to 1, or a percentage such as 5%")
    tune_process()
    metrics = remake_report(arguments.run, arguments.by)
    path = arguments.run / REPORT
    lines = [f"Wrote {path}", *(metrics["summary"] if arguments.by else ())]
    figures = {**metrics, "report": str(path)}
    figure = _figure(metrics, name)
    if arguments.width is not None:
        more = figures["answers_for_width"] = figure and more_answers(metrics, figure, arguments.width)
        lines.append(
            f"A width of {arguments.width:g} for {name} takes about {more:,} more answers."
            if figure
            else f"Answer a round first: {name} is not measured yet."
        )
    if limits == (None, None):
        return Summary("\n".join(lines), figures)
    verdict, reason = _gate(name, figure, *limits)
    return Summary(
        "\n".join([*lines, f"{verdict.capitalize()}: {reason}"]),
        figures | {"gate": verdict},
        _STATUS[verdict],
    )
