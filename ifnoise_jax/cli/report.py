"""`ifnoise report`, and its gate for pipelines."""

from argparse import Namespace
from typing import Any

from ..audit.commands.review import remake_report
from ..audit.files.run_files import REPORT
from ..runtime.process import tune_process
from .summary import Summary

_STATUS = {"passed": 0, "failed": 3, "not measured": 4}


def _gate(interval: Any, limit: float) -> tuple[str, str]:
    if interval is None:
        return "not measured", "no reviews have measured the share of wrong labels yet."
    low, high = interval
    measured = f"{low:.1%} to {high:.1%} of the labels are wrong (90% interval)"
    if high <= limit:
        return "passed", f"{measured}, which is at most {100 * limit:g}%."
    if low > limit:
        return "failed", f"{measured}, which is above {100 * limit:g}%."
    return "not measured", f"{measured}, which may or may not be above {100 * limit:g}%. Review more rows."


def run(arguments: Namespace) -> Summary:
    tune_process()
    metrics = remake_report(arguments.run)
    path = arguments.run / REPORT
    text = f"Wrote {path}"
    figures = {**metrics, "report": str(path)}
    if arguments.fail_above is None:
        return Summary(text, figures)
    verdict, reason = _gate(metrics["wrong_share_interval"], arguments.fail_above)
    return Summary(f"{text}\n{verdict.capitalize()}: {reason}", figures | {"gate": verdict}, _STATUS[verdict])
