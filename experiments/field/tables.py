"""The figures on real wrong labels, in Markdown and as a plot."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..benchmark_tables import best_in_bold
from ..papers.tables import markdown_table
from ..store import load_figures
from .sets import SETS

_IN_THE_README = ("news", "labelme", "music", "trec", "yoruba", "llm-semeval")
_PEER_WAYS = ("random", "cleanlab", "taught")
_PLOTTED = ("news", "trec", "labelme", "hausa", "llm-semeval")


def _runs(name: str, side: str, case: str = "rounds") -> list[list[dict[str, Any]]]:
    stored = load_figures("field")
    return [each[case] for key, each in stored.items() if key.startswith(f"{name}/{side}/") and case in each]


def _ours(name: str, figure: str, number: int = 0) -> np.ndarray:
    return np.array([run[number][figure] for run in _runs(name, "ours")], float)


def _best_peer(name: str, figure: str) -> float:
    runs = [run[0] for run in _runs(name, "peers")]
    return max(float(np.mean([run[key] for run in runs])) for key in runs[0] if key.startswith(f"{figure}: "))


def _has_test(name: str) -> bool:
    return _runs(name, "ours")[0][0]["accuracy"] is not None


def _unreviewed_rows() -> Iterator[list[str]]:
    for name in SETS:
        accuracy, right, ranking = (_best_peer(name, figure) for figure in ("accuracy", "right", "precision"))
        ours = 100 * _ours(name, "accuracy")
        theirs, mean = best_in_bold([100 * accuracy, ours.mean()], 1)
        yield [
            f"`{name}`",
            *([theirs, f"{mean} ± {ours.std(ddof=1):.1f}"] if _has_test(name) else ["", ""]),
            f"{100 - 100 * _ours(name, 'wrong').mean():.1f}",
            *best_in_bold([100 * right, 100 * _ours(name, "right").mean()], 1),
            f"{100 * _ours(name, 'spoilt').mean():.1f}",
            *best_in_bold([ranking, _ours(name, "precision").mean()], 2),
        ]


def _readme_rows() -> Iterator[list[str]]:
    for name in _IN_THE_README:
        tested = best_in_bold([100 * _best_peer(name, "accuracy"), 100 * _ours(name, "accuracy").mean()], 1)
        peer = max(_reviewed(name, way, "accuracy")[:, 2].mean() for way in _PEER_WAYS)
        reviewed = best_in_bold([peer, 100 * _ours(name, "accuracy", 2).mean()], 1)
        yield [
            f"`{name}`: {SETS[name].labelled_by}",
            f"{_ours(name, 'wrong').mean():.0%}",
            *tested,
            *reviewed,
        ]


def _reviewed(name: str, way: str, figure: str) -> np.ndarray:
    """[seeds, rounds + 1]."""
    runs = (
        _runs(name, way)
        if way in ("ours", "taught")
        else [run[0]["reviews"][way] for run in _runs(name, "peers")]
    )
    return np.array([[each[figure] for each in run] for run in runs]) * (100 if figure == "accuracy" else 1)


def _review_rows() -> Iterator[list[str]]:
    for name in filter(_has_test, SETS):
        ways = [_reviewed(name, way, "accuracy")[:, 2] for way in (*_PEER_WAYS, "ours")]
        *theirs, ours = best_in_bold([each.mean() for each in ways], 1)
        slipping = [run[2]["accuracy"] for run in _runs(name, "ours", "slipping")]
        yield [
            f"`{name}`",
            *theirs,
            f"{ours} ± {ways[-1].std(ddof=1):.1f}",
            f"{100 * np.mean(slipping):.1f}" if slipping else "",
            f"{_ours(name, 'calibration', 2).mean():.3f}",
        ]


def field_tables() -> dict[str, str]:
    correlations = [
        _ours(name, "annotators").mean() for name in SETS if _runs(name, "ours")[0][0]["annotators"]
    ]
    unreviewed = [
        "test: peer",
        "`auto`",
        "labels right: as given",
        "peer",
        "`auto`",
        "spoilt",
        "ranking: peer",
        "`auto`",
    ]
    reviewed = [
        "random rows corrected",
        "cleanlab's worst corrected",
        "noisy, then the 200",
        "ours",
        "ours, with slips",
        "calibration error",
    ]
    return {
        "readme-field": markdown_table(
            ["Test accuracy (%)", "wrong", "best peer", "`auto`", "200 true labels: best peer", "`auto`"],
            _readme_rows(),
        ),
        "field": markdown_table(["", *unreviewed], _unreviewed_rows()),
        "field-annotators": f"It runs from {min(correlations):.2f} to {max(correlations):.2f}, with a "
        f"median of {np.median(correlations):.2f}.\n",
        "field-reviews": markdown_table(["", *reviewed], _review_rows()),
    }


def draw_reviews(path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(14, 5.6), layout="constrained")
    panels = figure.subplots(2, len(_PLOTTED), sharex=True)
    ways = {
        "ours": "ifnoise review",
        "cleanlab": "cleanlab's worst first, retrained",
        "taught": "the noisy labels, then random true ones",
    }
    for name, (top, bottom) in zip(_PLOTTED, panels.T, strict=True):
        for axes, shown in ((top, "accuracy"), (bottom, "left")):
            for way, label in ways.items():
                values = _reviewed(name, way, shown)
                axes.errorbar(
                    [0, 100, 200], values.mean(0), values.std(0, ddof=1), label=label, marker="o", capsize=3
                )
        top.set(title=name)
        bottom.set(xlabel="rows reviewed", xticks=[0, 100, 200])
    panels[0, 0].set(ylabel="test accuracy (%)")
    panels[1, 0].set(ylabel="wrong labels left unreviewed")
    figure.legend(
        *panels[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False
    )
    figure.savefig(path, dpi=100)
