"""Numbers as labels: the raters' model, the whole product, and the head for one's own loop."""

import chex
import jax
import numpy as np
import pandas as pd
import pytest

from ifnoise_jax import InputError, audit_labels, load_run, make_correction
from ifnoise_jax.label_models.raters import Raters, Ratings, fit_raters
from tests.tasks.made import answer_pairs, rated_rows, sentences, tagged_rows, write_conll


def error(values, truth):
    return np.sqrt(np.mean((np.asarray(values, float) - truth) ** 2))


def test_fusion_by_hand():
    # The prediction 0 has precision 1. The rating 5 says (5 - 1) / 2 = 2, with precision (2 / 1)^2 = 4.
    ratings = Ratings(np.array([0]), np.array([0]), np.array([5.0]), 1)
    raters = Raters(np.array([1.0]), np.array([2.0]), np.array([1.0]), 1.0, 0.0)
    assert np.ravel(ratings.fused(raters, np.ones(1), np.zeros(1), 1.0)) == pytest.approx([8 / 5, 1 / 5])


def test_each_raters_habits_and_gross_errors_are_recovered():
    generator = np.random.default_rng(0)
    predicted = generator.standard_normal(800)
    truth = predicted + 0.5 * generator.standard_normal(800)
    bias, scale, deviation = np.array([[-0.5, 0, 0.5, 0], [1, 0.7, 1, 1.3], [0.2, 0.2, 0.3, 0.8]])
    row, rater = np.divmod(np.arange(3200), 4)
    is_gross = generator.random(3200) < 0.03
    values = bias[rater] + scale[rater] * truth[row] + generator.normal(0, deviation[rater]) + 9 * is_gross
    found, is_ordinary = fit_raters(Ratings(row, rater, values, 4), predicted)
    assert np.array(found[:3]) == pytest.approx(np.array([bias, scale, deviation]), abs=0.1)
    assert (
        found.model_deviation == pytest.approx(0.5, abs=0.1)
        and np.mean((is_ordinary < 0.5) == is_gross) > 0.995
    )


def test_stars_stay_as_given_until_reviews_show_that_fusion_helps(ifnoise):
    table, truth = rated_rows()
    table.to_csv("data.csv", index=False)
    table.assign(stars=truth).to_csv("test.csv", index=False)
    ifnoise(
        "train", "data.csv", "--label", "stars", "--task", "ratings", "--test", "test.csv", "--out", "run"
    )
    run = load_run("run")
    assert error(run.export()["corrected_label"], table["stars"]) == 0
    assert error(run.predict(table), truth) == pytest.approx(run.metrics["test_error"], abs=1e-3)
    queue = run.queue
    metrics = run.review(queue.assign(true_label=truth[queue["id"].astype(int) - 1])).metrics
    _, low, high = metrics["true_means"]["rating"]
    assert (
        low < truth.mean() < high < table["stars"].mean()
        and metrics["labellers"]["stars"]["rating"]["bias"][1] > 0
    )
    ifnoise("export", "run", "--out", "out.csv")
    exported = pd.read_csv("out.csv")
    assert error(exported["corrected_label"], truth) < 0.6 * error(table["stars"], truth)
    assert set(exported["changed_by"].dropna()) == {"reviewer", "reviews of similar rows"}
    ifnoise("predict", "run", "test.csv", "--out", "predicted.csv")
    assert error(pd.read_csv("predicted.csv")["predicted_label"], truth) < 0.4


def prices(rows, seed):
    generator = np.random.default_rng(seed)
    area = generator.lognormal(4, 0.5, rows)
    return pd.DataFrame({"area": area, "price": (2000 * area * generator.lognormal(0, 0.1, rows)).round()})


def test_a_slipped_decimal_point_is_found_in_the_run_and_in_a_new_batch(tmp_path):
    table, batch = prices(500, 0), prices(100, 1)
    right = table["price"][:10].to_numpy().copy()
    table.loc[:9, "price"] *= 10
    batch.loc[7, "price"] /= 10
    run = audit_labels(table, "price", task="ratings", out=tmp_path / "run")
    flagged = run.issues.query("flagged").astype({"id": int}).sort_values("id")
    assert list(flagged["id"]) == list(range(1, 11))
    assert flagged["suggested_label"].astype(float).to_numpy() == pytest.approx(right, rel=0.01)
    assert list(run.check(batch, out=tmp_path / "batch").issues.query("flagged")["id"]) == ["8"]


def test_gold_rows_and_another_models_predictions_count(tmp_path):
    table, truth = rated_rows()
    table = table.drop(columns="x0").assign(gold=np.where(np.arange(len(table)) % 4, np.nan, truth))
    run = audit_labels(
        table, "stars", task="ratings", gold="gold", predictions={"other": truth + 0.1}, out=tmp_path
    )
    _, low, high = run.metrics["true_means"]["rating"]
    assert low < truth.mean() < high and run.metrics["opinions"]["other"]["weight"] > 0.5


def test_numbers_are_never_taken_for_classes_in_silence(ifnoise, refused, no_fitting):
    table, truth = rated_rows()
    table.assign(score=(20 * truth).round(), word=["good", *table["stars"][1:]]).to_csv(
        "data.csv", index=False
    )
    assert "--task ratings" in ifnoise("train", "data.csv", "--label", "score", "--out", "scores")
    assert "--task ratings" in ifnoise("train", "data.csv", "--label", "stars")
    assert "'good' on line 2" in refused("train", "data.csv", "--label", "word", "--task", "ratings")


def fitted_line(targets, inputs, correction):
    def step(carry, batch):
        weights, state = carry
        gradient, state = jax.grad(
            lambda weights: correction.loss(None, state, batch[0] @ weights, batch[1]), has_aux=True
        )(weights)
        return (weights - 0.05 * gradient, state), None

    return jax.lax.scan(step, (np.zeros(2, np.float32), correction.init()), (inputs, targets))[0]


@pytest.mark.parametrize("unit", [1e-3, 1e4])
@pytest.mark.parametrize("share", [0, 0.2])
def test_the_head_fits_a_line_through_gross_errors_in_any_unit(share, unit):
    generator = np.random.default_rng(0)
    inputs = np.stack([np.ones((600, 64)), generator.standard_normal((600, 64))], -1).astype(np.float32)
    is_gross = generator.random((600, 64)) < share
    targets = unit * (inputs @ [1, 2] + generator.normal(0, 0.2, (600, 64)) + 8 * is_gross)
    targets[:, 0] = np.nan
    correction = make_correction(head="numbers")
    weights, state = fitted_line(targets, inputs, correction)
    assert weights / unit == pytest.approx([1, 2], abs=0.03) and state.gross_share == pytest.approx(
        share, abs=0.03
    )
    verdicts = correction.judge(state, inputs @ weights, targets)
    assert np.mean((verdicts[0] > 0.5)[:, 1:] == is_gross[:, 1:]) > 0.999 and not verdicts[0][:, 0].any()
    chex.assert_trees_all_equal(correction.restore(state._asdict()), state)
    with pytest.raises(InputError, match="not a state of this correction"):
        correction.restore(make_correction("if-f", num_classes=3, steps=10, batch_size=4).init(0))


@pytest.mark.parametrize("task", ["ratings", "pairs", "tags", "tokens"])
def test_every_task_takes_junk_and_cannot_tell(task, tmp_path):
    data, flags = {
        "ratings": (rated_rows(100)[0], {"label": "stars"}),
        "pairs": (answer_pairs(100)[0], {"label": "label", "pair": ["a", "b"]}),
        "tags": (tagged_rows(100, ["a", "b", "c"]).drop(columns=["id", "truth"]), {"label": "tags"}),
        "tokens": (write_conll(tmp_path / "a.conll", sentences(40)), {}),
    }[task]
    run = audit_labels(data, task=task, encoder="none", out=tmp_path / "run", **flags).review(
        {"1": "junk", "2": "?"}
    )
    assert run.metrics["junk"] == 1 and list(run.export()["keep"][:3]) == [False, True, True]
