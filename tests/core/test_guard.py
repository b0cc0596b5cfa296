import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ifnoise_jax import core
from ifnoise_jax.core.floor import fit_floor
from ifnoise_jax.label_models.floor import floor_statistics, probability_of_floor


@jax.jit
def evidence_of(logits, labels):
    tally = core.empty_tally(logits.shape[1])
    return core.weigh_evidence(core.update_tally(tally, logits, labels, jnp.ones(len(labels)), 1.0))


def two_classes(gap, share=0.5, flips=0.0, rows=20_000):
    """The true log odds of two Gaussian classes, their labels and the truth."""
    random = np.random.default_rng(0)
    truth = (random.random(rows) < share).astype(int)
    odds = gap * (random.standard_normal(rows) + gap * truth) - gap**2 / 2 + np.log(share / (1 - share))
    return jnp.asarray(np.stack([0 * odds, odds], 1)), truth ^ (random.random(rows) < flips), truth


def test_a_tally_counts_the_hand_worked_batch():
    logits = jnp.array([[3.0, 0, 0], [1, 0, 0], [0, 2, 1], [0, 9, 0]])
    labels, weights = jnp.array([0, 2, 0, 1]), jnp.array([1.0, 1, 1, 0])
    tally = core.update_tally(core.empty_tally(3), logits, labels, weights, 0.5)
    sure = [[1, 0, 0], [1, 0, 0], [0, 0, 0]]  # the second row's margin is below its class's mean of 2
    wanted = core.Tally([2, 1, 0], [1, 0, 0], [4, 1, 0], [2, 0, 1], sure, [2, 1, 0], [10, 1, 0], [2, 1, 0])
    # The margins lie 0.98, -0.98 and 0.1 deviations from their classes' means.
    wanted = wanted._replace(curve=[[0, 0, 1, 0, 1, 0, 1, 0], [0, 0, 1, 0, 0, 0, 0, 0]])
    for found, each in zip(tally, wanted, strict=True):
        np.testing.assert_array_equal(found, each)
    faded = core.update_tally(tally, logits, labels, 0 * weights, 0.5)
    np.testing.assert_array_equal(faded.sure, np.array(sure) / 2)


def test_distinct_classes_with_wrong_labels_are_trusted_and_give_their_t():
    evidence = evidence_of(*two_classes(gap=5, flips=0.3)[:2])
    np.testing.assert_allclose(evidence.transition, [[0.7, 0.3], [0.3, 0.7]], atol=0.02)
    np.testing.assert_allclose(evidence.trust, 1, atol=1e-3)
    assert abs(evidence.floor[0] - 0.3) < 2 * evidence.floor[1] < 0.05


@pytest.mark.parametrize("gap, share", [(2, 0.5), (3, 0.05)])
def test_a_networks_own_mistakes_are_not_noise_and_earn_no_trust(gap, share):
    logits, labels, _ = two_classes(gap, share)
    assert core.counted_transition(logits.argmax(1), jnp.eye(2)[labels])[1, 0] > 0.12
    evidence = evidence_of(logits, labels)
    np.testing.assert_allclose(evidence.transition, np.eye(2), atol=0.01)
    assert evidence.trust.max() < 0.05


@pytest.mark.parametrize("rows, least, most", [(20_000, 0.33, 0.45), (100, 0, 0.3)])
def test_a_rare_classs_own_floor_is_corrected_as_far_as_its_rows_show_it(rows, least, most):
    logits, _, truth = two_classes(gap=7, share=0.02, rows=rows)
    labels = truth * (np.cumsum(truth) % 5 > 1)  # two in five are missed
    transition = evidence_of(logits, labels).transition
    assert least <= transition[1, 0] <= most and transition[0, 1] < 0.01


def test_a_weak_network_is_told_from_a_strong_one_under_heavy_noise():
    weak, strong = two_classes(gap=0.4), two_classes(gap=5, flips=0.4)
    for logits, labels, _ in (weak, strong):
        assert np.mean(logits.argmax(1) == labels) == pytest.approx(0.59, abs=0.02)
    assert evidence_of(*weak[:2]).learnt == 0 and evidence_of(*strong[:2]).learnt > 0.999


def test_a_class_that_is_never_predicted_falls_short_and_is_not_trusted():
    truth = np.arange(3000) % 3
    evidence = evidence_of(5 * jnp.eye(3)[np.minimum(truth, 1)], truth)
    assert evidence.shortfall[2] > 4 and not evidence.shortfall[1] and not evidence.trust[2]


def test_false_alarms_do_not_add_to_the_share_that_a_rare_class_is_due():
    # The shares, smoothed, are 0.96 and 0.06. Their logs' variance of 1.92 gives an evenness of 0.094, which
    # draws the rare one up to 0.075: a shortfall of log 1.5. Its labels' share of 0.23 would give log 4.6.
    evidence = evidence_of(*two_classes(gap=6, share=0.05, flips=0.2, rows=400_000)[:2])
    assert evidence.shortfall[1] == pytest.approx(np.log(1.5), abs=0.05)
    assert evidence.evenness == pytest.approx(0.094, abs=0.01)


def test_a_confident_row_is_not_sharpened_against_an_untrusted_rival():
    probs = jax.nn.softmax(jnp.array([30.0, 0, -30]))
    assert core.row_trust(probs, jnp.array([1.0, 0, 1])) < 1e-3
    assert core.row_trust(probs, jnp.array([1.0, 1, 0])) == pytest.approx(1)


@given(seed=st.integers(0, 1000), scale=st.sampled_from([0.0, 1.0, 1e4]), order=st.permutations(range(4)))
def test_any_batch_gives_valid_evidence_that_follows_a_renaming_of_the_classes(seed, scale, order):
    random, order = np.random.default_rng(seed), np.array(order)
    labels = random.integers(4, size=64)
    logits = jnp.asarray(scale * (random.standard_normal((64, 4)) + 2 * np.eye(4)[labels]))
    found = evidence_of(logits, labels)
    chex.assert_tree_all_finite(found)
    np.testing.assert_allclose(found.transition.sum(1), 1, atol=1e-5)
    assert found.transition.min() >= 0 and 0 <= found.trust.min() <= found.trust.max() <= 1
    if scale:  # ties go to the first class
        renamed = evidence_of(logits[:, order], np.argsort(order)[labels])
        wanted = found.transition[order][:, order], found.trust[order], found.shortfall[order]
        chex.assert_trees_all_close(
            tuple(renamed), (*wanted, found.evenness, found.learnt, found.floor), atol=1e-3
        )


def test_a_masked_class_leaves_the_tally_finite():
    logits = jnp.array([[0.0, -jnp.inf], [1, 0]])
    chex.assert_tree_all_finite(evidence_of(logits, jnp.array([0, 1])))


@pytest.mark.parametrize("estimator", ["anchors", "dual-t", "parts"])
def test_no_estimator_invents_noise_in_a_rare_class_with_clean_labels(estimator):
    logits, labels, _ = two_classes(gap=3, share=0.05)
    probs = jax.nn.softmax(logits)
    matrix = core.anchor_transition(probs)
    if estimator == "dual-t":
        matrix = core.dual_transition(probs, jnp.eye(2)[labels])
    elif estimator == "parts":
        weights = jnp.asarray(np.random.default_rng(1).dirichlet(np.full(4, 5), len(labels)))
        matrix = core.part_dependent_bases(probs, weights, matrix).mean(0)
    # The classes overlap, so each factor of an estimate keeps about 0.05; dual-t has two.
    np.testing.assert_allclose(matrix, np.eye(2), atol=0.12 if estimator == "dual-t" else 0.1)
    assert core.anchor_transition(probs, 85)[1, 0] > 0.8  # the rule for even classes


@pytest.mark.parametrize("floor, slope, exponent", [(0, 0.5, 2), (0.2, 0.4, 3), (0.45, 0.02, 1.2)])
def test_the_online_floor_finds_a_planted_one_and_agrees_with_the_audits(floor, slope, exponent):
    ranks = (np.arange(20_000) + 0.5) / 20_000
    disagrees = np.random.default_rng(0).random(len(ranks)) < floor + slope * ranks**exponent
    fitted = fit_floor(jnp.full(8, 2500.0), jnp.array(disagrees.reshape(8, -1).sum(1), float))
    assert fitted.mean == pytest.approx(floor, abs=0.03)
    in_batch = probability_of_floor(floor_statistics(ranks, disagrees, np.full(len(ranks), 0.4)), 0.25)
    np.testing.assert_allclose([fitted.above(0.1), in_batch], floor > 0.1, atol=0.05)


def test_rows_that_come_again_are_no_new_evidence():
    logits, labels, _ = two_classes(gap=5, flips=0.3, rows=200)
    once = core.update_tally(core.empty_tally(2), logits, labels, jnp.ones(200), 1.0)
    often = core.update_tally(core.empty_tally(2), logits, labels, jnp.full(200, 50.0), 1.0)
    np.testing.assert_allclose(
        core.weigh_evidence(often, distinct_rows=200).floor, core.weigh_evidence(once).floor, atol=1e-3
    )


def test_the_counts_keep_their_proportions_past_what_float32_can_count():
    labels = (np.arange(32_768) % 64 == 0).astype(int)
    logits = 5 * jnp.eye(2)[labels]

    def step(_, tally):
        return core.update_tally(tally, logits, labels, jnp.ones(len(labels)), 1.0)

    tally = jax.lax.fori_loop(0, 700, step, core.empty_tally(2))
    for counts in (tally.predicted, tally.labelled, tally.sure.diagonal()):
        assert counts[0] / counts[1] == pytest.approx(63, rel=1e-4)
