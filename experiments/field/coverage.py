"""How often each kind of interval holds its truth, over many simulated reviews of one run."""

import argparse
import collections
import re
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ifnoise_jax import audit_labels, compare_models
from ifnoise_jax.audit.estimation.rounds import ROUND
from ifnoise_jax.audit.estimation.sampling import Frame
from ifnoise_jax.audit.estimation.survey import Survey
from ifnoise_jax.audit.review.answers import Answer, Answers
from ifnoise_jax.audit.review.comparisons import comparison_metrics
from ifnoise_jax.audit.review.measures import true_rates
from ifnoise_jax.audit.review.teaching import taught
from ifnoise_jax.audit.store.state import State, load_state
from ifnoise_jax.runtime.process import tune_process

from ..papers.tables import markdown_table
from ..store import RESULTS, WORK, add_figures, load_figures
from .sets import load_set
from .simulated import Reviewer, unanswered

SAMPLES = 300
_WITH_A_RARE_CLASS = "news-rare"
JUDGED = ("llm-stance", "llm-politeness", "llm-semeval", "news", _WITH_A_RARE_CLASS)
HABIT_SETS = ("labelme", "youtube", "hausa")
_HABITS: dict[str, dict[str, Any]] = {
    "Lots of 20": {"lot": 20},
    "Skips every wrong row": {"skips_wrong_rows": True},
    "The same, on five sheets": {"skips_wrong_rows": True, "sheets": 5},
    "One slip in ten": {"slip": 0.1},
    "Only 2% wrong": {},
}
_RARE = 0.02

Tally = dict[str, list[float]]


def _means(tally: Tally) -> dict[str, float]:
    return {kind: round(float(np.mean(values)), 4) for kind, values in tally.items() if values}


def _holds(figure: Any, value: float) -> list[float]:
    return [figure[1] - 1e-9 <= value <= figure[2] + 1e-9] if figure else []


def _audited(folder: Path, name: str, seed: int) -> tuple[State, np.ndarray]:
    data = load_set(folder / "field" / name)
    with tempfile.TemporaryDirectory() as out:
        state = load_state(data.audit(Path(out), seed).folder)
    return state, state.codebook.indices(data.truth.tolist())


def habits(folder: Path, name: str, seed: int, samples: int) -> dict[str, Any]:
    """The share of wrong labels, as the page shows it. `passed` is by a limit that the truth just exceeds."""
    state, truth = _audited(folder, name, seed)
    generator = np.random.default_rng(seed)
    few = generator.permutation(np.flatnonzero(truth != state.given))[: round(_RARE * len(truth))]
    nearly_clean = np.where(np.isin(np.arange(len(truth)), few), truth, state.given)
    found = {}
    for habit, options in _HABITS.items():
        reviewer = Reviewer(truth if options else nearly_clean, **options)
        share = np.mean((reviewer.truth != state.given)[state.given >= 0])
        tally: Tally = collections.defaultdict(list)
        for _ in range(samples):
            answers = unanswered(state)
            for count in (ROUND, 2 * ROUND):
                answers = reviewer.review(answers, ROUND, generator, state.row_doubts)
                figure = answers.survey(state.beliefs.posterior).wrong_share()
                tally[f"held {count}"] += _holds(figure, share)
                tally[f"passed {count}"] += [figure is not None and figure[2] < share]
        found[habit] = _means(tally)
    return found


def _gold(state: State, truth: np.ndarray, rows: np.ndarray) -> Answers:
    covers = state.given >= 0
    frame = Frame(np.isin(np.arange(len(truth)), rows), covers * covers.sum() / len(rows), len(rows))
    by_row = {row: [Answer(str(row), row, truth[row], "")] for row in rows.tolist()}
    return Answers(state, by_row, state.given, other_frames=[frame])


def _ppi(truth: np.ndarray, given: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Its tuned interval, for an indicator and the labels' guess at it."""
    from ppi_py import ppi_mean_ci

    rest = np.setdiff1d(np.arange(len(truth)), rows)
    return np.nan_to_num(
        np.ravel(ppi_mean_ci(1.0 * truth[rows], 1.0 * given[rows], 1.0 * given[rest], alpha=0.1))
    )


def _tally_rates(tally: Tally, side: str, answers: Answers, survey: Survey, truth: np.ndarray) -> None:
    state = answers.state
    given = state.given[state.given >= 0]
    truth = truth[state.given >= 0]
    rates = true_rates(answers, survey)
    wrong = survey.wrong_share()
    tally[f"{side}/wrong held"] += _holds(wrong, np.mean(truth != given))
    tally[f"{side}/wrong width"] += [wrong.high - wrong.low] if wrong else []
    for label, name in enumerate(state.class_names):
        share = rates["class_shares"][name]
        tally[f"{side}/share held/{name}"] += _holds(share, np.mean(truth == label))
        tally[f"{side}/share width/{name}"] += [share.high - share.low]
        skill = next(iter(rates["labellers"].values()))[name]
        for kind, among in (("precision", given == label), ("recall", truth == label)):
            tally[f"{side}/{kind} held/{name}"] += _holds(skill[kind], np.mean((truth == given)[among]))


def rates(folder: Path, name: str, seed: int, samples: int) -> dict[str, Any]:
    """With the rows that a run asks about, and with random gold rows, beside ppi_py on those."""
    state, truth = _audited(folder, name.removesuffix("-rare"), seed)
    if name == _WITH_A_RARE_CLASS:  # the last class is made rare: most of its rows join the first
        is_moved = (truth == truth.max()) & (np.arange(len(truth)) % 12 > 0)
        truth = np.where(is_moved, 0, truth)
    generator = np.random.default_rng(seed)
    labelled = np.flatnonzero(state.given >= 0)
    tally: Tally = collections.defaultdict(list)
    for _ in range(samples):
        answers = unanswered(state)
        worth = None
        for count in (ROUND, 2 * ROUND):
            answers = Reviewer(truth).review(answers, ROUND, generator, worth)
            beliefs, survey = taught(answers)
            judgement = state.task.judge(beliefs, state.given)
            worth = judgement.issues.error_probability + judgement.entropy / 2
            _tally_rates(tally, f"ours {count}", answers, survey, truth)
            places = generator.choice(len(labelled), count, replace=False)
            gold = _gold(state, truth, labelled[places])
            _tally_rates(tally, f"gold {count}", gold, taught(gold)[1], truth)
            for label, class_name in enumerate(state.class_names):
                low, high = _ppi(truth[labelled] == label, state.given[labelled] == label, places)
                tally[f"ppi {count}/share held/{class_name}"] += [
                    low <= np.mean(truth[labelled] == label) <= high
                ]
                tally[f"ppi {count}/share width/{class_name}"] += [high - low]
    return _means(tally)


def _detectors(
    folder: Path, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
    """`bank` with 5% positives, a fifth of them labelled negative; two detectors 10 F1 points apart."""
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.metrics import f1_score
    from sklearn.model_selection import cross_val_predict

    table = pd.read_csv(folder / "tables/bank.csv")
    is_positive = (table["label"] == table["label"].value_counts().idxmin()).to_numpy()
    inputs = pd.get_dummies(table.drop(columns="label")).to_numpy(float)
    scores = cross_val_predict(
        HistGradientBoostingClassifier(random_state=0), inputs, is_positive, cv=3, method="decision_function"
    )
    rows = np.r_[
        np.flatnonzero(~is_positive),
        generator.permutation(np.flatnonzero(is_positive))[: (~is_positive).sum() // 19],
    ]
    truth = is_positive[rows].astype(int)
    noise = generator.standard_normal(len(rows))
    blurred = (scores[rows] + spread * noise for spread in np.arange(0, 6, 0.05))
    better, *others = ((each > np.quantile(each, 0.92)).astype(int) for each in blurred)
    worse = min(others, key=lambda each: abs(f1_score(truth, better) - f1_score(truth, each) - 0.1))
    return truth, truth * (generator.random(len(rows)) > 0.2), {"better": better, "worse": worse}


def _compared(given: np.ndarray, models: dict[str, np.ndarray], **flags: Any) -> State:
    with tempfile.TemporaryDirectory() as out:
        return load_state(compare_models(given, predictions=models, out=out, **flags).folder)


def detectors(folder: Path, name: str, seed: int, samples: int) -> dict[str, Any]:
    from sklearn.metrics import f1_score

    generator = np.random.default_rng(seed)
    truth, given, models = _detectors(folder, generator)
    scores = [f1_score(truth, each) for each in models.values()]
    by_f1 = _compared(given, models, metric="f1")
    by_default = _compared(given, {"detector": models["better"], "constant": 0 * truth})
    tally: Tally = collections.defaultdict(list)
    for _ in range(samples):
        found = comparison_metrics(Reviewer(truth).review(unanswered(by_f1), 2 * ROUND, generator), 0)
        tally["finds the better"] += [found["winner"] == "better"]
        tally["gap held"] += _holds(found["gaps"]["better - worse"], scores[0] - scores[1])
        tally["F1 held"] += _holds(found["scores"]["better"], scores[0])
        found = comparison_metrics(Reviewer(truth).review(unanswered(by_default), ROUND, generator), 0)
        tally["prefers the constant"] += [found["winner"] == "constant"]
    return _means(tally)


def equal_systems(folder: Path, name: str, seed: int, samples: int) -> dict[str, Any]:
    """Two systems pass 60% of 500 prompts. The judge passes a third of the second's failures too."""
    generator = np.random.default_rng(seed)
    ease = np.tile(generator.random(500), 2)
    is_second = np.arange(1000) >= 500
    truth = np.r_[
        (first := generator.random(500) < 0.2 + 0.8 * ease[:500]), generator.permutation(first)
    ].astype(int)
    given = np.where(generator.random(1000) < 0.05, 1 - truth, truth) | (
        is_second & (generator.random(1000) < 1 / 3)
    )
    table = pd.DataFrame(
        {
            "prompt": np.tile(np.arange(500), 2),
            "system": np.where(is_second, "b", "a"),
            "ease": ease,
            "judge": given,
        }
    )
    with tempfile.TemporaryDirectory() as out:
        state = load_state(audit_labels(table, "judge", by="system", seed=seed, out=out).folder)
    tally: Tally = collections.defaultdict(list)
    for _ in range(samples):
        answers = Reviewer(truth).review(unanswered(state), ROUND, generator)
        tally["names a winner"] += [true_rates(answers, taught(answers)[1])["by"]["highest"]["1"] is not None]
    return _means(tally)


_PARTS: dict[str, tuple[Callable[..., dict[str, Any]], tuple[str, ...]]] = {
    "habits": (habits, HABIT_SETS),
    "detectors": (detectors, ("bank",)),
    "systems": (equal_systems, ("made",)),
    "rates": (rates, JUDGED),
}


def _rate_rows(stored: dict[str, Any]) -> Iterator[list[str]]:
    for name, count in ((name, count) for name in JUDGED for count in (ROUND, 2 * ROUND)):
        figures = pd.Series(stored.get(f"rates/{name}", {})).drop("hardware", errors="ignore").astype(float)
        if figures.empty:
            continue

        def of(prefix: str, figures: pd.Series = figures) -> np.ndarray:
            return figures[figures.index.str.startswith(prefix)].to_numpy()

        held = [
            min(of(f"{side} {count}/{kind} held").min() for side in ("ours", "gold"))
            for kind in ("wrong", "share", "precision", "recall")
        ]
        widths = [
            np.mean(of(f"{side} {count}/share width") / of(f"ppi {count}/share width"))
            for side in ("gold", "ours")
        ]
        yield [
            f"`{name}`, {count}",
            *(f"{100 * each:.0f}" for each in (*held, of(f"ppi {count}/share held").min())),
            *(f"{each:.2f}" for each in widths),
        ]


def coverage_tables() -> dict[str, str]:
    stored = load_figures("coverage")

    def worst(habit: str, kind: str, pick: Any) -> str:
        values = (
            [stored[f"habits/{name}"][habit].get(f"{kind} {count}", np.nan) for name in HABIT_SETS]
            for count in (ROUND, 2 * ROUND)
        )
        return " / ".join(f"{100 * pick(each):.0f}" for each in values)

    rows = [[habit, worst(habit, "held", np.nanmin), worst(habit, "passed", np.nanmax)] for habit in _HABITS]
    bank = stored["detectors/bank"]
    return {
        "coverage-habits": markdown_table(["After 100 / 200 answers (%)", "Held", "Passed wrongly"], rows),
        "coverage-rates": markdown_table(
            [
                "Set, answers",
                "Wrong labels",
                "Class share",
                "Precision",
                "Recall",
                "ppi_py's share",
                "Width, gold rows",
                "Width, our rows",
            ],
            _rate_rows(stored),
        ),
        "coverage-verdicts": (
            f"`--metric f1` finds the better detector in {bank['finds the better']:.0%} of the samples, "
            f"and the gap's interval holds in {bank['gap held']:.0%}. "
            f"By default, a constant answer is preferred in {bank['prefers the constant']:.0%}. "
            "`--by` names a winner between equal systems in "
            f"{stored['systems/made']['names a winner']:.0%}.\n"
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser("python -m experiments.field.coverage", description=__doc__)
    parser.add_argument("--data-dir", type=Path, required=True, help="holds field/ and tables/")
    parser.add_argument("--only", default="", help="a regular expression for the parts, such as rates/news")
    parser.add_argument(
        "--development", type=int, default=0, metavar="SAMPLES", help="so many, with another seed"
    )
    arguments = parser.parse_args()
    tune_process()
    warnings.simplefilter("ignore")
    for part, (measure, names) in _PARTS.items():
        for name in (name for name in names if re.search(arguments.only, f"{part}/{name}")):
            figures = measure(
                arguments.data_dir, name, 100 * bool(arguments.development), arguments.development or SAMPLES
            )
            add_figures("coverage", f"{part}/{name}", figures, WORK if arguments.development else RESULTS)


if __name__ == "__main__":
    main()
