"""A team's own models: their predictions as opinions, a new batch, and a comparison."""

import argparse
import dataclasses
import itertools
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score

from ifnoise_jax import Run, audit_labels
from ifnoise_jax.audit.commands.python_api import compare_models
from ifnoise_jax.audit.estimation.rounds import ROUND
from ifnoise_jax.audit.review.comparisons import comparison_metrics
from ifnoise_jax.audit.store.state import State, load_state
from ifnoise_jax.runtime.process import tune_process

from ..papers.tables import markdown_table
from ..store import RESULTS, WORK, add_figures, load_figures
from .sets import load_set
from .simulated import Reviewer, unanswered

_SAMPLES = 200
_COMPARED_ROWS = {"news": 2500, "trec": 1500, "polarity": 1500}


def _table(folder: Path, name: str, seed: int) -> pd.DataFrame:
    """The labelled rows, shuffled, with one `label` each and the `truth`."""
    data = load_set(folder / name)
    given = data.votes.groupby("id")["label"].agg(lambda labels: labels.mode()[0])
    table = data.rows.join(given, on="id", how="inner").join(data.truth, on="id")
    return table.sample(frac=1, random_state=seed, ignore_index=True)


def _models(table: pd.DataFrame, count: int) -> dict[str, pd.DataFrame]:
    """For the first `count` rows. A learns the other rows' true labels, and B their given ones."""
    words = TfidfVectorizer(sublinear_tf=True).fit_transform(table["text"])

    def predicted(column: str) -> pd.DataFrame:
        model = LogisticRegression(C=10, max_iter=300).fit(words[count:], table[column][count:])
        return pd.DataFrame(model.predict_proba(words[:count]), columns=model.classes_)

    return {"a": predicted("truth"), "b": predicted("label")}


def _reviewed(run: Run, table: pd.DataFrame) -> Run:
    return run.review(run.queue.assign(true_label=table.set_index("id")["truth"][run.queue["id"]].to_numpy()))


def _scored(run: Run, table: pd.DataFrame) -> tuple[pd.DataFrame, pd.Series]:
    issues = run.issues.join(table.set_index("id")["truth"], on="id")
    return issues, issues["given_label"] != issues["truth"]


def _opinions(folder: Path, seed: int, out: Path) -> Iterator[tuple[str, Any]]:
    models, table = _models(whole := _table(folder, "news", seed), 2500), whole[:2500]
    noise = pd.DataFrame(np.random.default_rng(seed).dirichlet([1] * 4, 2500), columns=models["a"].columns)
    cases = {
        "the texts": (["text"], {}),
        "A": ([], {"a": models["a"]}),
        "A and random predictions": ([], {"a": models["a"], "random": noise}),
        "the texts, A and B": (["text"], models),
    }
    for name, (columns, predictions) in cases.items():
        run, found = (
            audit_labels(
                table[["id", "label", *columns]],
                "label",
                id="id",
                predictions=predictions,
                seed=seed,
                out=out / name,
            ),
            [],
        )
        for step in (lambda run: run, lambda run: _reviewed(run, table)):
            issues, wrong = _scored(step(run), table)
            found.append(float(average_precision_score(wrong, issues["error_probability"])))
        yield name, found


def _batch(folder: Path, seed: int, out: Path) -> Iterator[tuple[str, Any]]:
    table = _table(folder, "news", seed)
    run = audit_labels(table[:1500].drop(columns="truth"), "label", id="id", seed=seed, out=out / "run")
    _reviewed(_reviewed(run, table), table).predict(batch := table[1500:2100].drop(columns="truth"))
    began = time.perf_counter()
    issues, wrong = _scored(run.check(batch, out=out / "batch"), table)
    yield from {
        "precision": wrong[issues["flagged"]].mean(),
        "recall": issues["flagged"][wrong].mean(),
    }.items()
    yield "seconds", time.perf_counter() - began


def _rounds(state: State, truth: np.ndarray, generator: Any) -> Iterator[dict[str, Any]]:
    answers = unanswered(state)
    while True:
        answers = Reviewer(truth).review(answers, ROUND, generator)
        yield comparison_metrics(answers, 0)


def _finds_a_winner(rounds: Iterator[dict[str, Any]], most: int = 6) -> bool:
    """For someone who goes on reviewing, whatever the report advises."""
    return any(metrics["winner"] for metrics in itertools.islice(rounds, most))


def _comparisons(folder: Path, seed: int, out: Path) -> Iterator[tuple[str, Any]]:
    generator = np.random.default_rng(seed)
    for name, count in _COMPARED_ROWS.items():
        models = _models(table := _table(folder, name, seed), count)
        classes = np.unique(table["truth"])
        given, truth = (classes.searchsorted(table[column][:count]) for column in ("label", "truth"))
        predicted = {key: classes.searchsorted(each.idxmax(axis=1)) for key, each in models.items()}
        right = {key: np.mean(labels == truth) for key, labels in predicted.items()}
        state = load_state(
            compare_models(given, predictions=predicted, metric="accuracy", out=out / name).folder
        )
        found = []
        for _ in range(_SAMPLES):
            swapped = generator.random(count) < 0.5
            equals = {key: np.where(swapped, predicted[key], predicted[other]) for key, other in ("ab", "ba")}
            both, alone, of_equals = (
                _rounds(dataclasses.replace(state, compared=each), truth, generator)
                for each in (predicted, {"a": predicted["a"]}, equals)
            )
            first = next(both)
            gap = first["gaps"]["a - b"]
            each = first["scores"]
            only = next(alone)["scores"]["a"]
            found.append({
                "gap held": gap.low <= right["a"] - right["b"] <= gap.high,
                "accuracy held": np.mean([low <= right[key] <= high for key, (_, low, high) in each.items()]),
                "alone held": only.low <= right["a"] <= only.high,
                "width": gap.high - gap.low,
                "picks A": gap.low > 0,
                "false winner": _finds_a_winner(of_equals),
            })  # fmt: skip
        yield name, {"gap": right["a"] - right["b"], **pd.DataFrame(found).mean()}


PARTS = {"opinions": _opinions, "batch": _batch, "comparisons": _comparisons}


def own_model_tables() -> dict[str, str]:
    def runs(part: str) -> pd.DataFrame:
        found = [each for key, each in load_figures("own_models").items() if key.startswith(part)]
        return pd.DataFrame(found).drop(columns="hardware")

    ranked = [
        [name, *(f"{each:.2f}" for each in np.mean(values.tolist(), 0))]
        for name, values in runs("opinions").items()
    ]
    compared = {
        name: 100 * pd.DataFrame(values.tolist()).mean() for name, values in runs("comparisons").items()
    }
    batch = runs("batch").mean()
    return {
        "opinions": markdown_table(["Ranking, from the labels and", "no reviews", "100 reviews"], ranked),
        "batch": f"{batch['precision']:.0%} of its flags are right, and they find {batch['recall']:.0%} "
        "of the wrong labels.\n",
        "comparisons": markdown_table(
            ["", *next(iter(compared.values())).index],
            [[f"`{name}`", *(f"{value:.1f}" for value in each)] for name, each in compared.items()],
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser("python -m experiments.field.own_models", description=__doc__)
    parser.add_argument("--data-dir", type=Path, default=Path(), help="holds a folder for each set")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--seeds", nargs="+", type=int, default=range(3))
    parser.add_argument("--development", action="store_true", help="with other seeds")
    arguments = parser.parse_args()
    tune_process()
    warnings.simplefilter("ignore")
    for seed in (seed + 100 * arguments.development for seed in arguments.seeds):
        for part in arguments.parts:
            with tempfile.TemporaryDirectory() as out:
                figures = dict(PARTS[part](arguments.data_dir, seed, Path(out)))
            add_figures("own_models", f"{part}/{seed}", figures, WORK if arguments.development else RESULTS)


if __name__ == "__main__":
    main()
