"""Whether an export's labels are better than the given ones, with no reviews and after some.

The truth plays the reviewer. Nothing is tuned on the sets in `HELD_OUT`.
"""

import argparse
import functools
import tempfile
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

from ifnoise_jax import audit_labels
from ifnoise_jax.audit.inference.support import class_keys
from ifnoise_jax.audit.review.answers import Answers
from ifnoise_jax.audit.review.conclusions import Conclusion, conclude, corrected_rows
from ifnoise_jax.audit.store.state import State, load_state
from ifnoise_jax.runtime.process import tune_process

from ..papers.tables import markdown_table
from ..store import RESULTS, WORK, add_figures, load_figures
from .cases import case_of
from .sets import SETS, load_set
from .simulated import answered, unanswered

HELD_OUT = ("polarity", "hausa", "llm-stance", "service", "adult", "weak")
REVIEWS = (0, 16, 100, 200)
_FIELD = (*SETS, "llm-politeness", "service", "star-classes")
_MARKED = ("noisy", "votes", "truth", "crowd", "llm", "weak", "workers")
_TABLES = ("adult", "bank", "letter", "telco_churn")
_PART = 400
_TABLE_ROWS = 3000
_RARE_DRAWS = 7  # a seed
_LEAST_IN_A_CLASS = 10  # right labels, for its loss to be scored

Case = tuple[pd.DataFrame, dict[str, Any]]  # rows with their truth, and the flags that read them


def _real(name: str, folder: Path, generator: np.random.Generator, count: int | None = None) -> Case:
    if name in _MARKED:
        rows, _, flags = case_of(folder, name, False)
    else:
        data = load_set(folder / "field" / name)
        rows = data.rows.assign(truth=data.truth.to_numpy())
        flags = {"votes": data.votes, "annotator": "annotator"}
    return rows.sample(count, random_state=generator) if count else rows, flags | {"id": "id"}


def flipped_table(name: str, rate: float, count: int, folder: Path, generator: np.random.Generator) -> Case:
    rows = pd.read_csv(folder / "tables" / f"{name}.csv", dtype=str).sample(count, random_state=generator)
    names, truth = np.unique(rows["label"], return_inverse=True)
    shifts = generator.integers(1, len(names), count) * (generator.random(count) < rate)
    return rows.assign(truth=names[truth], label=names[(truth + shifts) % len(names)]), {}


def _rare(folder: Path, generator: np.random.Generator) -> Case:
    bank = pd.read_csv(folder / "tables/bank.csv")
    sizes = {"yes": 75, "no": 1425}
    rows = pd.concat(
        [bank[bank["label"] == name].sample(size, random_state=generator) for name, size in sizes.items()]
    )
    return rows.assign(truth=rows["label"]), {}


CASES: dict[str, dict[str, Callable[[Path, np.random.Generator], Case]]] = {
    "clean tables": {name: functools.partial(flipped_table, name, 0, _TABLE_ROWS) for name in _TABLES},
    "clean tables, 400 rows": {name: functools.partial(flipped_table, name, 0, _PART) for name in _TABLES},
    "tables, 15% flipped": {
        name: functools.partial(flipped_table, name, 0.15, _TABLE_ROWS) for name in _TABLES
    },
    "`bank`, 5% positive": {f"draw {draw}": _rare for draw in range(_RARE_DRAWS)},
    "real sets, 400 rows": {
        name: functools.partial(_real, name, count=_PART) for name in (*_FIELD, *_MARKED)
    },
    "real sets": {name: functools.partial(_real, name) for name in (*_FIELD, *_MARKED)},
}


def _answered(conclusion: Conclusion, truth: np.ndarray, count: int) -> Answers:
    """With the first `count` rows of the next round answered."""
    said = truth[conclusion.next_round.rows].clip(-1)
    said[count:] = -1
    return answered(conclusion.answers, conclusion.next_round, conclusion.new_orders, said)


def _label_figures(state: State, truth: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """The points gained in right rows, and the largest share of a class's right labels that is lost."""
    task, given = state.task, state.given_units
    is_labelled = state.given >= 0
    gain = np.mean((task.codebook.of_rows(labels) == truth)[is_labelled]) - np.mean(
        (state.given == truth)[is_labelled]
    )
    is_right = (given == task.codebook.of_units(truth)) & (given >= 0)
    keys = class_keys(task, given)[is_right]
    sizes, lost = np.bincount(keys), np.bincount(keys, (labels != given)[is_right])
    worst = (lost / np.maximum(sizes, 1))[sizes >= _LEAST_IN_A_CLASS].max(initial=0)
    return {"gain": round(100 * gain, 2), "class_loss": round(100 * worst, 1)}


def true_rows(state: State) -> np.ndarray:
    return state.task.codebook.of_rows(getattr(state.truth, "labels", state.truth))


def measure(state: State, seed: int, reviews: Sequence[int] = REVIEWS) -> dict[str, Any]:
    """ "Unchecked" takes every disagreement that the fit calls noise for noise."""
    task = state.task
    truth = true_rows(state)
    first = conclude(unanswered(state), seed, "")
    conclusions = {0: first}
    for count, before in ((16, 0), (100, 0), (200, 100)):
        if count in reviews:
            conclusions[count] = conclude(_answered(conclusions[before], truth, count - before), seed, "")
    figures: dict[str, Any] = {
        str(count): _label_figures(state, truth, corrected_rows(each).labels)
        for count, each in conclusions.items()
    }

    unchecked = task.judge(state.beliefs._replace(credence=1.0), state.given).issues
    figures["unchecked"] = _label_figures(state, truth, task.codebook.of_units(unchecked.suggested_label))
    is_labelled = state.given >= 0
    wrong = (state.given != truth)[is_labelled]
    doubt = first.audit.issues.error_probability[is_labelled]
    figures |= {"sure": int(np.sum(doubt > 0.9)), "sure_and_wrong": int(np.sum(wrong[doubt > 0.9]))}
    if wrong.any():
        figures["ranking"] = round(average_precision_score(wrong, doubt), 4)
        figures["unchecked_ranking"] = round(
            average_precision_score(wrong, unchecked.error_probability[is_labelled]), 4
        )
    return figures | {"votes": round(len(state.data.votes.row) / np.sum(state.given_units >= 0), 2)}


def means() -> pd.DataFrame:
    """A line for each kind and case, over the seeds."""
    stored = load_figures("changes")
    frame = pd.json_normalize(list(stored.values())).drop(columns="hardware")
    frame.index = pd.MultiIndex.from_tuples([tuple(key.split("/")[:2]) for key in stored])
    return frame.groupby(level=[0, 1], sort=False).mean()


def change_tables() -> dict[str, str]:
    frame = means()
    columns = ["unchecked", *map(str, REVIEWS)]

    def summary(kind: str) -> list[str]:
        own = frame.loc[kind]
        gains = [f"{own[f'{each}.gain'].mean():+.1f} ({own[f'{each}.gain'].min():+.1f})" for each in columns]
        return [kind, *gains, f"{own[[f'{each}.class_loss' for each in REVIEWS]].max(axis=None):.0f}"]

    def line(name: str, own: pd.Series) -> list[str]:
        sure = f"{own['sure_and_wrong'] / own['sure']:.0%} of {own['sure']:.0f}" if own["sure"] >= 20 else ""
        return [
            f"`{name}`",
            f"{own['votes']:.1f}",
            *(f"{own[f'{each}.gain']:+.1f}" for each in columns),
            sure,
        ]

    headings = ["unchecked", "no reviews", *map(str, REVIEWS[1:])]
    return {
        "changes": markdown_table(
            ["Gain: mean (worst)", *headings, "worst class loss (%)"], map(summary, CASES)
        ),
        "changes-by-set": markdown_table(
            ["Gain", "votes a row", *headings, "sure flags that are right"],
            [line(name, own) for name, own in frame.loc["real sets"].iterrows()],
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser("python -m experiments.field.changes", description=__doc__)
    parser.add_argument(
        "--data-dir", type=Path, default=Path(), help="holds field/, tables/, tags/ and tokens/"
    )
    parser.add_argument("--seeds", nargs="+", type=int, default=range(3))
    parser.add_argument("--development", action="store_true", help="other seeds, and no held-out set")
    arguments = parser.parse_args()
    tune_process()
    warnings.simplefilter("ignore")
    folder, skipped = (WORK, HELD_OUT) if arguments.development else (RESULTS, ())
    for seed in (seed + 100 * arguments.development for seed in arguments.seeds):
        for kind, cases in CASES.items():
            for number, (name, make) in enumerate(cases.items()):
                key = f"{kind}/{name}/{seed}"
                if name in skipped or key in load_figures("changes", folder):
                    continue
                rows, flags = make(arguments.data_dir, np.random.default_rng([seed, number]))
                with tempfile.TemporaryDirectory() as out:
                    run = audit_labels(rows, "label", truth="truth", seed=seed, out=out, **flags)
                    add_figures("changes", key, measure(load_state(run.folder), seed), folder)


if __name__ == "__main__":
    main()
