"""The names and plain formats of a run's files."""

import importlib.metadata
import json
import platform
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ... import __version__
from ...errors import InputError
from ...models.model_files import DESCRIPTION, WEIGHTS
from .formats.delimited import write_csv

FORMAT_VERSION = 4
CONFIG, METRICS, MATRIX = "config.json", "metrics.json", "transition_matrix.csv"
HISTORY, PICTURE, MARGINS = "history.csv", "training.png", "margins.csv"
PREPROCESSING, PREPROCESSING_ARRAYS = "preprocessing.json", "preprocessing.safetensors"
ISSUES, ANNOTATORS, REPORT, QUEUE = "label_issues.csv", "annotators.csv", "report.html", "review_queue.csv"
STATE, STATE_ARRAYS, EXAMPLES = "state.json", "state.safetensors", "examples.parquet"
CONFLICTS, POSTERIOR = "review_conflicts.csv", "posterior.safetensors"
NETWORK, NETWORK_WEIGHTS = "network.json", "network.safetensors"
TEST_EXAMPLES = "test_examples.parquet"
REVIEWS = "reviews.jsonl"  # the user's work: only ever added to

OF_EVERY_RUN = (CONFIG, METRICS, MATRIX, DESCRIPTION, WEIGHTS)
OF_A_NETWORK = (HISTORY, PICTURE)
OF_AN_AUDIT = (PREPROCESSING, PREPROCESSING_ARRAYS, ISSUES, REPORT)
OF_A_REVIEW = (QUEUE, CONFLICTS, STATE, STATE_ARRAYS, EXAMPLES, TEST_EXAMPLES, POSTERIOR)


def write_json(path: Path, content: Any) -> None:
    path.write_text(json.dumps(content, indent=2, ensure_ascii=False) + "\n", "utf-8", "backslashreplace")


def read_json(path: Path) -> dict[str, Any]:
    """One of a run's own files, if this release can read its format."""
    try:
        content = json.loads(path.read_text("utf-8"))
        newer = content["format_version"] > FORMAT_VERSION
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"{path.parent} holds no finished run: {path.name} is missing") from None
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged, or is not from ifnoise") from None
    if newer:
        raise InputError(f"{path} is from a newer ifnoise_jax; upgrade to open it")
    return content


def write_matrix(path: Path, matrix: np.ndarray, class_names: Sequence[str]) -> None:
    rows = matrix.astype(np.float64) / matrix.sum(1, keepdims=True, dtype=np.float64)
    lines = ([name, *(f"{value:.9g}" for value in row)] for name, row in zip(class_names, rows, strict=True))
    write_csv(path, ["true_class", *class_names], lines)


def write_history(path: Path, history: Sequence[Mapping[str, Any]]) -> None:
    names = list(dict.fromkeys(name for entry in history for name in entry))
    write_csv(path, names, ([entry.get(name, "") for name in names] for entry in history))


def write_margins(
    path: Path, margins: np.ndarray, ids: Sequence[str], given: np.ndarray, class_names: Sequence[str]
) -> None:
    """The labels that were trained on, the likeliest to be wrong first."""
    ranked = np.argsort(margins, kind="stable")[: np.isfinite(margins).sum()]
    lines = ([ids[row], class_names[given[row]], round(float(margins[row]), 4)] for row in ranked)
    write_csv(path, ["id", "given_label", "mean_margin"], lines)


def package_versions() -> dict[str, str]:
    found = {name: importlib.metadata.version(name) for name in ("jax", "jaxlib", "flax", "optax", "numpy")}
    return {"ifnoise_jax": __version__, "python": platform.python_version(), **found}
