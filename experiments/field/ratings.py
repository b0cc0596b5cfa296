"""Ratings and preferences: the export, the ranking beside cleanlab's, the intervals, and `head="numbers"`."""

import argparse
import re
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

from ifnoise_jax import Run, audit_labels
from ifnoise_jax.audit.estimation.rounds import ROUND
from ifnoise_jax.audit.review.engines import engine_of
from ifnoise_jax.audit.review.measures import true_rates
from ifnoise_jax.audit.store.state import State, load_state
from ifnoise_jax.runtime.process import tune_process

from ..methods.numbers import number_errors
from ..papers.tables import markdown_table
from ..store import RESULTS, WORK, add_figures, load_figures
from .simulated import Reviewer, unanswered

SAMPLES = 100  # for each seed


def _audited(
    folder: Path, seed: int, out: Path, is_development: bool, **flags: Any
) -> tuple[Run, pd.DataFrame]:
    """In development, half of the training rows stand in for the test set."""
    rows, votes, test = (pd.read_csv(folder / f"{part}.csv") for part in ("train", "votes", "test"))
    if is_development:
        rows, test = rows[: len(rows) // 2], rows[len(rows) // 2 :]
        votes = votes[votes["id"].isin(rows["id"])]
    flags |= {"id": "id", "truth": "truth", "votes": votes, "annotator": "annotator", "test": test}
    return audit_labels(rows, "label", seed=seed, out=out / "run", **flags), rows.set_index("id")


def _exported(run: Run) -> pd.Series:
    return run.export().astype({"id": int}).set_index("id")["corrected_label"]


def _review(run: Run, truth: pd.Series) -> None:
    queue = run.queue
    run.review(queue.assign(true_label=truth[queue["id"].astype(int)].astype(str).to_numpy()))


def _error(values: Any, truth: Any) -> float:
    return float(np.sqrt(np.mean((values - truth) ** 2)))


def _held(state: State, truth: np.ndarray, seed: int) -> dict[str, float]:
    """The share of the samples in which each interval holds. `truth` is in the codebook's numbers."""
    generator = np.random.default_rng(seed)
    task = state.task
    is_judged = (truth >= 0) & (state.given >= 0)
    wrong = np.mean(task.differ(truth, state.given)[is_judged])
    rate = task.rates_of(truth)[is_judged, 0].mean()
    held = []
    for _ in range(SAMPLES):
        answers = Reviewer(truth).review(unanswered(state), ROUND, generator)
        survey = engine_of(task).taught(answers)[1]
        figures: Any = (
            survey.wrong_share(),
            true_rates(answers, survey)[task.wording.rates][task.rate_names[0]],
        )
        held.append(
            [each.low <= value <= each.high for each, value in zip(figures, (wrong, rate), strict=True)]
        )
    return dict(zip(("wrong held", "rate held"), np.mean(held, 0), strict=True))


def _cleanlab(features: np.ndarray, labels: np.ndarray, is_wrong: np.ndarray, seed: int) -> float:
    """The best of its two scores, with ridge regression or trees, on the labels or their logarithms."""
    from cleanlab.regression.rank import get_label_quality_scores
    from sklearn.ensemble import HistGradientBoostingRegressor
    from sklearn.linear_model import RidgeCV
    from sklearn.model_selection import KFold, cross_val_predict

    rankings = []
    for model in (RidgeCV(np.logspace(-2, 4, 13)), HistGradientBoostingRegressor(random_state=seed)):
        for values in (labels, np.log(labels)):
            predicted = cross_val_predict(
                model, features, values, cv=KFold(5, shuffle=True, random_state=seed)
            )
            for method in ("outre", "residual"):
                quality = get_label_quality_scores(values, predicted, method=method)
                rankings.append(average_precision_score(is_wrong, -quality))
    return float(max(rankings))


def ratings(folder: Path, seed: int, out: Path, is_development: bool) -> dict[str, float]:
    run, rows = _audited(folder, seed, out, is_development, task="ratings")
    state = load_state(run.folder)
    truth = rows["truth"]
    given = state.codebook.values_of(state.given)  # type: ignore[attr-defined]
    true = state.codebook.indices(truth.astype(str).tolist())
    figures = {
        "given": _error(given, truth),
        "exported": _error(_exported(run), truth),
        "ranking": run.metrics["average_precision"],
        "cleanlab": _cleanlab(state.data.features.dense, given, state.task.differ(state.given, true), seed),
        "test": run.metrics["test_error"],
        **_held(state, true, seed),
    }
    _review(run, truth)
    return figures | {"reviewed": _error(_exported(run), truth), "test reviewed": run.metrics["test_error"]}


def made_prices(
    generator: np.random.Generator, count: int, gross_share: float
) -> tuple[pd.DataFrame, np.ndarray]:
    """Flats. A gross error is a slipped decimal point or, as often, another flat's price."""
    area = generator.lognormal(4.3, 0.4, count)
    age = generator.integers(0, 100, count)
    district = generator.integers(0, 8, count)
    level = (
        generator.normal(0, 0.35, 8)[district] + 0.3 * np.exp(-age / 15) + generator.normal(0, 0.15, count)
    )
    price = (3000 * area**0.95 * np.exp(level)).round(-2)
    is_gross = generator.random(count) < gross_share
    slipped = price * generator.choice([0.1, 10], count)
    wrong = np.where(generator.random(count) < 0.5, slipped, generator.permutation(price))
    columns = {"area": area.round(), "age": age, "district": [f"d{each}" for each in district]}
    return pd.DataFrame(columns | {"price": np.where(is_gross, wrong, price)}), is_gross


def prices(folder: Path, seed: int, out: Path, is_development: bool) -> dict[str, float]:
    figures = {}
    for share in (0.05, 0):
        table, is_gross = made_prices(np.random.default_rng(seed), 2000, share)
        run = audit_labels(table, "price", task="ratings", seed=seed, out=out / str(share))
        state = load_state(run.folder)
        if share:
            figures["ranking"] = average_precision_score(is_gross, state.row_doubts)
            figures["cleanlab"] = _cleanlab(
                state.data.features.dense, table["price"].to_numpy(), is_gross, seed
            )
        figures["flagged" if share else "flagged if clean"] = np.mean(state.row_doubts > 0.5)
    return figures


def pairs(folder: Path, seed: int, out: Path, is_development: bool) -> dict[str, float]:
    run, rows = _audited(folder, seed, out, is_development, task="pairs", pair=["a", "b"])
    state = load_state(run.folder)
    truth = rows["truth"]
    given = pd.Series(state.task.label_names(range(len(rows)), state.given.tolist()), rows.index)
    is_decided = given.isin(["a", "b"]) & truth.isin(["a", "b"])
    true = np.array(
        [state.codebook.number(state.task.parse_shown(each, row)) for row, each in enumerate(truth)]
    )
    figures = {
        "given": np.mean(given == truth),
        "exported": np.mean(_exported(run).reindex(rows.index).fillna(given) == truth),
        "ranking": average_precision_score((given != truth)[is_decided], state.row_doubts[is_decided]),
        "test": run.metrics["test_accuracy"],
        **_held(state, true, seed),
    }
    _review(run, truth)
    return figures | {"reviewed": np.mean(_exported(run).reindex(rows.index).fillna("tie") == truth)}


_PARTS: dict[str, Callable[..., dict[str, float]]] = {
    "ratings/stars": ratings,
    "ratings/llm-stars": ratings,
    "prices": prices,
    "pairs/arguments": pairs,
    "numbers": lambda folder, seed, *rest: number_errors(seed),
}


def rating_tables() -> dict[str, str]:
    stored = load_figures("ratings")

    def cell(part: str, name: str) -> str:
        values = [each[name] for key, each in stored.items() if key.startswith(f"{part}/") and name in each]
        return f"{np.mean(values):.3f} ± {np.std(values, ddof=1):.3f}" if values else ""

    lines = {
        "given": "Labels as given",
        "exported": "The export",
        "reviewed": "The export, after 100 reviews",
        "test": "The model on the test set",
        "ranking": "Ranking, average precision",
        "cleanlab": "cleanlab's best ranking",
        "flagged if clean": "Flagged, with no errors planted",
        "wrong held": "Interval held: share of wrong labels",
        "rate held": "Interval held: true mean, or share of `a`",
    }
    parts = [*_PARTS][:-1]
    losses = ("squared error", "tuned Huber", "numbers")
    return {
        "ratings": markdown_table(
            ["", *(f"`{part.split('/')[-1]}`" for part in parts)],
            ([title, *(cell(part, name) for part in parts)] for name, title in lines.items()),
        ),
        "numbers": markdown_table(
            ["Targets", "Squared error", "Huber, tuned", '`head="numbers"`'],
            (
                [kind, *(cell("numbers", f"{kind}/{loss}") for loss in losses)]
                for kind in ("clean", "clean, skewed", "20% wild", "20% shifted")
            ),
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser("python -m experiments.field.ratings", description=__doc__)
    parser.add_argument("--data-dir", type=Path, required=True, help="holds ratings/ and pairs/")
    parser.add_argument("--only", default="", help="a regular expression for the parts, such as stars/0")
    parser.add_argument("--development", action="store_true", help="half of the training rows, other seeds")
    arguments = parser.parse_args()
    tune_process()
    warnings.simplefilter("ignore")
    for seed in (seed + 100 * arguments.development for seed in range(3)):
        for part, measure in _PARTS.items():
            if re.search(arguments.only, key := f"{part}/{seed}"):
                with tempfile.TemporaryDirectory() as out:
                    figures = measure(arguments.data_dir / part, seed, Path(out), arguments.development)
                rounded = {name: round(float(value), 4) for name, value in figures.items()}
                add_figures("ratings", key, rounded, WORK if arguments.development else RESULTS)


if __name__ == "__main__":
    main()
