"""Fine-tuning on real wrong labels, beside `auto` and beside plain fine-tuning with as many true labels."""

import argparse
import shutil
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ifnoise_jax import Run, audit_labels, load_run
from ifnoise_jax.audit.commands.predict import Predictor
from ifnoise_jax.audit.estimation.rounds import ROUND
from ifnoise_jax.audit.finetuning.budget import epochs_for, reading_for, review_epochs_for
from ifnoise_jax.audit.finetuning.catalogue import backbone_for
from ifnoise_jax.audit.finetuning.fitting import Lesson, fitted
from ifnoise_jax.audit.store.state import load_state
from ifnoise_jax.runtime.process import tune_process

from ..papers.tables import markdown_table
from ..store import RESULTS, WORK, add_figures, load_figures
from .cases import photo_case, score_of, scored_case

SETS = (
    "trec",
    "llm-semeval",
    "service",
    "star-classes",
    "crowd",
    "semeval",
    "youtube",
    "weather",
    "medical",
    "rte",
    "polarity",
    "news",
    "hausa",
    "yoruba",
    "llm-stance",
    "llm-politeness",
    "cifar10n",
)
REVIEWS = 200


def _trained(folder: Path, name: str, seed: int, out: Path, is_development: bool) -> tuple[Run, pd.Series]:
    """With each row's truth, by id."""
    if name == "cifar10n":
        rows, test, flags = photo_case(folder, out.parent, is_development)
    else:
        rows, test, flags = scored_case(folder, name, seed, is_development)
    run = audit_labels(rows, "label", id="id", truth="truth", test=test, seed=seed, out=out, **flags)
    return run, pd.Series(rows["truth"].to_numpy(), rows["id"].astype(str))


def _plain(run: Run, truth: pd.Series, seed: int) -> Iterator[float]:
    """The same network and schedule, on the majority's labels; and then on random true ones."""
    state = load_state(run.folder)
    task = state.task
    reading = reading_for(task, Predictor(run.folder).preprocessing, state.previews)
    assert reading and state.test and state.test_previews
    backbone = backbone_for(reading, task)
    sequences = backbone.read(task, state.previews)
    test = backbone.read(task.of_test(state.test), state.test_previews)
    generator = np.random.default_rng(seed)
    true = task.codebook.indices(truth.tolist())
    rows = np.flatnonzero(state.given >= 0)
    params = None
    checked = generator.choice(np.flatnonzero(true >= 0), REVIEWS, replace=False)
    for labels, taught, budget in ((state.given, rows, epochs_for), (true, checked, review_epochs_for)):
        epochs = budget(sequences.lengths[taught].sum())
        lesson = Lesson.of(
            generator, sequences, taught, epochs, task.targets_of(labels).reshape(-1, backbone.outputs)
        )
        params = params or backbone.first_params(lesson.class_counts)
        with tempfile.TemporaryDirectory() as scratch:
            params = fitted(backbone, params, sequences, lesson, Path(scratch), lambda steps: None)
        yield score_of(
            task.test_scores(backbone.logits(params, test, may_round=True), None, state.test.labels)
        )


def _fine_tuned(run: Run) -> dict[str, Any]:
    before = run.metrics
    copy = shutil.copytree(run.folder, run.folder.with_name(f"tuned {before['reviewed']}"))
    after = load_run(copy).fine_tune(anyway=True).metrics
    about = after.get("fine_tuned", {})
    return {
        "auto": score_of(before),
        "tuned": score_of(after),
        "alone": score_of(about["alone"]) if about else None,
        "ranking": [round(each["average_precision"], 4) for each in (before, after)],
        **{name: about.get(name, 0) for name in ("share", "review_share", "last_stage")},
        "seconds": after["seconds"],
    }


def measured(folder: Path, name: str, seed: int, is_development: bool) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        run, truth = _trained(folder, name, seed, Path(scratch, "run"), is_development)
        plain = list(_plain(run, truth, seed))
        figures = {"0": _fine_tuned(run) | {"plain": plain[0]}}
        for _ in range(REVIEWS // ROUND):
            run.review(run.queue.assign(true_label=truth[run.queue["id"]].to_numpy()))
        return figures | {str(REVIEWS): _fine_tuned(run) | {"plain": plain[1]}}


def fine_tuning_table() -> str:
    stored = load_figures("fine_tuning")
    rows = []
    for name in SETS:
        runs = [each for key, each in stored.items() if key.startswith(f"{name}/")]

        def cell(reviews: int, column: str, runs: list[Any] = runs) -> str:
            values = [each[str(reviews)][column] for each in runs]
            return f"{np.mean(values):.1f}" + (f" ± {np.std(values, ddof=1):.1f}" if len(values) > 1 else "")

        if runs:
            ranking = "{:.2f} → {:.2f}".format(*np.mean([each["0"]["ranking"] for each in runs], 0))
            scores = [
                cell(reviews, column) for reviews in (0, REVIEWS) for column in ("auto", "plain", "tuned")
            ]
            rows.append([f"`{name}`", str(len(runs)), *scores, ranking])
    sides = ("`auto`", "plain", "`fine-tune`")
    return markdown_table(
        ["Set", "Seeds", *sides, *(f"{side}, {REVIEWS}" for side in sides), "Ranking"], rows
    )


def main() -> None:
    parser = argparse.ArgumentParser("python -m experiments.field.fine_tuning", description=__doc__)
    parser.add_argument("--data-dir", type=Path, required=True, help="holds field/, tokens/ and CIFAR-10N")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(3))
    parser.add_argument("--development", action="store_true", help="score on training rows, with other seeds")
    arguments = parser.parse_args()
    tune_process()
    warnings.simplefilter("ignore")
    folder = WORK if arguments.development else RESULTS
    for seed in (seed + 100 * arguments.development for seed in arguments.seeds):
        for name in arguments.sets:
            if (key := f"{name}/{seed}") not in load_figures("fine_tuning", folder):
                add_figures(
                    "fine_tuning",
                    key,
                    measured(arguments.data_dir, name, seed, arguments.development),
                    folder,
                )


if __name__ == "__main__":
    main()
