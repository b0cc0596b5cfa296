"""Hand-worked values, and the traps in the original programs."""

from math import log

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from ifnoise_jax import core
from ifnoise_jax.methods.forward import damped_inverse

P = jnp.array([0.75, 0.25])
Z = jnp.log(P)
T = jnp.array([[0.8, 0.2], [0.4, 0.6]])  # T^T p = (0.7, 0.3)
KEY = jax.random.key(0)

WORKED = {
    "cross-entropy": (lambda: core.cross_entropy(Z, 1), log(4)),
    "forward": (lambda: core.forward_loss(Z, T[:, 1]), -log(0.3)),
    "backward": (lambda: core.backward_loss(Z, jnp.array([1.5, -0.5])), 1.5 * log(4 / 3) - 0.5 * log(4)),
    "reweight": (lambda: core.reweight_loss(Z, 1, T[:, 1]), 0.25 / 0.3 * log(4)),
    "t-revision": (lambda: core.revision_loss(Z, 1, T[:, 1]), 0.25 / 0.3 * log(4)),
    "posterior reweight": (lambda: core.posterior_reweight_loss(Z, jnp.array([0.5, 0.5])), log(16 / 3) / 2),
    "ls": (lambda: core.label_smoothing_loss(Z, 0, 0.2), 0.9 * log(4 / 3) + 0.1 * log(4)),
    "mae": (lambda: core.mae_loss(Z, 0), 0.5),
    "gce": (lambda: core.gce_loss(Z, 1, 0.5), 1.0),
    "dmi": (lambda: core.dmi_loss(jnp.stack([Z, Z[::-1]]), jnp.eye(2)), -log(0.5 + 1e-3)),
    "elr target": (lambda: core.elr_target(jnp.zeros(2), Z, 0.6), [0.3, 0.1]),
    "elr": (lambda: core.elr_loss(Z, 0, jnp.array([0.3, 0.1]), 2.0), log(4 / 3) + 2 * log(0.75)),
    "plc relabels": (lambda: core.plc_loss(Z, 1, jnp.array([0.9, 0.1]), 0.3), log(4 / 3)),
    "plc keeps": (lambda: core.plc_loss(Z, 1, jnp.array([0.7, 0.3]), 0.3), log(4)),
    "cores": (lambda: core.cores_loss(Z, 0, jnp.array([0.5, 0.5]), 2.0), -log(4)),
    "cores sieve": (lambda: [core.cores_sieve(Z, 0), core.cores_sieve(Z, 1)], [1, 0]),
    "ilfc": (lambda: core.ilfc_loss(Z, 1, 0.9, jnp.array([0.8, 0.5]), 1 - jnp.eye(2)), -log(0.375)),
    "bayes": (lambda: core.bayes_posterior_matrix(P, T), [[6 / 7, 0.5], [1 / 7, 0.5]]),
    "gate": (lambda: [core.small_loss_gate(Z, 0), core.small_loss_gate(Z, 1)], [1, 0]),
    "gated ptm": (
        lambda: core.gated_ptm(core.min_norm_ptm(P, jnp.eye(2)[0]), True),
        [[0.875, 0], [0.125, 1]],
    ),
    "uncertainty": (lambda: core.uncertainty(T, P), 0.42),
    "gain of 0 / 0": (lambda: core.kalman_gain(0.0, 0.0), 0.5),
    # The gate is shut, so W[:, 1] = p, v = (0, 0.625), sigma(W) = 0.234375 and the gain is 0.42 / 0.654375.
    "fused": (lambda: core.fused_matrix(Z, 1, T)[:, 1], T[:, 1] + 0.42 / 0.654375 * (P - T[:, 1])),
    "slack": (lambda: core.revise_transition(T, jnp.array([[0.2, -0.5], [-1, -1]])), np.eye(2)),
    "estimation error": (lambda: core.estimation_error(T, 0, 1), 0.8),
    "matrix error": (lambda: core.average_total_variation(T, jnp.eye(2)), 0.3),
    "dirichlet": (lambda: core.dirichlet_update(10 * jnp.eye(2), jnp.ones((2, 2)), 0.9, 0.5)[0], [9.5, 0.5]),
    "confusion": (
        lambda: core.sampled_confusion(KEY, jnp.eye(2)[jnp.array([0, 0, 1])], jnp.array([0, 1, 1])),
        [[1, 1], [0, 1]],
    ),
    "pair2": (lambda: core.double_pair_matrix(10)[0, :3], [0.56, 0.38, 0.06]),
    "trid": (lambda: core.tridiagonal_matrix(10)[1, :3], [0.21, 0.58, 0.21]),
    "symm": (lambda: core.symmetric_matrix(3)[0], [0.5, 0.25, 0.25]),
    "idn": (lambda: core.instance_noise_row(jnp.array([9.0, log(3), 0]), 0, 0.4), [0.6, 0.3, 0.1]),
}


@pytest.mark.parametrize("name", WORKED)
def test_worked_value(name):
    compute, expected = WORKED[name]
    np.testing.assert_allclose(compute(), expected, rtol=1e-4, atol=1e-6)


def _fused(logits, label, column):
    return core.fused_column(logits, label, column, jax.nn.softmax(logits), 0.5)


LOSSES = {
    "forward": lambda z, y, t: core.forward_loss(z, t),
    "backward": lambda z, y, t: core.backward_loss(z, 2 * t - 0.5),
    "reweight": core.reweight_loss,
    "t-revision": core.revision_loss,
    "if-f": lambda z, y, t: core.posterior_forward_loss(z, _fused(z, y, t)),
    "if-r": lambda z, y, t: core.posterior_reweight_loss(z, _fused(z, y, t)),
    "bayes": lambda z, y, t: core.forward_loss(z, core.bayes_posterior(jax.nn.softmax(z), t)),
    "ls": lambda z, y, t: core.label_smoothing_loss(z, y),
    "mae": lambda z, y, t: core.mae_loss(z, y),
    "gce": lambda z, y, t: core.gce_loss(z, y),
    "elr": lambda z, y, t: core.elr_loss(z.astype(jnp.bfloat16), y, t),
    "cores": lambda z, y, t: core.cores_loss(z, y, t),
    "ilfc": lambda z, y, t: core.ilfc_loss(z, y, 0.0, t, 1 - jnp.eye(3)),
    "tv": lambda z, y, t: core.total_variation(jax.nn.softmax(z), t),
}


@pytest.mark.parametrize("name", LOSSES)
def test_finite_at_extreme_logits_and_zeros_in_t(name):
    extremes = jnp.array([[1e4, -1e4, 0], [-1e4, -1e4, 1e4], [1e4] * 3, [0, 0, 0]])
    function = jax.value_and_grad(LOSSES[name], (0, 2))
    for axes in ((0, None, None), (None, 0, None), (None, None, 0)):
        function = jax.vmap(function, axes)
    for values in jax.tree.leaves(jax.jit(function)(extremes, jnp.arange(3), jnp.eye(4, 3))):
        assert np.isfinite(values).all()


def test_forward_keeps_its_gradient_across_a_gap_of_200():
    np.testing.assert_allclose(
        jax.grad(core.forward_loss)(jnp.array([200.0, 0]), jnp.array([0.1, 0.9])), 0, atol=1e-6
    )
    np.testing.assert_allclose(
        jax.grad(core.forward_loss)(jnp.array([60.0, 0]), jnp.array([0, 1.0])), [1, -1], atol=1e-3
    )


def test_reweights_weight_is_constant_and_revisions_is_not():
    assert not jax.grad(core.reweight_loss, 2)(Z, 1, T[:, 1]).any()
    assert (jax.grad(core.revision_loss, 2)(Z, 1, T[:, 1]) < 0).all()


def test_an_empty_entry_can_grow_under_the_slack():
    assert (
        jax.grad(lambda slack: core.revise_transition(jnp.eye(2), slack)[0, 1])(jnp.zeros((2, 2)))[0, 1] > 0
    )


def test_backward_and_cores_are_bounded_below():
    sure = jnp.array([1e4, 0.0])
    assert core.backward_loss(sure, jnp.array([1.5, -0.5])) == pytest.approx(0.5 * log(1e-7))
    assert core.cores_loss(sure, 0, jnp.array([0.5, 0.5]), 2.0) == pytest.approx(log(1e-8), rel=1e-4)


def test_a_singular_t_is_damped_before_it_is_inverted():
    np.testing.assert_allclose(damped_inverse(T) @ T, np.eye(2), atol=1e-5)
    assert np.abs(damped_inverse(jnp.full((2, 2), 0.5))).max() < 4


def test_label_smoothing_spreads_over_all_classes_the_label_included():
    np.testing.assert_allclose(
        jax.grad(core.label_smoothing_loss)(jnp.log(jnp.array([0.9, 0.1])), 0, 0.2), 0, atol=1e-6
    )


def test_gce_runs_from_cross_entropy_to_half_mae():
    assert core.gce_loss(Z, 1, 1e-4) == pytest.approx(log(4), rel=1e-3)
    assert core.gce_loss(Z, 1, 1.0) == pytest.approx(float(core.mae_loss(Z, 1)) / 2)


def test_dmi_has_a_gradient_at_ten_classes_and_none_when_one_is_missing():
    labels = jnp.eye(10)[jnp.arange(128) % 10]
    assert jnp.abs(jax.grad(core.dmi_loss)(3 * labels, labels)).max() > 1e-3
    value, gradient = jax.value_and_grad(core.dmi_loss)(3 * labels[:9], labels[:9])
    assert value == 0 and not gradient.any()


def test_plc_keeps_the_label_of_a_row_never_seen():
    assert core.plc_relabel(jnp.zeros(3), 2, 0.3) == 2


def test_ilfc_applies_softmax_once():
    assert core.ilfc_loss(jnp.array([30.0, 0]), 0, 1.0, jnp.ones(2), 1 - jnp.eye(2)) == pytest.approx(
        0, abs=1e-6
    )


def test_dirichlet_draws_survive_zeros_and_have_the_right_mean():
    concentration = jnp.array([[6.0, 2, 0], [0, 0, 0], [0.01, 0.01, 0.01]])
    draws = jax.vmap(core.dirichlet_sample, (0, None))(jax.random.split(KEY, 2000), concentration)
    np.testing.assert_allclose(draws.sum(-1), 1, atol=1e-5)
    np.testing.assert_allclose(draws.mean(0), core.dirichlet_mean(concentration), atol=0.04)


def test_confusion_samples_predictions_instead_of_taking_the_argmax():
    counts = core.sampled_confusion(KEY, jnp.tile(P, (4000, 1)), jnp.zeros(4000, int))
    np.testing.assert_allclose(counts[:, 0] / 4000, P, atol=0.03)
