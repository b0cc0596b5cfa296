"""Tags and tokens on real wrong labels, beside plain training and cleanlab. The truth plays the reviewer."""

import argparse
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ifnoise_jax import Run, audit_labels, find_label_issues
from ifnoise_jax.audit.auto.recipe import offers_for
from ifnoise_jax.audit.estimation.rounds import ROUND
from ifnoise_jax.audit.files.tag_cells import NO_TAGS
from ifnoise_jax.audit.inference.scores import average_precision
from ifnoise_jax.audit.learners.interface import Member, TrainingSet
from ifnoise_jax.audit.store.state import State, load_state
from ifnoise_jax.label_models.votes import NEVER
from ifnoise_jax.runtime.process import tune_process

from ..store import RESULTS, WORK, add_figures
from .cases import Case, case_of
from .part_tables import TAG_SETS, TOKEN_SETS
from .simulated import Reviewer, unanswered

_SAMPLES = 200


def plain_member(state: State, labels: np.ndarray, seed: int) -> tuple[Member, np.ndarray]:
    """The tuned linear learner on the labels as they are, and those as it takes them."""
    task, data = state.task, state.data
    likelihood = np.maximum(np.eye(task.num_classes, dtype=np.float32)[labels], NEVER)
    likelihood = likelihood.reshape(data.features.num_rows, *task.unit_shape, -1)
    weights = np.ones(len(likelihood), np.float32)
    training = TrainingSet(
        data.features,
        state.tuning.fold,
        weights,
        likelihood[0].size,
        seed,
        rows_to_tune=task.learning.rows_to_tune,
    )
    learners = offers_for(task)["linear"](training, {}, likelihood)
    members = (Member(each, each.fit(likelihood)) for each in learners)
    return min(members, key=lambda each: each.fit.loss), likelihood


def _test_scores(metrics: dict[str, Any]) -> dict[str, float]:
    return {name: metrics[f"test_{name}"] for name in ("f1", "macro_f1")}


def _plain(state: State, labels: np.ndarray, seed: int) -> tuple[dict[str, dict[str, float]], np.ndarray]:
    """Its scores, also with a tuned threshold for each tag, and its out-of-fold probabilities."""
    member, likelihood = plain_member(state, labels, seed)
    task, test = state.task, state.test
    assert test
    held_out = task.probabilities(member.fit.held_out_logits.reshape(len(likelihood), -1))
    logits = member.learner.term(member.fit).logits(test.features)
    tuned = task.thresholds(held_out, likelihood.reshape(held_out.shape))
    scores = {
        name: _test_scores(task.test_scores(logits, thresholds, test.labels))
        for name, thresholds in (("half", None), ("tuned", tuned))
    }
    return scores, held_out


def _rankings(state: State, probs: np.ndarray, wrong: np.ndarray) -> dict[str, float]:
    """From the same probabilities and the majority's labels. cleanlab gets the best of its scores."""
    from cleanlab.multilabel_classification import rank as tag_rank
    from cleanlab.token_classification import rank as token_rank

    task = state.task
    given, methods = task.split(state.given_units), ("self_confidence", "normalized_margin")
    inputs: Any
    if task.name == "tags":
        inputs, lists = (
            probs[:, 1].reshape(task.num_rows, -1),
            [np.flatnonzero(each).tolist() for each in given],
        )
        theirs = [tag_rank.get_label_quality_scores(lists, inputs, method=each) for each in methods]
    else:
        inputs, lists = task.split(probs), [each.tolist() for each in given]
        theirs = [
            token_rank.get_label_quality_scores(
                lists, inputs, sentence_score_method=way, token_score_method=each
            )[0]
            for each in methods
            for way in ("min", "softmin")
        ]
    ours = find_label_issues(inputs, lists, task=task.name, classes=task.class_names)
    return {
        "cleanlab": max(average_precision(wrong, -each) for each in theirs),
        "cleanlab's default": average_precision(wrong, -theirs[0]),
        "find_label_issues": average_precision(wrong, ours.error_probability),
    }


def _coverage(state: State, truth: np.ndarray, seed: int) -> dict[str, float]:
    """Of the interval after one round and after two."""
    generator = np.random.default_rng(seed)
    share = np.mean(truth != state.given)
    held = np.zeros(2)
    for _ in range(_SAMPLES):
        answers = unanswered(state)
        for number in range(len(held)):
            answers = Reviewer(truth).review(answers, ROUND, generator, state.row_doubts)
            figure = answers.survey(state.beliefs.posterior).wrong_share()
            held[number] += figure is not None and figure.low <= share <= figure.high
    return {"held after 100": held[0] / _SAMPLES, "held after 200": held[1] / _SAMPLES}


def _standing(run: Run, case: Case, wrong: np.ndarray) -> dict[str, Any]:
    """Reviewed rows are left out of the ranking, which they would flatter."""
    metrics, lines = run.metrics, run.issues.groupby("id")
    rows = (
        lines[["error_probability", "row_error_probability", "reviewed"]]
        .max()
        .loc[case.rows["id"].astype(str)]
    )
    is_open = ~rows["reviewed"].to_numpy()
    ranked = {
        name: average_precision(wrong[is_open], rows[column][is_open]) if wrong.any() else None
        for name, column in (("ranking", "row_error_probability"), ("ranking by lines", "error_probability"))
    }
    own = ("given_f1", "suggested_f1", "flipped_share", "suggested_accuracy", "reviewed", "flagged")
    return _test_scores(metrics) | ranked | {name: metrics[name] for name in own}


def _measured(case: Case, seed: int, out: Path) -> Iterator[tuple[str, Any]]:
    run = audit_labels(
        case.rows, "label", id="id", truth="truth", test=case.test, seed=seed, out=out, **case.flags
    )
    state, typed = load_state(out), case.rows["truth"].replace("", NO_TAGS)

    wrong, truth = (
        state.task.wrong_rows(state.given_units, state.truth),
        state.codebook.indices(typed.tolist()),
    )
    scores, probs = _plain(state, state.given_units, seed)
    yield from {"plain": scores, "no reviews": _standing(run, case, wrong)}.items()
    if not wrong.any():
        return
    yield from {"rankings": _rankings(state, probs, wrong), "coverage": _coverage(state, truth, seed)}.items()
    answers = dict(zip(case.rows["id"].astype(str), typed, strict=True))
    for _ in range(2):
        run.review(run.queue.assign(true_label=run.queue["id"].map(answers)))
    is_reviewed = np.isin(state.keys, run.issues.query("reviewed")["id"])
    yield "reviewed", _standing(run, case, wrong)
    yield (
        "corrected",
        _plain(state, state.codebook.of_units(np.where(is_reviewed, truth, state.given)), seed)[0],
    )


def main() -> None:
    parser = argparse.ArgumentParser("python -m experiments.field.parts", description=__doc__)
    parser.add_argument("--data-dir", type=Path, default=Path(), help="holds tokens/ and tags/")
    parser.add_argument(
        "--sets", nargs="+", choices=(*TOKEN_SETS, *TAG_SETS), default=[*TOKEN_SETS, *TAG_SETS]
    )
    parser.add_argument("--seeds", nargs="+", type=int, default=range(3))
    parser.add_argument("--development", action="store_true", help="with other seeds, and no test set")
    arguments = parser.parse_args()
    tune_process()
    warnings.simplefilter("ignore")
    for seed in (seed + 100 * arguments.development for seed in arguments.seeds):
        for name in arguments.sets:
            with tempfile.TemporaryDirectory() as out:
                figures = dict(
                    _measured(case_of(arguments.data_dir, name, arguments.development), seed, Path(out))
                )
            add_figures("parts", f"{name}/{seed}", figures, WORK if arguments.development else RESULTS)


if __name__ == "__main__":
    main()
