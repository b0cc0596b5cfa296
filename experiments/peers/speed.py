"""`auto`'s time beside that of cleanlab around a tuned logistic regression, taking turns in one process."""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from ifnoise_jax import NoiseRobustClassifier, add_noise
from ifnoise_jax.runtime.process import tune_process

from ..papers.tables import markdown_table
from ..speed.steps import alternate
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


def fit_speed_table() -> str:
    rows = [
        [name, f"{each['ours']:.2f}", f"{each['cleanlab']:.2f}", f"{each['ours'] / each['cleanlab']:.2f}"]
        for name, each in load_figures("fit_speed").items()
    ]
    return markdown_table(["Seconds", "`auto`", "cleanlab", "Ratio"], rows)


def _repeated(fit: Callable[..., None], data: tuple[np.ndarray, np.ndarray], count: int) -> None:
    for _ in range(count):
        fit(*data)


def main() -> None:
    tune_process()
    warnings.simplefilter("ignore")
    for name, make in PROBLEMS.items():
        data = make()
        sides = {"ours": partial(_repeated, _ours, data), "cleanlab": partial(_repeated, _cleanlab, data)}
        # With two threads, scikit-learn's pools wait on each other, which would flatter us.
        with threadpool_limits(1):
            times = alternate(sides, 1, _TURNS)
        add_figures("fit_speed", name, {side: round(each["ms"] / 1000, 3) for side, each in times.items()})


if __name__ == "__main__":
    main()
