"""Each theorem takes the function that it is about, so that it can also be shown a broken one."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import Phase, given, settings, strategies

from ifnoise_jax import core
from tests.helpers import K, distributions, labels, logit_vectors, matrices

sigmas, correlations = strategies.floats(0.0625, 1, width=32), strategies.floats(-0.875, 0.875, width=32)
THEOREMS = []


def theorem(function, broken, *inputs):
    def register(claim):
        THEOREMS.append(pytest.param(claim, function, broken, strategies.tuples(*inputs), id=claim.__name__))
        return claim

    return register


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=2e-4, rtol=2e-4)


@theorem(core.min_norm_ptm, jnp.outer, distributions, distributions)
def eq_8_meets_its_constraint(ptm, probs, label_shares):
    close(ptm(probs, label_shares) @ label_shares, probs)


@theorem(core.min_norm_ptm, lambda p, r: jnp.outer(p, jnp.ones(K)), distributions, distributions)
def eq_8_is_the_least_norm_solution(ptm, probs, label_shares):
    solved = np.linalg.lstsq(np.kron(np.eye(K), label_shares), probs, rcond=None)[0]
    close(ptm(probs, label_shares), solved.reshape(K, K))


@theorem(core.bayes_posterior_matrix, lambda p, t: t / t.sum(0), distributions, matrices, logit_vectors)
def reweight_risk_equals_the_clean_risk(posterior_of, truth, transition, logits):
    losses = jax.vmap(core.posterior_reweight_loss, (None, 1))(logits, posterior_of(truth, transition))
    close(truth @ transition @ losses, -truth @ jax.nn.log_softmax(logits))


@theorem(core.posterior_reweight_loss, lambda z, w: -w @ z, labels, labels, matrices, logit_vectors)
def reweight_loss_on_an_anchor_is_the_clean_loss(loss, true_label, label, transition, logits):
    column = core.bayes_posterior_matrix(jnp.eye(K)[true_label], transition)[:, label]
    close(loss(logits, column), core.cross_entropy(logits, true_label))


@theorem(
    core.posterior_forward_loss, lambda z, w: -jnp.log(jax.nn.softmax(z) @ w / K), labels, labels, matrices
)
def a_perfect_classifier_has_no_forward_loss(loss, true_label, label, transition):
    truth = jnp.eye(K)[true_label]
    close(loss(50 * truth, core.bayes_posterior_matrix(truth, transition)[:, label]), 0)


@theorem(
    core.posterior_forward_loss, lambda z, w: -jnp.log(jax.nn.softmax(z) @ w**2), logit_vectors, distributions
)
def forward_is_at_most_reweight(loss, logits, column):
    assert loss(logits, column) <= core.posterior_reweight_loss(logits, column) + 1e-5


@theorem(core.kalman_gain, lambda t, w, c: t / (t + w), sigmas, sigmas, correlations)
def the_gain_minimises_eq_21(gain_of, sigma_t, sigma_w, correlation):
    gain, grid = gain_of(sigma_t, sigma_w, correlation), np.linspace(0, 1, 501)
    errors = (
        (1 - grid) ** 2 * sigma_t
        + grid**2 * sigma_w
        + 2 * grid * (1 - grid) * correlation * np.sqrt(sigma_t * sigma_w)
    )
    assert 0 <= gain <= 1
    close(core.fusion_error(gain, sigma_t, sigma_w, correlation), errors.min())


@theorem(core.kalman_gain, lambda t, w, c: w / (t + w), sigmas, sigmas, correlations)
def fusing_is_no_worse_than_either_matrix(gain_of, sigma_t, sigma_w, correlation):
    gain = gain_of(sigma_t, sigma_w, correlation)
    assert core.fusion_error(gain, sigma_t, sigma_w, correlation) <= min(sigma_t, sigma_w) + 1e-6


@theorem(core.uncertainty, lambda m, p: (p @ m).sum() - jnp.linalg.norm(p @ m), matrices, distributions)
def uncertainty_is_the_covariance_trace(uncertainty, matrix, probs):
    pushed = matrix.T @ probs
    close(uncertainty(matrix, probs), np.trace(np.diag(pushed) - np.outer(pushed, pushed)))


@theorem(core.revise_transition, lambda t, s: (t + s) / (t + s).sum(0), matrices)
def zero_slack_leaves_t(revise, transition):
    close(revise(transition, jnp.zeros((K, K))), transition)


@theorem(core.revise_ptm_column, lambda w, s: jax.nn.softmax(w + s), distributions)
def zero_slack_leaves_the_ptm(revise, column):
    close(revise(column, jnp.zeros(K)), column)


@theorem(core.total_variation, lambda p, q: jnp.abs(p - q).min(), matrices, distributions, distributions)
def a_transition_contracts_total_variation(distance, transition, first, second):
    assert distance(first @ transition, second @ transition) <= distance(first, second) + 1e-6


def _regularizer(probs):
    return core.pairwise_total_variation(jax.random.key(0), probs, 64)


@theorem(_regularizer, lambda probs: -_regularizer(probs), matrices, matrices, matrices)
def the_regulariser_prefers_the_true_factorisation(regularizer, truth, first, second):
    blurred = truth @ first
    close(blurred @ second, truth @ (first @ second))
    assert regularizer(truth) >= regularizer(blurred) - 1e-6


@theorem(
    core.fused_column, lambda z, y, column, pushed, c: column, logit_vectors, labels, matrices, correlations
)
def the_fused_column_is_the_fused_matrixs(column_of, logits, label, transition, correlation):
    column = column_of(logits, label, transition[:, label], jax.nn.softmax(logits) @ transition, correlation)
    close(column, core.fused_matrix(logits, label, transition, correlation)[:, label])


@theorem(core.bayes_posterior, jnp.multiply, distributions, matrices, labels)
def the_bayes_column_is_the_bayes_matrixs(column_of, probs, transition, label):
    close(column_of(probs, transition[:, label]), core.bayes_posterior_matrix(probs, transition)[:, label])


@theorem(
    core.Transition.push,
    lambda t, p: t.matrix() @ p,
    strategies.lists(matrices, min_size=K, max_size=K),
    distributions,
    distributions,
)
def a_mixtures_vectors_are_its_matrixs(push, bases, weights, probs):
    transition, matrix = core.Transition(jnp.array(bases), weights), np.einsum("r,rij->ij", weights, bases)
    close(push(transition, probs), matrix.T @ probs)
    close(transition.column(1), matrix[:, 1])


def check(claim, function, inputs):
    @settings(phases=[Phase.generate], report_multiple_bugs=False)
    @given(inputs)
    def holds(arguments):
        claim(function, *arguments)

    holds()


@pytest.mark.parametrize("claim, function, broken, inputs", THEOREMS)
def test_a_broken_formula_is_caught(claim, function, broken, inputs):
    with pytest.raises(AssertionError):
        check(claim, broken, inputs)


class TestTheorems(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True, with_pmap=True)
    def test_every_theorem_holds(self):
        for case in THEOREMS:
            claim, function, _, inputs = case.values
            check(claim, self.variant(function), inputs)
