"""`auto` on problems of several kinds."""

import numpy as np
import pandas as pd
import pytest

from ifnoise_jax import NoiseRobustClassifier, add_noise, audit_labels, load_model
from ifnoise_jax.audit.auto.blend import WeightedMembers
from ifnoise_jax.audit.learners import catalogue
from tests.helpers import blobs, flipped


@pytest.mark.parametrize("seed", range(10))
def test_flips_between_separate_classes_are_always_found(seed):
    features, truth = blobs(180, classes=2, seed=seed)
    wrong = np.isin(np.arange(180), np.random.default_rng(seed).choice(180, 18, replace=False))
    flagged = NoiseRobustClassifier().fit(features, truth ^ wrong).label_error_probability_ > 0.5
    assert np.sum(flagged & wrong) >= 14 and np.sum(flagged & ~wrong) <= 1


def test_the_suspicion_rises_with_the_noise():
    features, truth = blobs(240, classes=2, gap=4)
    order = np.random.default_rng(0).permutation(240)
    estimates = [
        NoiseRobustClassifier().fit(features, truth ^ (order < count)).label_error_probability_.sum()
        for count in (0, 6, 12, 24, 48)
    ]
    np.testing.assert_allclose(estimates, [0, 6, 12, 24, 48], atol=3, rtol=0.2)


def test_on_few_rows_with_even_noise_the_confidence_is_in_the_true_class():
    features, truth = blobs(2400, gap=3)
    given = add_noise(0, features[:240], truth[:240], "symm:0.25").labels
    probs = NoiseRobustClassifier().fit(features[:240], given).predict_proba(features[240:])
    accuracy = np.mean(probs.argmax(1) == truth[240:])
    assert accuracy > 0.9 and probs.max(1).mean() == pytest.approx(accuracy, abs=0.04)


def skewed(rows, seed):
    generator = np.random.default_rng(seed)
    values = np.column_stack([generator.lognormal(4, 2, (rows, 2)), generator.random((rows, 4))]).astype(
        np.float32
    )
    return values, np.where(values[:, 2] < 0.5, values[:, 0] > values[:, 1], values[:, 3] < 0.4).astype(int)


def test_a_table_of_skewed_amounts_gets_trees_that_are_stored_with_the_model(tmp_path):
    (values, truth), (unseen, answers) = skewed(1000, 0), skewed(1000, 1)
    fitted = NoiseRobustClassifier().fit(values, flipped(truth, 0.1))
    fitted.model_.save(tmp_path)
    model = load_model(tmp_path)
    assert "trees" in fitted.choice_ and np.mean(model.predict(unseen) == answers) > 0.93
    np.testing.assert_allclose(model.network()(unseen), model.logits(unseen), atol=1e-2)


def test_rows_past_a_learners_budget_are_judged_as_well(monkeypatch):
    monkeypatch.setattr(catalogue, "_MOST_ROWS", 400)
    values = np.random.default_rng(0).standard_normal((1200, 2))
    truth = (np.linalg.norm(values, axis=1) > 1.2).astype(int)
    assert (
        np.mean(NoiseRobustClassifier().fit(values, flipped(truth, 0.15)).suggested_labels_ == truth) > 0.96
    )


def test_a_rare_class_does_not_take_over_the_cluster_that_it_lies_in():
    features, cluster = blobs(600, classes=3)
    given = np.where(np.arange(600) < 36, cluster, np.minimum(cluster, 1))  # 12 of the third cluster's 200
    assert np.sum(NoiseRobustClassifier().fit(features, given).suggested_labels_ == 2) <= 36


def test_two_seeds_give_nearly_the_same_list():
    features, truth = blobs(600, gap=3)
    first, second = (
        NoiseRobustClassifier(seed).fit(features, flipped(truth)).label_error_probability_ > 0.5
        for seed in (0, 1)
    )
    assert np.sum(first & second) > 0.9 * np.sum(first | second)


def people(rows_each=5):
    (values, truth), who = blobs(60, classes=2, gap=4), np.repeat(np.arange(60), rows_each)
    table = pd.DataFrame(
        values[who] + 0.1 * np.random.default_rng(0).standard_normal((len(who), 6))
    ).add_prefix("x")
    return table.assign(label=truth[who] ^ (who < 6), truth=truth[who]), who


def test_a_column_whose_values_each_have_one_label_is_a_group(tmp_path):
    table, who = people()
    table["patient"] = [f"P{each}" for each in who]
    found, denied = (
        audit_labels(table, "label", truth="truth", group=flag, out=tmp_path / f"{flag is None}").metrics
        for flag in (None, "None")
    )
    assert (
        found["average_precision"] > 0.8
        and "a group" in found["columns"]["patient"]
        and "60 values of 'patient'" in found["findings"][0]
    )
    assert denied["flagged"] == 0 and denied["columns"]["patient"] == "60 categories"


@pytest.mark.parametrize("drifts", [True, False])
def test_near_copies_in_time_share_a_fold_and_other_neighbours_do_not(drifts, tmp_path):
    table, _ = people()
    if not drifts:
        table = table.sample(frac=1, random_state=0).sort_values("label", kind="stable")
    table["when"] = pd.date_range("2024-01-01", periods=len(table), freq="10s")
    metrics = audit_labels(table.sample(frac=1, random_state=1), "label", truth="truth", out=tmp_path).metrics
    assert ("stretches of time" in metrics["findings"][0]) == drifts and (
        metrics["average_precision"] > 0.8 or not drifts
    )


def test_a_blend_that_keeps_no_learner_predicts_the_classes_shares():
    model = WeightedMembers([], np.zeros(0), np.log([0.25, 0.75])).model((3,))
    rows = np.zeros((4, 3), np.float32)
    np.testing.assert_allclose(model.predict_proba(rows), [[0.25, 0.75]] * 4, rtol=1e-6)
    assert model.module.apply(model.variables, rows).shape == (4, 2)


@pytest.mark.parametrize(
    "rows, classes, count",
    [(400, 2, 256), (2000, 2, 500), (2000, 26, 832), (50_000, 10, 1024), (50_000, 100, 250)],
)
def test_the_kernels_landmarks_follow_the_rows_and_the_classes(rows, classes, count):
    assert catalogue._num_landmarks(rows, classes) == count
