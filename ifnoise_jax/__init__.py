"""Learn from wrong labels in JAX. Each name is imported when first used, so importing this is quick."""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from .support import old_pickles

if TYPE_CHECKING:
    from . import core
    from .audit.classifier import NoiseRobustClassifier
    from .audit.commands.find_issues import find_label_issues
    from .audit.commands.finished_run import Run
    from .audit.commands.python_api import audit_labels, compare_models, load_run
    from .audit.commands.verdict_runs import write_verdicts
    from .audit.encoders.sentences import load_text_encoder
    from .audit.inference.label_issues import LabelIssues
    from .datasets import load_dataset
    from .datasets.dataset import Dataset
    from .datasets.planted import NoisyLabels, add_noise
    from .errors import InputError, TrainingError
    from .label_models.em import refit_transition
    from .methods.protocol import Method, MethodState, Passes, Problem, Progress, Snapshot, Stage, Views
    from .methods.shared.guard_state import NoiseReading
    from .models.outputs import Outputs
    from .models.stored import Model, load_model
    from .rows.labels import Labels
    from .training.api import Result, train
    from .training.own_loop.correction import Correction
    from .training.own_loop.making import make_correction
    from .training.own_loop.pmap import PmapTrainer
    from .training.own_loop.state import CorrectionState, Verdicts
    from .training.verdicts import rows_to_check

__version__ = "0.4.0"

_MODULES = {
    "training.api": ("Result", "train"),
    "training.verdicts": ("rows_to_check",),
    "audit.commands.find_issues": ("find_label_issues",),
    "audit.commands.verdict_runs": ("write_verdicts",),
    "methods.shared.guard_state": ("NoiseReading",),
    "audit.inference.label_issues": ("LabelIssues",),
    "audit.commands.finished_run": ("Run",),
    "audit.commands.python_api": ("audit_labels", "compare_models", "load_run"),
    "training.own_loop.correction": ("Correction",),
    "training.own_loop.making": ("make_correction",),
    "training.own_loop.state": ("CorrectionState", "Verdicts"),
    "label_models.em": ("refit_transition",),
    "audit.encoders.sentences": ("load_text_encoder",),
    "rows.labels": ("Labels",),
    "models.outputs": ("Outputs",),
    "audit.classifier": ("NoiseRobustClassifier",),
    "datasets": ("Dataset", "load_dataset"),
    "datasets.planted": ("NoisyLabels", "add_noise"),
    "errors": ("InputError", "TrainingError"),
    "models.stored": ("Model", "load_model"),
    "training.own_loop.pmap": ("PmapTrainer",),
    "methods.protocol": (
        "Method",
        "MethodState",
        "Passes",
        "Problem",
        "Progress",
        "Snapshot",
        "Stage",
        "Views",
    ),
}

__all__ = [
    "Correction", "CorrectionState", "Dataset", "InputError", "LabelIssues", "Labels", "Method",
    "MethodState", "Model", "NoiseReading", "NoiseRobustClassifier", "NoisyLabels", "Outputs", "Passes",
    "PmapTrainer", "Problem", "Progress", "Result", "Run", "Snapshot", "Stage", "TrainingError", "Verdicts",
    "Views", "add_noise", "audit_labels", "compare_models", "core", "find_label_issues", "load_dataset",
    "load_model", "load_run", "load_text_encoder", "make_correction", "refit_transition", "rows_to_check",
    "train", "write_verdicts",
]  # fmt: skip

sys.meta_path.append(old_pickles.FINDER)


def __getattr__(name: str) -> Any:
    if name in ("core", "testing"):
        return importlib.import_module(f".{name}", __name__)
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f".{module}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
