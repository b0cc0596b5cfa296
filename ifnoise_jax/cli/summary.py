"""What a command prints."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ..support.paths import as_typed

_LINES = {
    "choice": ("Model", "{choice}"),
    "flipped_share": ("Wrong labels", "{flipped_share:.1%} of the training labels, by the truth"),
    "average_precision": ("Ranking", "{average_precision:.3f} average precision, by the truth"),
    "test_accuracy": ("Test accuracy", "{test_accuracy:.2%}"),
    "test_error": ("Test error", "{test_error:.4g} root mean squared"),
    "suggested_f1": (
        "F1 of the labels",
        "{given_f1:.1%} as given and {suggested_f1:.1%} as suggested, by the truth",
    ),
    "test_f1": (
        "Test F1",
        "{test_f1:.2%} over all types, and {test_macro_f1:.2%} as the mean of each type's",
    ),
    "test_recall": (
        "Lowest recall",
        "{lowest[1]:.1%}, of {lowest[0]!r}; wrong test labels bound both figures",
    ),
    "chosen_epoch": ("Chosen epoch", "{chosen_epoch} of {epochs}"),
    "test_accuracy_last": ("At the last epoch", "{test_accuracy_last:.2%}"),
    "transition_error": ("Matrix error", "{transition_error:.3f} average total variation"),
    "oracle_confidence": ("Oracle", "the confidences came from the true noise: for benchmarks only"),
    "resumed_from_step": ("Resumed", "from step {resumed_from_step}"),
    "seconds": ("Time", "{seconds:.0f} s"),
}


class Summary(NamedTuple):
    text: str  # for a person
    figures: Mapping[str, Any]  # for --json
    status: int = 0


def printable(text: str) -> str:
    """A terminal would obey the control characters in a user's names."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda found: f"\\x{ord(found[0]):02x}", text)


def tell(text: str) -> None:
    print(printable(text), flush=True)


def summarize(metrics: Mapping[str, Any], folder: Path) -> Summary:
    lowest = min(metrics.get("test_recall", {}).items(), key=lambda pair: pair[1], default=None)
    lines = [
        (title, text.format(**metrics, lowest=lowest))
        for name, (title, text) in _LINES.items()
        if metrics.get(name) is not None
    ]
    report = folder / "report.html"
    lines += [("Run folder", as_typed(folder)), *([("Report", as_typed(report))] if report.exists() else [])]
    text = "\n".join([*(f"{title:<19}{text}" for title, text in lines), "", *metrics.get("findings", ())])
    return Summary(text.rstrip(), {**metrics, "folder": as_typed(folder)})
