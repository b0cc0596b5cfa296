"""What each step of `auto` is worth, on the sets that were kept out of its development."""

import argparse
import tempfile
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd

from ifnoise_jax import audit_labels
from ifnoise_jax.audit.auto import recipe
from ifnoise_jax.audit.learners.catalogue import LEARNERS
from ifnoise_jax.audit.store.state import load_state
from ifnoise_jax.audit.tasks.classes.task import ClassTask
from ifnoise_jax.audit.tasks.records import Learning
from ifnoise_jax.audit.tasks.tokens.task import TokenTask
from ifnoise_jax.label_models import em, mixture, votes
from ifnoise_jax.label_models.confusion import ConfusionModel
from ifnoise_jax.runtime.process import tune_process

from ..papers.tables import markdown_table
from ..store import add_figures, load_figures
from .cases import Case, score_of, scored_case
from .changes import HELD_OUT, flipped_table, true_rows

_WHOLE = "nothing"
_CLASSES = tuple(name for name in HELD_OUT if name != "weak")
_TEXTS = tuple(name for name in _CLASSES if name != "adult")
_TABLE_ROWS = 3000
_COLUMNS = {"ranking": "Ranking", "skill": "Brier skill", "test": "Test score"}


class Step(NamedTuple):
    left_out: Callable[[], AbstractContextManager[Any]]
    sets: tuple[str, ...] = HELD_OUT  # those that it acts on


def _without_learners(*names: str) -> Callable[[], AbstractContextManager[Any]]:
    return lambda: patch.dict(LEARNERS, dict.fromkeys(names, lambda *_: ()))


STEPS = {
    _WHOLE: Step(nullcontext),
    "the Gaussian learner": Step(_without_learners("Gaussian"), _CLASSES),
    "the kernel learner": Step(_without_learners("kernel"), _CLASSES),
    "the trees": Step(_without_learners("trees"), _CLASSES),
    "the learners on counts": Step(_without_learners("words", "naive Bayes", "characters"), _TEXTS),
    "the corrected fits": Step(lambda: patch.object(recipe, "_forward_corrected", lambda plain, *_: plain)),
    "the prior for distinct classes": Step(lambda: patch.object(em, "_ENTROPY_PENALTY", 0.0)),
    "the belief in the highest rate": Step(lambda: patch.dict(mixture._NOISIEST_MASS, {1: 0.0}, clear=True)),
    "weights halfway to equal": Step(
        lambda: patch.object(ClassTask, "learning", Learning(shrinks_weights=False)), _CLASSES
    ),
    "a matrix for each annotator": Step(
        lambda: patch.object(votes, "label_model_for", ConfusionModel.of), ("polarity",)
    ),
    "pooling, for tokens": Step(lambda: patch.object(TokenTask, "pools_with_predictions", False), ("weak",)),
}


def _case(folder: Path, name: str, seed: int) -> Case:
    if name != "adult":
        return scored_case(folder, name, seed, False)
    rows, _ = flipped_table(name, 0.15, 2 * _TABLE_ROWS, folder, np.random.default_rng(seed))
    rows = rows.assign(id=range(len(rows)))
    return Case(rows[:_TABLE_ROWS], rows[_TABLE_ROWS:].drop(columns="label"), {})


def measured(case: Case, step: Step, seed: int) -> dict[str, float]:
    """In percent. `skill` is the Brier skill score of `error_probability`, against the true error rate."""
    with tempfile.TemporaryDirectory() as out, step.left_out():
        run = audit_labels(
            case.rows, "label", id="id", truth="truth", test=case.test, seed=seed, out=out, **case.flags
        )
        metrics = run.metrics
        state = load_state(run.folder)
    is_labelled = state.given >= 0
    wrong = (state.given != true_rows(state))[is_labelled]
    brier = np.mean((state.row_doubts[is_labelled] - wrong) ** 2)
    return {
        "ranking": round(100 * metrics["average_precision"], 2),
        "skill": round(100 * (1 - brier / wrong.var()), 2),
        "test": score_of(metrics),
    }


def steps_table() -> str:
    """The mean over the sets of what is lost without each step, and the least and the most."""
    stored = load_figures("steps")
    frame = pd.DataFrame(stored.values(), pd.MultiIndex.from_tuples(key.split("/") for key in stored))
    means = frame[list(_COLUMNS)].groupby(level=[0, 1]).mean()

    def cell(losses: pd.Series) -> str:
        spread = f" ({losses.min():+.1f} to {losses.max():+.1f})" if len(losses) > 1 else ""
        return f"{losses.mean():+.1f}{spread}"

    rows = []
    for name in [*STEPS][1:]:
        losses = (means.loc[_WHOLE] - means.loc[name]).dropna()
        rows.append([name, str(len(losses)), *(cell(losses[column]) for column in _COLUMNS)])
    return markdown_table(["Points gained by", "Sets", *_COLUMNS.values()], rows)


def main() -> None:
    parser = argparse.ArgumentParser("python -m experiments.field.ablation", description=__doc__)
    parser.add_argument("--data-dir", type=Path, default=Path(), help="holds field/, tables/ and tokens/")
    parser.add_argument("--seeds", nargs="+", type=int, default=range(3))
    arguments = parser.parse_args()
    tune_process()
    warnings.simplefilter("ignore")
    for seed in arguments.seeds:
        for name in HELD_OUT:
            case = _case(arguments.data_dir, name, seed)
            for title, step in STEPS.items():
                key = f"{title}/{name}/{seed}"
                if name in step.sets and key not in load_figures("steps"):
                    add_figures("steps", key, measured(case, step, seed))


if __name__ == "__main__":
    main()
