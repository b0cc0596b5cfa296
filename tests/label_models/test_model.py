"""The noise model alone."""

import dataclasses

import numpy as np
import pytest
from scipy.special import log_softmax

from ifnoise_jax import core
from ifnoise_jax.core.counting import add_confusions
from ifnoise_jax.label_models import confusion, em
from ifnoise_jax.label_models.blocks import Block
from ifnoise_jax.label_models.confusion import ConfusionModel
from ifnoise_jax.label_models.em import fit_noise_model
from ifnoise_jax.label_models.interface import KnownLikelihood, LabelModel, Opinion, Params
from ifnoise_jax.label_models.mixture import MixtureParams
from ifnoise_jax.rows.labels import Votes
from tests.helpers import blobs, flipped

FEATURES, TRUTH = blobs(900, gap=2.5)
GIVEN, LOGITS = flipped(TRUTH), log_softmax(2.5 * FEATURES[:, :3], axis=1)
LABELS = ConfusionModel.of(Votes.from_columns(GIVEN[:, None]), 3)


def test_the_counter_is_the_same_in_numpy_and_in_jax():
    arguments = np.array([[0], [1], [1]]), np.array([[1, 1], [0, 1], [0, 0]]), np.array([1.0, 0.5])
    for zeros in (np.zeros((2, 2)), core.pair_matrix(2, 0.0) * 0):
        assert add_confusions(zeros, *arguments).tolist() == [[0, 1.5], [2.5, 0.5]]


def test_a_likelihood_worked_by_hand(monkeypatch):
    monkeypatch.setattr(confusion, "_RATE_SHRINKAGE", 0)
    labels, classes = (
        ConfusionModel.of(Votes.from_columns(np.array([[0], [0], [0], [1], [1], [1]])), 2),
        np.arange(2)[:, None],
    )
    truth = np.eye(2)[[0, 0, 0, 0, 1, 1]].T
    params = labels.update(Params((), (1.0, 1.0)), labels.statistics(classes, truth))
    assert (rate := params.summary.noise_rate) == pytest.approx(1.5 / 7)
    # The prior is one wrong label in 14 / 3. Class 0 has one in four; without the fourth row, none in three.
    new, counted = (np.exp(labels.log_likelihood(params, classes, rate, own))[:, 3] for own in (None, truth))
    np.testing.assert_allclose(new, [2 / (4 + 14 / 3), 1 - 1 / (2 + 14 / 3)], 1e-5)
    np.testing.assert_allclose(counted, [1 / (3 + 14 / 3), new[1]], 1e-5)


def test_the_members_of_the_evidence_multiply():
    first, second = np.log([[0.8], [0.4]]), np.log([[0.1], [0.6]])
    block = Block.whole(
        [np.log([[0.25, 0.75]])], [KnownLikelihood(first), KnownLikelihood(second), Opinion(first)]
    )
    account = MixtureParams(0.0, np.array([1, 2]), np.zeros(3), (Params((), ()),) * 3)
    joint = np.array([0.25 * 0.8 * 0.1 * 0.8**2, 0.75 * 0.4 * 0.6 * 0.4**2])
    np.testing.assert_allclose(account.posterior(block, True)[:, 0], joint / joint.sum(), 1e-5)


@pytest.mark.parametrize("rows_to_fit", [900, 300])
def test_it_finds_the_rate_and_each_opinions_worth_and_judges_new_rows(rows_to_fit, monkeypatch):
    monkeypatch.setattr(em, "_ROWS_TO_FIT", rows_to_fit)
    useless = Opinion(np.random.default_rng(0).standard_normal((3, 900), np.float32))
    block = Block.whole([LOGITS], [LABELS, useless])
    model = fit_noise_model(block.take(slice(600)))
    assert (
        model.likeliest.noise_rate == pytest.approx(0.2, abs=0.04)
        and model.likeliest.weights[1] < 0.15 * model.likeliest.weights[0]
    )
    assert model.likeliest.label_params[0].statistics[0].sum() == pytest.approx(600)
    assert np.mean(model.posterior(block.take(slice(600, None)), False).argmax(0) == TRUTH[600:]) > 0.95


def test_a_kind_of_evidence_is_added_without_editing_the_package():
    @dataclasses.dataclass
    class NotThis(LabelModel):
        ruled_out: np.ndarray

        def take(self, rows):
            return NotThis(self.ruled_out[rows])

        def log_likelihood(self, params, classes, noise_rate, counted=None):
            return -20.0 * (classes == self.ruled_out)

    blocks = [Block.whole([LOGITS], [LABELS, *more]) for more in ([], [NotThis((TRUTH + 1) % 3)])]
    without, with_it = (np.mean(fit_noise_model(each).posterior(each).argmax(0) != TRUTH) for each in blocks)
    assert with_it < 0.7 * without


def test_predictions_that_know_nothing_are_no_signal():
    assert not fit_noise_model(
        Block.whole([LOGITS[::-1][np.random.default_rng(0).permutation(900)]], [LABELS])
    ).has_signal


def test_em_that_runs_out_of_steps_says_so(monkeypatch, caplog):
    caplog.set_level("INFO", "ifnoise_jax")
    block = Block.whole([LOGITS], [LABELS])
    assert fit_noise_model(block).converged and not caplog.text
    monkeypatch.setattr(em, "_MAX_ITERATIONS", 1)
    assert not fit_noise_model(block).converged and "did not converge in 1 steps" in caplog.text
