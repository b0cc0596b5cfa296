"""`auto`'s time beside that of cleanlab around a tuned logistic regression, taking turns in one process."""

import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from ifnoise_jax import NoiseRobustClassifier, add_noise
from ifnoise_jax.runtime.process import tune_process

from ..papers.tables import markdown_table
from ..store import add_figures, load_figures
from .tasks import TASKS
from .tuned_logistic import cleaned, tuned_on

_TURNS = 3


def _digits() -> tuple[np.ndarray, np.ndarray]:
    split = TASKS["digits, IDN 40%"](0, Path())[0]
    return split.features, split.labels


def _hundred_classes() -> tuple[np.ndarray, np.ndarray]:
    generator = np.random.default_rng(0)
    truth = np.arange(5000) % 100
    features = (0.6 * generator.normal(size=(100, 64))[truth] + generator.normal(size=(5000, 64))).astype(
        np.float32
    )
    return features, add_noise(0, features, truth, "symm:0.2").labels


PROBLEMS = {"digits, IDN 40%": _digits, "100 made classes, 20% flipped": _hundred_classes}


def _ours(features: np.ndarray, labels: np.ndarray) -> None:
    NoiseRobustClassifier().fit(features, labels)


def _cleanlab(features: np.ndarray, labels: np.ndarray) -> None:
    scale, strength, probs = tuned_on(features, labels, 0)
    cleaned(scale(features), labels.astype(int), probs, 0, strength)


def _seconds(fit: Callable[..., None], *data: np.ndarray) -> float:
    """On one thread: with two, scikit-learn's thread pools wait on each other, which would flatter us."""
    with threadpool_limits(1):
        began = time.perf_counter()
        fit(*data)
        return time.perf_counter() - began


def fit_speed_table() -> str:
    rows = [
        [name, f"{each['ours']:.2f}", f"{each['cleanlab']:.2f}", f"{each['ours'] / each['cleanlab']:.2f}"]
        for name, each in load_figures("fit_speed").items()
    ]
    return markdown_table(["Seconds", "`auto`", "cleanlab", "Ratio"], rows)


def main() -> None:
    tune_process()
    warnings.simplefilter("ignore")
    sides = {"ours": _ours, "cleanlab": _cleanlab}
    for name, make in PROBLEMS.items():
        data = make()
        turns = [[_seconds(fit, *data) for fit in sides.values()] for _ in range(1 + _TURNS)]
        medians = np.median(turns[1:], 0)  # the first turn imports and compiles
        add_figures("fit_speed", name, dict(zip(sides, medians.round(3).tolist(), strict=True)))


if __name__ == "__main__":
    main()
