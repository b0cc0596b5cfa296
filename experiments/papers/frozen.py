"""`auto` on CIFAR-10N's worst labels, through a frozen encoder. Features are cached, so a run can be cut."""

import argparse
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from ifnoise_jax.audit.commands.named_data import load_requested, prepare_trial
from ifnoise_jax.audit.commands.named_images import as_tables
from ifnoise_jax.audit.commands.request import Request
from ifnoise_jax.audit.commands.train import Asked, start_own
from ifnoise_jax.audit.inputs.options import DataOptions
from ifnoise_jax.runtime.process import tune_process

from ..machine import hardware
from ..store import load_figures, save_figures
from .tables import markdown_table

_METRICS = ("test_accuracy", "average_precision")


class FrozenRun(NamedTuple):
    encoder: str
    pixels: int
    rows: int = 50_000
    test_rows: int = 10_000


RUNS = {
    "small": FrozenRun("facebook/dinov2-small", 224),
    "base": FrozenRun("facebook/dinov2-base", 224),
    "part-224": FrozenRun("facebook/dinov2-small", 224, 5000, 2000),
    "part-112": FrozenRun("facebook/dinov2-small", 112, 5000, 2000),
}


def _figures(run: FrozenRun, data_dir: Path | None) -> dict[str, Any]:
    request = Request("cifar10", "human:worst", "auto", data_dir=data_dir)
    whole = load_requested(request)
    scored = slice(run.test_rows)
    dataset = whole._replace(test_inputs=whole.test_inputs[scored], test_labels=whole.test_labels[scored])
    trial = prepare_trial(request, dataset)
    frame, reading = as_tables(trial, DataOptions(encoder=[run.encoder], image_size=run.pixels))
    asked: Asked = (request.method, None, request.seed, {})
    with tempfile.TemporaryDirectory() as folder:
        _, metrics = start_own(frame[: run.rows], reading, asked, (Path(folder), False, False), print)
    return {**{name: round(metrics[name], 4) for name in _METRICS}, "hardware": hardware()}


def frozen_table() -> str:
    def row(run: FrozenRun, figures: dict[str, Any] | None) -> list[str]:
        asked = [f"`{run.encoder}`", str(run.pixels), f"{run.rows:,} / {run.test_rows:,}"]
        if figures is None:
            return [*asked, "not run", ""]
        accuracy, precision = figures["test_accuracy"], figures["average_precision"]
        return [*asked, f"{100 * accuracy:.2f}{figures.get('remark', '')}", f"{precision:.3f}"]

    stored = load_figures("frozen")
    return markdown_table(
        ["Encoder", "pixels", "rows: training / test", "accuracy (%)", "ranking"],
        [row(run, stored.get(name)) for name, run in RUNS.items()],
    )


def main() -> None:
    parser = argparse.ArgumentParser("python -m experiments.papers.frozen", description=__doc__)
    parser.add_argument("runs", nargs="+", choices=RUNS)
    parser.add_argument("--data-dir", type=Path)
    arguments = parser.parse_args()
    tune_process()
    for name in arguments.runs:
        figures = _figures(RUNS[name], arguments.data_dir)
        save_figures("frozen", {**load_figures("frozen"), name: figures})
        print(name, figures, flush=True)


if __name__ == "__main__":
    main()
