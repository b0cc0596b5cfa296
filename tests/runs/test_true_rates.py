"""What people report: true shares, a judge's skill, and comparisons by other metrics than accuracy."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

from ifnoise_jax import InputError, audit_labels, compare_models
from ifnoise_jax.cli import main
from tests.tasks.made import tagged_rows

pytestmark = pytest.mark.usefixtures("no_fitting")


@pytest.fixture
def judged():
    """Two systems answer 500 prompts. The judge passes most of the second's failures."""
    generator = np.random.default_rng(0)
    system = np.repeat(["a", "b"], 500)
    passes = generator.random(1000) < np.where(system == "a", 0.7, 0.35)
    says = passes | ((system == "b") & (generator.random(1000) < 0.7))
    columns = {"prompt": np.tile(np.arange(500), 2), "system": system, "length": generator.normal(passes, 1)}
    names = np.array(["fail", "pass"])
    return pd.DataFrame(columns | {"judge": names[1 * says]}), pd.Series(names[1 * passes])


def reviewed(run, truth, rounds=1):
    for _ in range(rounds):
        queue = run.queue
        run.review(queue.assign(true_label=np.asarray(truth)[queue["id"].astype(int) - 1]))
    return run.metrics


def holds(figure, value):
    return figure[1] <= value <= figure[2] and figure[1] <= figure[0] <= figure[2]


def test_reviews_overturn_a_judge_who_favours_one_system(judged, tmp_path, capsys):
    table, truth = judged
    run = audit_labels(table, "judge", by="system", out=tmp_path)
    assert not run.metrics.get("class_shares")
    metrics = reviewed(run, truth, 2)
    passes, said, by = truth == "pass", table["judge"] == "pass", metrics["by"]
    assert holds(metrics["class_shares"]["pass"], passes.mean())
    assert sum(share[0] for share in metrics["class_shares"].values()) == pytest.approx(1)
    assert holds(metrics["labellers"]["judge"]["pass"]["precision"], passes[said].mean())
    assert holds(metrics["labellers"]["judge"]["fail"]["recall"], 1 - said[~passes].mean())
    assert by["by_given_labels"]["b"]["pass"] > by["by_given_labels"]["a"]["pass"]
    assert (by["paired_by"], by["highest"]["pass"]) == ("prompt", "a")
    assert holds(by["differences"]["a - b"]["pass"], passes[:500].mean() - passes[500:].mean())

    def gate(*flags):
        status = main(["report", str(tmp_path), "--json", "--figure", "class_shares.pass", *flags])
        return status, json.loads(capsys.readouterr().out)

    assert [gate("--fail-below", limit)[0] for limit in ("0.3", "0.52", "0.7")] == [0, 4, 3]
    assert (
        gate("--width", "0.03")[1]["answers_for_width"] > gate("--width", "0.05")[1]["answers_for_width"] > 0
    )


def test_gold_rows_measure_at_once_unless_they_are_plainly_picked(judged, tmp_path):
    table, truth = judged
    at_random = np.random.default_rng(1).random(1000) < 0.15
    metrics = audit_labels(
        table.assign(gold=truth.where(at_random)), "judge", gold="gold", out=tmp_path / "a"
    ).metrics
    assert metrics["sampled"] == at_random.sum() and holds(
        metrics["class_shares"]["pass"], np.mean(truth == "pass")
    )
    failures = truth.where(table["judge"] == "fail")
    metrics = audit_labels(table.assign(gold=failures), "judge", gold="gold", out=tmp_path / "b").metrics
    assert metrics["wrong_share_interval"] is None and metrics["reviewed"] == failures.count()


@pytest.fixture
def fraud():
    generator = np.random.default_rng(0)
    truth = 1 * (generator.random(3000) < 0.05)
    scores = 1 / (1 + np.exp(2 - 2.5 * truth - generator.standard_normal(3000)))
    return truth, truth * (generator.random(3000) > 0.2), scores


def test_a_constant_answer_wins_only_where_accuracy_is_asked_for(fraud, tmp_path):
    truth, given, scores = fraud
    models = {"detector": 1 * (scores > 0.3), "never": 0 * truth}
    metrics = reviewed(compare_models(given, predictions=models, out=tmp_path / "a"), truth, 2)
    assert (metrics["metric"], metrics["positive"], metrics["winner"]) == ("f1", "1", "detector")
    assert holds(metrics["scores"]["detector"], f1_score(truth, models["detector"]))
    run = compare_models(given, predictions=models, metric="accuracy", out=tmp_path / "b")
    assert reviewed(run, truth)["winner"] == "never"


def test_a_threshold_and_gold_rows_serve_a_comparison(fraud, tmp_path):
    truth, given, scores = fraud
    table = pd.DataFrame({"label": given, "gold": np.where(np.arange(3000) % 3, "", truth.astype(str))})
    flags = {"predictions": {"model": np.c_[1 - scores, scores]}, "gold": "gold", "metric": "recall"}
    metrics = compare_models(table, "label", threshold=0.2, positive=1, out=tmp_path / "a", **flags).metrics
    assert holds(metrics["scores"]["model"], np.mean(scores[truth == 1] > 0.2))
    with pytest.raises(InputError, match="7 is none of"):
        compare_models(table, "label", positive=7, out=tmp_path / "b", **flags)


def test_tags_are_compared_by_f1(tmp_path):
    table = tagged_rows(400, ["red", "green", "blue"])
    right, careless = (
        table["truth"].map(lambda tags, most=most: "|".join(tags[:most]) or "(none)") for most in (3, 1)
    )
    models = {
        name: pd.DataFrame({"predicted_label": tags})
        for name, tags in (("careless", careless), ("right", right))
    }
    run = compare_models(
        table.drop(columns=["id", "truth"]), "tags", task="tags", predictions=models, out=tmp_path
    )
    metrics = reviewed(run, right)
    assert (metrics["metric"], metrics["winner"]) == ("f1", "right") and holds(metrics["scores"]["right"], 1)


@pytest.mark.parametrize("zeros, positive", [(45, "1"), (55, "1"), (10, "0"), (90, "1")])
def test_the_positive_class_is_the_rare_one_or_else_1(zeros, positive, tmp_path):
    given = 1 * (np.arange(100) >= zeros)
    assert (
        compare_models(given, predictions={"a": given}, metric="f1", out=tmp_path).metrics["positive"]
        == positive
    )
