"""A run's one picture: its learning curves, and the estimated matrix beside the true one."""

import itertools
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...training.api import Result

_CLASSES_TO_NAME = 25
_CLASSES_TO_NUMBER = 12
_CURVES = {"test_accuracy": "test labels", "validation_accuracy": "held-out given labels"}


def _draw_curves(axes: Any, history: Sequence[Mapping[str, Any]], chosen_epoch: int) -> None:
    for name, label in _CURVES.items():
        if points := {entry["epoch"]: 100 * entry[name] for entry in history if name in entry}:
            axes.plot(list(points), list(points.values()), label=label, marker=".")
    axes.axvline(chosen_epoch, color="black", linestyle=":", label="chosen epoch")
    for index, (stage, entries) in enumerate(itertools.groupby(history, lambda entry: entry["stage"])):
        span = [entry["epoch"] for entry in entries]
        axes.axvspan(span[0] - 0.5, span[-1] + 0.5, color="grey", alpha=0.12 * (index % 2), linewidth=0)
        axes.text(np.mean(span), 1.02, stage, ha="center", transform=axes.get_xaxis_transform())
    axes.set(xlabel="epoch", ylabel="accuracy (%)", xlim=(0.5, len(history) + 0.5))
    axes.xaxis.get_major_locator().set_params(integer=True)
    axes.legend(loc="lower right")


def _draw_matrix(axes: Any, matrix: np.ndarray, class_names: Sequence[str], title: str) -> None:
    axes.imshow(matrix, vmin=0, vmax=1, cmap="Blues")
    axes.set(title=title, xlabel="given label", ylabel="true class")
    if len(matrix) <= _CLASSES_TO_NAME:
        names = [name[:16] for name in class_names]
        upright = max(map(len, names)) <= 2
        axes.set_xticks(range(len(names)), names, rotation=0 if upright else 90, parse_math=False)
        axes.set_yticks(range(len(names)), names, parse_math=False)
    if len(matrix) <= _CLASSES_TO_NUMBER:
        for row, column in np.argwhere(matrix >= 0.015):
            share = matrix[row, column]
            colour = "white" if share > 0.5 else "black"
            axes.text(column, row, f"{100 * share:.0f}", ha="center", va="center", color=colour, size=8)


def draw_run(
    path: Path, title: str, result: Result, class_names: Sequence[str], truth: np.ndarray | None
) -> None:
    from matplotlib.figure import Figure

    matrices = {
        "estimated T (%)": result.transition_matrix,
        **({} if truth is None else {"true T (%)": truth}),
    }
    figure = Figure(figsize=(4.8 * (1 + len(matrices)), 4.8), layout="constrained")
    figure.suptitle(title, parse_math=False)
    curves, *others = figure.subplots(1, 1 + len(matrices))
    _draw_curves(curves, result.history, result.chosen_epoch)
    for axes, (name, matrix) in zip(others, matrices.items(), strict=True):
        _draw_matrix(axes, matrix, class_names, name)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a class name in a script that the font lacks
        figure.savefig(path, dpi=110)
