"""What the command line prints: a run's summary, and the list of methods."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ..methods import METHODS
from ..models import MODELS
from ..runtime.settings import declared_settings
from ..training.options import Options

_LINES = {
    "choice": ("Chose", "{choice}"),
    "flipped_share": ("Wrong labels", "{flipped_share:.1%} of the training labels, by the truth"),
    "estimated_wrong_share": ("Estimated wrong", "{estimated_wrong_share:.1%}; {flagged} rows flagged"),
    "average_precision": ("Ranking", "{average_precision:.3f} average precision, by the truth"),
    "test_accuracy": ("Test accuracy", "{test_accuracy:.2%}"),
    "chosen_epoch": ("Chosen epoch", "{chosen_epoch} of {epochs}"),
    "test_accuracy_last": ("At the last epoch", "{test_accuracy_last:.2%}"),
    "transition_error": ("Matrix error", "{transition_error:.3f} average total variation"),
    "oracle_confidence": ("Oracle", "the confidences came from the true noise: for benchmarks only"),
    "resumed_from_step": ("Resumed", "from step {resumed_from_step}"),
    "seconds": ("Time", "{seconds:.0f} s"),
}


def summarize(metrics: Mapping[str, Any], folder: Path) -> str:
    lines = [
        (title, text.format(**metrics))
        for name, (title, text) in _LINES.items()
        if metrics.get(name) is not None
    ]
    report = folder / "report.html"
    lines += [("Run folder", str(folder)), *([("Report", str(report))] if report.exists() else [])]
    return "\n".join([*metrics.get("findings", ()), *(f"{title:<19}{text}" for title, text in lines)])


def _settings_lines(owner: Callable[..., Any]) -> Iterator[str]:
    for setting in declared_settings(owner).values():
        flag = (
            f"--{setting.name.replace('_', '-')} {'' if setting.default is None else setting.default}".lower()
        )
        choices = f" ({', '.join(setting.about.choices)})" if setting.about.choices else ""
        yield f"    {flag:<26}{setting.about.meaning}{choices}"


def describe_methods() -> str:
    lines = ["METHODS (--method), each with its settings and their defaults", ""]
    lines += [
        "auto  (this library)",
        "    Chooses the model and the correction by cross-validation; the default for own data.",
    ]
    for name, entry in METHODS.items():
        lines += [
            f"{name}  ({entry.paper})",
            f"    {inspect.getdoc(entry.build)}",
            *_settings_lines(entry.build),
        ]
    lines += ["", "MODELS (--model)", ""]
    for name, architecture in MODELS.items():
        lines += [name, f"    {inspect.getdoc(architecture.build)}", *_settings_lines(architecture.build)]
        if architecture.options:
            own = " ".join(
                f"--{option.replace('_', '-')} {value}" for option, value in architecture.options.items()
            )
            lines.append(f"    trains by default with {own}")
    return "\n".join([*lines, "", "TRAINING, for every method but auto", "", *_settings_lines(Options)])
