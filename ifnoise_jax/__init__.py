"""Learn from wrong labels in JAX. Each name is imported when first used, so importing this is quick."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import core
    from .api import Result, train
    from .audit.ranking import LabelIssues, find_label_issues
    from .classifier import NoiseRobustClassifier
    from .data import Dataset, load_dataset
    from .data.noise import NoisyLabels, add_noise
    from .errors import InputError, TrainingError
    from .model import Model, load_model
    from .pmap import PmapTrainer
    from .protocol import Labels, Method, MethodState, Outputs, Problem, Progress, Snapshot, Stage

__version__ = "0.1.0"

_MODULES = {
    "api": ("Result", "train"),
    "audit.ranking": ("LabelIssues", "find_label_issues"),
    "classifier": ("NoiseRobustClassifier",),
    "data": ("Dataset", "load_dataset"),
    "data.noise": ("NoisyLabels", "add_noise"),
    "errors": ("InputError", "TrainingError"),
    "model": ("Model", "load_model"),
    "pmap": ("PmapTrainer",),
    "protocol": ("Labels", "Method", "MethodState", "Outputs", "Problem", "Progress", "Snapshot", "Stage"),
}

__all__ = [
    "Dataset", "InputError", "LabelIssues", "Labels", "Method", "MethodState", "Model",
    "NoiseRobustClassifier", "NoisyLabels", "Outputs", "PmapTrainer", "Problem", "Progress", "Result",
    "Snapshot", "Stage", "TrainingError", "add_noise", "core", "find_label_issues", "load_dataset",
    "load_model", "train",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name == "core":
        return importlib.import_module(".core", __name__)
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f".{module}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
