import chex
import jax
import numpy as np
import pytest
from scipy import sparse
from scipy.special import softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB

from ifnoise_jax.audit.learners import lbfgs
from ifnoise_jax.audit.learners.gaussian import GaussianLearner
from ifnoise_jax.audit.learners.interface import Fit, TrainingSet
from ifnoise_jax.audit.learners.kernel import KernelLearner
from ifnoise_jax.audit.learners.linear import LinearLearner
from ifnoise_jax.audit.learners.naive_bayes import NaiveBayesLearner
from ifnoise_jax.audit.learners.sampled import SampledLearner
from ifnoise_jax.audit.learners.scaling import scalings
from ifnoise_jax.audit.learners.softmax import _forward_losses_and_gradients
from ifnoise_jax.audit.learners.sparse import SparseLearner
from ifnoise_jax.audit.learners.trees import TreesLearner
from ifnoise_jax.core import forward_loss
from ifnoise_jax.models.terms import scaled
from ifnoise_jax.rows.features import Features
from tests.helpers import blobs

DENSE, TRUTH = blobs(gap=2)
COUNTS = sparse.csr_array(DENSE.clip(0).round())
TASK = TrainingSet(Features(DENSE, {"words": COUNTS}), np.arange(240) % 5, np.ones(240, np.float32), 3)
LIKELIHOOD = np.maximum(np.eye(3, dtype=np.float32)[TRUTH], 1e-6)
SCALING = scalings(DENSE)["standardised"]
LINEAR = LinearLearner(TASK, "standardised", SCALING)
LEARNERS = [
    LINEAR,
    KernelLearner(TASK, SCALING, 64, 0.5),
    GaussianLearner(LINEAR.view, TASK),
    SparseLearner(TASK, "words"),
    NaiveBayesLearner(TASK, "words"),
    TreesLearner(TASK),
    SampledLearner(TASK, 150, lambda sample: LinearLearner(sample, "standardised", SCALING)),
]


def stored_logits(learner, fit):
    return learner.term(fit).logits(TASK.features)


def test_a_penalty_chosen_on_the_first_rows_is_fitted_to_all():
    likelihood = np.r_[LIKELIHOOD[np.random.default_rng(0).permutation(40)], LIKELIHOOD[40:]]
    fit = LinearLearner(TASK._replace(rows_to_tune=40), "standardised", SCALING).fit(likelihood)
    alone = LinearLearner(TASK.first(40), "standardised", SCALING).fit(likelihood[:40])
    whole = LINEAR.refit(likelihood, alone._replace(state=None))
    assert fit.setting == alone.setting != LINEAR.fit(likelihood).setting
    np.testing.assert_allclose(softmax(fit.held_out_logits, 1), softmax(whole.held_out_logits, 1), atol=0.01)


@pytest.mark.parametrize("learner", LEARNERS, ids=lambda learner: learner.name)
def test_a_learner_never_sees_the_labels_of_the_fold_that_it_predicts(learner):
    fit, fold = learner.fit(LIKELIHOOD), TASK.fold == 0
    assert np.mean(stored_logits(learner, fit).argmax(1) == TRUTH) > 0.8
    np.testing.assert_allclose(
        learner.term(fit, 0).logits(TASK.features)[fold], fit.held_out_logits[fold], atol=0.01
    )
    misled = learner.refit(np.where(fold[:, None], np.roll(LIKELIHOOD, 1, 1), LIKELIHOOD), fit)
    assert np.mean(misled.held_out_logits[fold].argmax(1) == fit.held_out_logits[fold].argmax(1)) > 0.93
    again = (
        learner.refit(np.maximum(LIKELIHOOD, 0.3), misled),
        learner.refit(np.maximum(LIKELIHOOD, 0.3), learner.refit(LIKELIHOOD, fit)),
    )
    np.testing.assert_allclose(*(softmax(each.held_out_logits[fold], axis=1) for each in again), atol=0.05)
    assert np.abs(misled.held_out_logits[~fold] - fit.held_out_logits[~fold]).max() > 0.5


def test_the_softmax_converges_to_scikit_learns(monkeypatch):
    monkeypatch.setattr(lbfgs, "_TOLERANCE", 1e-5)  # by default it stops well short, for speed
    fit = LEARNERS[3].refit(LIKELIHOOD, Fit(LIKELIHOOD, 0, None, 2.0))
    expected = LogisticRegression(C=0.5, tol=1e-8).fit(COUNTS, TRUTH).predict_proba(COUNTS)
    np.testing.assert_allclose(softmax(stored_logits(LEARNERS[3], fit), axis=1), expected, atol=0.02)


def test_the_generative_learners_are_scikit_learns_up_to_a_temperature():
    gaussian, bayes = (learner.fit(LIKELIHOOD) for learner in LEARNERS[2:5:2])
    values = scaled(SCALING, DENSE)
    for ours, theirs in (
        (
            stored_logits(LEARNERS[2], gaussian),
            LinearDiscriminantAnalysis("lsqr", gaussian.setting).fit(values, TRUTH).decision_function(values),
        ),
        (
            stored_logits(LEARNERS[4], bayes),
            MultinomialNB(alpha=bayes.setting).fit(COUNTS, TRUTH).predict_log_proba(COUNTS),
        ),
    ):
        assert (
            np.corrcoef(*((each - each.mean(1, keepdims=True)).ravel() for each in (ours, theirs)))[0, 1]
            > 0.9999
        )


@pytest.mark.parametrize("classes", [[0, 1, 2], [0, 2]])
def test_the_stored_trees_are_scikit_learns(classes):
    learner, rows = LEARNERS[5], np.isin(TRUTH, classes)
    trained = learner.trained(rows, LIKELIHOOD)
    ours = softmax(learner.term_of(trained).logits(TASK.features)[:, classes], axis=1)
    np.testing.assert_allclose(ours, trained.predict_proba(learner.inputs), atol=1e-4)


def test_only_a_skewed_column_is_bent_and_it_becomes_its_logarithm():
    normal = np.random.default_rng(0).standard_normal((500, 3)).astype(np.float32)
    values = np.column_stack([np.exp(2 * normal[:, 0]), normal[:, 1], normal[:, 2] > 1])
    bent = scaled(scalings(values)["unskewed"], values)
    for column, wanted in zip(bent.T, (normal[:, 0], *values.T[1:]), strict=True):
        assert np.corrcoef(column, wanted)[0, 1] > 0.99
    assert "unskewed" not in scalings(normal)


def test_the_written_out_gradient_is_that_of_the_forward_loss():
    generator = np.random.default_rng(0)
    logits = 8 * generator.standard_normal((2, 1, 5, 7), np.float32)
    weights = generator.random((2, 7), np.float32)
    likelihood = generator.random((1, 5, 7), np.float32) ** 8 + 1e-6

    def loss(own, weights):
        return weights @ jax.vmap(forward_loss, 1)(own[0], likelihood[0])

    expected = jax.vmap(jax.value_and_grad(loss))(logits, weights)
    chex.assert_trees_all_close(
        _forward_losses_and_gradients(logits, weights, likelihood), expected, rtol=1e-5, atol=1e-5
    )
