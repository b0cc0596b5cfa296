import pickle

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import softmax
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from ifnoise_jax import (
    InputError,
    NoiseRobustClassifier,
    add_noise,
    core,
    find_label_issues,
    load_dataset,
    load_model,
)
from ifnoise_jax.auto.roster import LEARNERS
from ifnoise_jax.learners.interface import Fit, Learner, held_out_loss
from ifnoise_jax.models.terms import BASES, Term
from tests.helpers import blobs, flipped

FEATURES, TRUTH = blobs()
GIVEN = flipped(TRUTH)


@pytest.mark.filterwarnings("ignore:The features do not predict")
@parametrize_with_checks([NoiseRobustClassifier()])
def test_scikit_learns_checks(estimator, check, one_learner):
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


def test_from_probabilities():
    features, truth = blobs(900)
    given = flipped(truth, 0.35)
    issues = find_label_issues(
        cross_val_predict(LogisticRegression(), features, given, method="predict_proba"), given
    )
    assert np.mean(issues.flagged == (given != truth)) > 0.97 and (given != truth)[issues.ranking[:100]].all()
    assert core.average_total_variation(issues.transition_matrix, core.pair_matrix(3, 0.35)) < 0.06
    with pytest.raises(InputError, match="row 0 of the probabilities"):
        find_label_issues(features[:, :3], given)


def test_a_problem_past_the_limit_is_refused():
    with pytest.raises(InputError, match="past the limit"):
        NoiseRobustClassifier().fit(np.zeros((10_000, 1)), np.arange(10_000) % 2500)


def test_1000_classes_need_no_array_of_rows_by_classes_by_classes():
    import jax

    from ifnoise_jax.learners.softmax import _losses_and_slopes
    from ifnoise_jax.noise import calibration

    def shaped(*shape, dtype=np.float32):
        return jax.ShapeDtypeStruct(shape, dtype)

    rows, classes = 5000, 1000
    evidence = calibration._Evidence(
        shaped(5, classes, rows),
        shaped(1, rows, dtype=np.int32),
        shaped(1, rows),
        shaped(rows, dtype=bool),
        shaped(classes, rows),
    )
    programs = [
        jax.jit(_losses_and_slopes.__wrapped__).lower(
            shaped(6, classes, rows), shaped(6, rows, dtype=bool), shaped(classes, rows)
        ),
        jax.jit(calibration._fit.__wrapped__).lower(
            calibration._Parameters(shaped(5), shaped(classes), shaped(2)), evidence, 0.04
        ),
    ]
    for program in programs:
        assert program.compile().memory_analysis().temp_size_in_bytes < rows * classes * classes * 4 / 10


@pytest.mark.slow
def test_two_classes_that_swap_labels_are_not_merged():
    digits = load_dataset("digits")
    inputs, truth = digits.train_inputs.reshape(-1, 64), digits.train_labels
    # A draw in which, without the clusters, one of the two is never predicted.
    swapped = np.isin(truth, (7, 8)) & (np.random.default_rng(3).random(len(truth)) < 0.42)
    given = np.where(swapped, 15 - truth, np.where(np.isin(truth, (7, 8)), truth, flipped(truth, 0.3)))
    predicted = NoiseRobustClassifier().fit(inputs[:1000], given[:1000]).predict(inputs[1000:])
    assert min(np.mean(predicted[truth[1000:] == digit] == digit) for digit in (7, 8)) > 0.7


@pytest.mark.parametrize("form", ["bfloat16", "nullable", "names", "named columns", "annotators"])
def test_probabilities_and_labels_as_people_hold_them(form):
    probabilities, names = 0.1 + 0.7 * softmax(3 * FEATURES[:, :3], axis=1), np.array(["a", "b", "c"], object)
    second = pd.Series(names[TRUTH]).where(GIVEN == TRUTH)
    issues = find_label_issues(
        *{
            "bfloat16": (jnp.asarray(probabilities, jnp.bfloat16), GIVEN),
            "nullable": (pd.DataFrame(probabilities).astype("Float64"), pd.Series(GIVEN, dtype="Int64")),
            "names": (probabilities, list(names[GIVEN])),
            "named columns": (pd.DataFrame(probabilities, columns=names[::-1]), names[::-1][GIVEN]),
            "annotators": (probabilities, pd.DataFrame({"one": names[GIVEN], "two": second})),
        }[form]
    )
    assert (issues.given_label == GIVEN).all() and (GIVEN != TRUTH)[issues.ranking[:40]].all()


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

        def term(self, fit):
            return Term("waves", {}, np.float32([[5, -5]]), np.zeros(2))

    monkeypatch.setitem(BASES, "waves", lambda basis, values: np.sin(8 * np.pi * values[:, :1]))
    monkeypatch.setitem(LEARNERS, "waves", lambda task, earlier: [Waves(task)])
    features, truth = parity(0)
    NoiseRobustClassifier().fit(features, flipped(truth)).model_.save(tmp_path)
    assert np.mean(load_model(tmp_path).predict(parity(1)[0]) == parity(1)[1]) > 0.95
