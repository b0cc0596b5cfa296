"""`find_label_issues`."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

from ifnoise_jax import InputError, core, find_label_issues
from ifnoise_jax.label_models.shortlists import LIKELIEST, shortlist_of
from tests.helpers import blobs, flipped, run_python

FEATURES, TRUTH = blobs()
GIVEN, PROBABILITIES = flipped(TRUTH), 0.1 + 0.7 * softmax(3 * FEATURES[:, :3], axis=1)


def out_of_fold(features, labels):
    return cross_val_predict(LogisticRegression(), features, labels, method="predict_proba")


def many_classes(rows=2000, classes=203, used=203):
    generator = np.random.default_rng(0)
    truth, logits = generator.integers(0, used, rows), generator.standard_normal((rows, classes), np.float32)
    logits[np.arange(rows), truth] += generator.normal(7, 1.5, rows)
    return logits, (truth + generator.integers(1, used, rows) * (generator.random(rows) < 0.1)) % used, truth


def test_a_model_that_has_learnt_the_noise():
    features, truth = blobs(900)
    labels = flipped(truth, 0.35)
    issues = find_label_issues(out_of_fold(features, labels), labels)
    assert (
        np.mean(issues.flagged == (labels != truth)) > 0.97 and (labels != truth)[issues.ranking[:100]].all()
    )
    assert core.average_total_variation(issues.transition_matrix, core.pair_matrix(3, 0.35)) < 0.06


def test_flips_between_two_separate_classes_are_found_in_every_draw():
    for seed in range(50):
        (features, truth), wrong = (
            blobs(180, classes=2, seed=seed),
            np.random.default_rng(seed).permutation(180) < 18,
        )
        assert (
            find_label_issues(out_of_fold(features, truth ^ wrong), truth ^ wrong).flagged[wrong].sum() >= 14
        )


@pytest.mark.parametrize("used", [203, 30])
def test_many_classes_of_which_some_may_never_occur(used):
    logits, labels, truth = many_classes(used=used)
    issues, wrong = find_label_issues(logits, labels, logits=True), labels != truth
    assert wrong[issues.flagged].mean() > 0.95 and issues.flagged[wrong].mean() > 0.9
    assert np.mean(issues.suggested_label == truth) > 0.98 and issues.transition_matrix.shape == (203, 203)


def test_a_confident_disagreement_counts_however_few_labels_are_wrong():
    generator, truth = np.random.default_rng(0), np.arange(5000) % 10
    logits = 4.5 * (generator.standard_normal((5000, 10)) + 4.5 * np.eye(10)[truth])
    logits[0] = 4 * np.eye(10)[1]
    logits[0, 2:] = -10
    doubt = find_label_issues(logits, truth, logits=True).error_probability
    # With no floor the credence is 2/3, and 0.13 of the belief stays with the sharpened, noisiest fit.
    assert doubt[0] == pytest.approx(2 / 3 * 0.13, abs=0.01)
    assert np.mean(doubt > 0.5) < 0.002 and doubt.min() >= 0.001


@given(st.integers(17, 300), st.integers(0, 99))
def test_a_shortlist_holds_the_likeliest_classes(classes, seed):
    probs = np.random.default_rng(seed).random((5, classes))
    found = shortlist_of(probs, np.zeros((1, 5), int)).classes
    assert (np.sort(found.T) == np.sort(np.argsort(probs)[:, -LIKELIEST:])).all()


@pytest.mark.parametrize("form", ["memory map", "blocks", "half precision"])
def test_any_container_gives_the_arrays_result(form, tmp_path):
    logits, labels, _ = many_classes(600)
    np.save(tmp_path / "p.npy", probs := softmax(logits, axis=1))
    held = {
        "memory map": np.load(tmp_path / "p.npy", mmap_mode="r"),
        "blocks": (probs[start : start + 250] for start in range(0, 600, 250)),
        "half precision": probs.astype(np.float16),
    }[form]
    expected, found = (find_label_issues(each, labels).error_probability for each in (probs, held))
    np.testing.assert_allclose(found, expected, atol=0.03 * (form == "half precision"))


@pytest.mark.parametrize(
    "form", ["bfloat16", "lists", "nullable", "names", "named columns", "annotators", "Int64"]
)
def test_probabilities_and_labels_as_people_hold_them(form):
    names = np.array(["a", "b", "c"], object)
    second = pd.Series(TRUTH, dtype="Int64").where(GIVEN == TRUTH)
    issues = find_label_issues(
        *{
            "bfloat16": (jnp.asarray(PROBABILITIES, jnp.bfloat16), jnp.asarray(GIVEN)),
            "lists": (PROBABILITIES.tolist(), GIVEN.tolist()),
            "nullable": (pd.DataFrame(PROBABILITIES).astype("Float64"), pd.Series(GIVEN, dtype="Int64")),
            "names": (PROBABILITIES, list(names[GIVEN])),
            "named columns": (pd.DataFrame(PROBABILITIES, columns=names[::-1]), names[::-1][GIVEN]),
            "annotators": (
                PROBABILITIES,
                pd.DataFrame({"one": names[GIVEN], "two": second.map(dict(enumerate(names)))}),
            ),
            "Int64": (PROBABILITIES, pd.DataFrame({"one": GIVEN, "two": second})),
        }[form]
    )
    assert (issues.given_label == GIVEN).all() and (GIVEN != TRUTH)[issues.ranking[:40]].all()


def test_several_annotators_of_many_classes():
    logits, _, truth = many_classes()
    generator = np.random.default_rng(1)
    slips = generator.integers(1, 203, (2000, 3)) * (generator.random((2000, 3)) < [0.05, 0.5, 0.5])
    votes = np.where(generator.random((2000, 3)) < 0.3, -1, (truth[:, None] + slips) % 203)
    issues = find_label_issues(logits, votes, logits=True)
    assert np.mean(issues.given_label == truth) < 0.8 and np.mean(issues.suggested_label == truth) > 0.98


@pytest.mark.parametrize(
    "held, message",
    [
        (FEATURES[:, :3], "row 0 of the probabilities is negative.*logits=True"),
        (PROBABILITIES * 2, "sums to 2, not 1.*divide each row"),
        (PROBABILITIES[:-1], "239 rows of probabilities but 240 labels"),
        ([PROBABILITIES, PROBABILITIES], "480 rows of probabilities"),
        ([PROBABILITIES[:9], PROBABILITIES[9:, :2]], "block at row 9 has 2 classes"),
        (PROBABILITIES[:, 0], r"not of shape \(240,\)"),
        ("probabilities.npy", "must be numbers"),
    ],
)
def test_bad_input_is_named(held, message):
    with pytest.raises(InputError, match=message):
        find_label_issues(held, GIVEN)


SHARDED = """
import jax, numpy as np
from jax.sharding import AxisType, NamedSharding, PartitionSpec as P
from ifnoise_jax import find_label_issues
from ifnoise_jax.audit.tasks.classes.streaming import _on_devices
from tests.audit.test_from_probabilities import many_classes

cases = (200, AxisType.Explicit, P("x")), (200, AxisType.Auto, P(None, "x")), (12, AxisType.Auto, P("x"))
for classes, kind, spec in cases:
    logits, labels, _ = many_classes(600, classes, classes)
    placed = jax.device_put(logits, NamedSharding(jax.make_mesh((4,), ("x",), (kind,)), spec))
    one, four = (find_label_issues(each, labels, logits=True) for each in (logits, placed))
    np.testing.assert_allclose(four.error_probability, one.error_probability, atol=2e-3)
    program = _on_devices.lower(placed, labels[None], are_logits=True).compile().as_text()
    print(f"[600,{classes}]" in program)
"""


def test_four_devices_give_one_devices_result_and_none_holds_all_the_predictions():
    assert run_python("-c", SHARDED, devices=4).split() == ["False"] * 3
