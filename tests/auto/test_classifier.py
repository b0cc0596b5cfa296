import pickle
import re

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from ifnoise_jax import (
    InputError,
    NoiseRobustClassifier,
    add_noise,
    core,
    load_dataset,
    load_model,
)
from ifnoise_jax.audit.learners.catalogue import LEARNERS
from ifnoise_jax.audit.learners.interface import Fit, Learner, held_out_loss
from ifnoise_jax.models.terms import BASES, Term
from tests.helpers import blobs, flipped

FEATURES, TRUTH = blobs()
GIVEN = flipped(TRUTH)
NOT_AS_REPEATS = {
    f"check_sample_weight_equivalence_on_{kind}_data": "a repeated row is judged once"
    for kind in ("dense", "sparse")
}


@pytest.mark.filterwarnings("ignore:The features do not predict")
@parametrize_with_checks([NoiseRobustClassifier()], expected_failed_checks=lambda estimator: NOT_AS_REPEATS)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
def test_systematic_noise_on_digits():
    digits = load_dataset("digits")
    inputs, truth = digits.train_inputs.reshape(-1, 64), digits.train_labels
    noisy = add_noise(7, inputs[:1000], truth[:1000], "pair:0.4")
    fitted = NoiseRobustClassifier().fit(inputs[:1000], noisy.labels)
    assert fitted.score(inputs[1000:], truth[1000:]) > 0.93
    assert core.average_total_variation(fitted.transition_matrix_, noisy.matrix) < 0.08
    assert fitted.label_error_probability_.mean() == pytest.approx(noisy.flipped_share, rel=0.1)


def test_in_a_pipeline_and_a_grid_search():
    search = GridSearchCV(make_pipeline(PCA(), NoiseRobustClassifier()), {"pca__n_components": [1, 3]}, cv=2)
    assert search.fit(FEATURES, GIVEN).score(FEATURES, TRUTH) > 0.98


def test_a_data_frame_with_gaps_categories_and_blank_labels():
    frame = pd.DataFrame({"size": FEATURES[:, 0], "kind": pd.Categorical(np.where(TRUTH == 1, "b", "a"))})
    frame.loc[::50, "size"] = np.nan
    labels = pd.Series(np.array(["x", "y", "z"], object)[GIVEN])
    labels[1] = None
    fitted = NoiseRobustClassifier().fit(frame, labels)
    assert fitted.suggested_labels_[1] == "y" and fitted.label_error_probability_[1] == 0
    assert np.mean(fitted.predict(frame[["kind", "size"]]) == np.array(["x", "y", "z"])[TRUTH]) > 0.95


def test_a_wide_sparse_matrix():
    wide = sparse.hstack([sparse.csr_array(FEATURES), sparse.random_array((240, 5000), density=0.001, rng=0)])
    assert NoiseRobustClassifier().fit(wide, GIVEN).score(wide, TRUTH) > 0.97


@pytest.mark.slow
def test_error_probabilities_are_calibrated_and_in_input_order():
    def doubt_and_wrong(seed):
        features, truth = blobs(2000, gap=2, seed=seed)
        given = flipped(truth, 0.25, seed + 1)
        return NoiseRobustClassifier().fit(features, given).label_error_probability_, given != truth

    # With classes this blurred, one draw's estimated rate is off by some 3 points, which moves all of its
    # middling rows together by over 0.1. Calibration is a claim about many data sets, so draws are pooled.
    doubt, wrong = np.hstack([doubt_and_wrong(seed) for seed in range(3)])
    for low, high in ((0, 0.1), (0.1, 0.5), (0.5, 0.9), (0.9, 1)):
        inside = (low <= doubt) & (doubt <= high)
        assert wrong[inside].mean() == pytest.approx(doubt[inside].mean(), abs=0.1)


def test_a_problem_past_the_limit_is_refused():
    with pytest.raises(InputError, match="past the limit"):
        NoiseRobustClassifier().fit(np.zeros((10_000, 1)), np.arange(10_000) % 2500)


@pytest.mark.parametrize("form", ["list", "Int64", "string"])
def test_gaps_among_the_labels_are_blanks_in_fit_and_in_score(form):
    names = np.array(["a", "b", "c"])[TRUTH].tolist()
    labels = {
        "list": [np.nan, *names[1:]],
        "Int64": pd.Series([None, *TRUTH[1:]], dtype="Int64"),
        "string": pd.array([None, *names[1:]], "string"),
    }[form]
    fitted = NoiseRobustClassifier().fit(FEATURES, labels)
    assert len(fitted.classes_) == 3 and fitted.label_error_probability_[0] == 0
    assert (
        fitted.score(FEATURES, labels)
        == np.mean(fitted.predict(FEATURES)[1:] == np.array(list(labels)[1:]))
        > 0.98
    )


def test_weights_move_the_border():
    features, truth = blobs(400, classes=2, gap=1)
    shares = [
        NoiseRobustClassifier()
        .fit(features, truth, sample_weight=np.where(truth, weight, 1))
        .predict(features)
        .mean()
        for weight in (0.2, 1, 5)
    ]
    assert shares[0] < 0.3 and 0.4 < shares[1] < 0.6 and shares[2] > 0.7


def test_a_groups_shared_mistake_is_found_once_the_group_is_named():
    (people, truth), who = blobs(60, classes=2, gap=3), np.repeat(np.arange(60), 5)
    features, wrong = people[who] + 0.1 * np.random.default_rng(0).standard_normal((300, 6)), who < 6
    apart, together = (
        NoiseRobustClassifier()
        .fit(features, truth[who] ^ wrong, groups=groups)
        .label_error_probability_[wrong]
        .mean()
        for groups in (None, [f"P{each}" for each in who])
    )
    assert apart < 0.2 and together > 0.6


def test_an_estimator_that_scores_each_pair_of_classes():
    features, truth = blobs(classes=4)
    fitted = NoiseRobustClassifier(estimator=SVC(decision_function_shape="ovo")).fit(features, flipped(truth))
    assert "SVC" in fitted.choice_ and fitted.score(features, truth) > 0.97


@pytest.mark.slow
def test_two_classes_that_swap_labels_are_not_merged():
    digits = load_dataset("digits")
    inputs, truth = digits.train_inputs.reshape(-1, 64), digits.train_labels
    # A draw in which, without the clusters, one of the two is never predicted.
    swapped = np.isin(truth, (7, 8)) & (np.random.default_rng(3).random(len(truth)) < 0.42)
    given = np.where(swapped, 15 - truth, np.where(np.isin(truth, (7, 8)), truth, flipped(truth, 0.3)))
    predicted = NoiseRobustClassifier().fit(inputs[:1000], given[:1000]).predict(inputs[1000:])
    assert min(np.mean(predicted[truth[1000:] == digit] == digit) for digit in (7, 8)) > 0.7


def parity(seed):
    """No smooth learner finds it among the other columns; a tree does."""
    features = np.random.default_rng(seed).random((240, 6), np.float32)
    return features, (features[:, 0] * 8).astype(int) % 2


def test_a_scikit_learn_classifier_joins_the_blend():
    fitted = NoiseRobustClassifier(estimator=DecisionTreeClassifier(min_samples_leaf=4, random_state=0)).fit(
        *parity(0)
    )
    assert (
        "DecisionTreeClassifier" in fitted.choice_
        and pickle.loads(pickle.dumps(fitted)).score(*parity(1)) > 0.85
    )


def test_a_learner_is_added_without_editing_the_package(monkeypatch, tmp_path):
    class Waves(Learner):
        name = "waves"

        def __init__(self, task):
            self.values = task.features.dense

        def fit(self, likelihood, start=None):
            logits = BASES["waves"]({}, self.values) @ self.term(None).weights
            return Fit(logits, held_out_loss(logits, likelihood))

        def term(self, fit, without=None):
            return Term("waves", {}, np.float32([[5, -5]]), np.zeros(2))

    monkeypatch.setitem(BASES, "waves", lambda basis, values: np.sin(8 * np.pi * values[:, :1]))
    monkeypatch.setitem(LEARNERS, "waves", lambda task, *_: [Waves(task)])
    features, truth = parity(0)
    NoiseRobustClassifier().fit(features, flipped(truth)).model_.save(tmp_path)
    assert np.mean(load_model(tmp_path).predict(parity(1)[0]) == parity(1)[1]) > 0.95


@pytest.mark.parametrize("estimator", [None, DecisionTreeClassifier(max_depth=3)])
def test_a_pickle_names_no_inner_class_and_carries_its_version(estimator):
    frame = pd.DataFrame({"size": FEATURES[:, 0], "kind": np.where(TRUTH == 1, "b", "a")})
    fitted = NoiseRobustClassifier(estimator=estimator).fit(frame, GIVEN)
    stored = pickle.dumps(fitted)
    assert re.findall(rb"ifnoise_jax[\w.]*", stored) == [b"ifnoise_jax"]
    np.testing.assert_array_equal(pickle.loads(stored).predict_proba(frame), fitted.predict_proba(frame))
    with pytest.raises(InputError, match="from a newer ifnoise_jax"):
        NoiseRobustClassifier().__setstate__(fitted.__getstate__() | {"format_version": 99})
