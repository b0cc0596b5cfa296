"""The guard corrects what a floor shows, says when it cannot tell, and no batch can spoil its state."""

import functools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from ifnoise_jax import InputError, core, make_correction, train
from ifnoise_jax.training.noise_report import noise_of
from tests.helpers import blobs, flipped

RANDOM, KEY = np.random.default_rng(0), jax.random.key(0)
TRUTH = RANDOM.integers(3, size=1000)
LOGITS = (6 * np.eye(3)[TRUTH] + RANDOM.normal(size=(1000, 3))).astype(np.float32)
GIVEN, ROWS = flipped(TRUTH, 0.3), np.arange(1000)


@functools.cache
def made(steps=100, method="tvd", num_classes=3):
    correction = make_correction(method, num_classes=num_classes, steps=steps, batch_size=1000, num_rows=1000)
    return correction, jax.jit(correction.loss)


def after(count, state=None, logits=LOGITS, labels=GIVEN, steps=100, weights=1.0):
    correction, step = made(steps)
    state = correction.init(KEY) if state is None else state
    for _ in range(count):
        loss, state = step(KEY, state, logits, labels, rows=ROWS, weights=np.ones(1000) * weights)
    return loss, state


@functools.cache
def set_aside():
    correction, step = made()
    state = correction.init(KEY)
    gradient = jax.grad(lambda logits: step(KEY, state, logits, GIVEN, rows=ROWS, weights=np.ones(1000))[0])(
        LOGITS
    )
    return ~np.asarray(gradient).any(1)


def test_a_floor_is_shown_with_its_size():
    noise = after(30)[1].noise
    assert noise.is_shown and noise.low < 0.3 < noise.high < 0.4 and noise.memorising < 0.5
    assert noise.held_out_accuracy == pytest.approx(np.mean((GIVEN == TRUTH)[set_aside()]), abs=1e-3)


def test_labels_that_follow_the_networks_own_odds_leave_the_loss_as_cross_entropy():
    logits = (2 * RANDOM.normal(size=(1000, 3)) + [2, 0, 0]).astype(np.float32)
    labels = np.argmax(logits + RANDOM.gumbel(size=logits.shape), 1)
    loss, state = after(30, logits=logits, labels=labels)
    plain = optax.softmax_cross_entropy_with_integer_labels(logits, labels)[~set_aside()].mean()
    assert np.mean(logits.argmax(1) != labels) > 0.15 and not state.noise.is_shown
    assert float(loss) == pytest.approx(float(plain), abs=1e-3)


def test_the_matrix_is_held_once_the_training_rows_are_learnt_by_heart():
    is_aside = set_aside()
    assert 45 <= is_aside.sum() <= 55
    memorised = np.where(
        is_aside[:, None], LOGITS, 6 * np.eye(3)[GIVEN] + RANDOM.normal(size=(1000, 3))
    ).astype(np.float32)
    state = after(30, after(30)[1], logits=memorised)[1]
    assert state.noise.memorising > 0.9 and state.noise.share > 0.15


@pytest.mark.parametrize("bad", ["NaN", "infinite", "all masked", "weight", "label"])
def test_a_bad_row_shows_in_the_loss_and_never_enters_the_state(bad):
    before, is_first = after(10)[1], ROWS == 0
    values = {"NaN": np.nan, "infinite": np.inf, "all masked": -np.inf}
    logits = np.where(is_first[:, None], values.get(bad, LOGITS), LOGITS).astype(np.float32)
    loss, state = after(
        1,
        before,
        logits,
        GIVEN + 9 * is_first * (bad == "label"),
        weights=np.where(is_first & (bad == "weight"), np.nan, 1),
    )
    assert np.isnan(loss)
    chex.assert_trees_all_close(state, after(1, before, weights=~is_first)[1], rtol=1e-5)


def test_a_run_of_no_fixed_length_learns_the_noise_and_goes_on():
    state = after(20, steps=None)[1]
    late = after(5, state._replace(step=jnp.int32(10**6)), steps=None)[1]
    for each in (state, late):
        assert core.average_total_variation(made(None)[0].matrix(each), core.pair_matrix(3, 0.3)) < 0.06


def test_a_state_of_another_method_or_a_later_release_is_refused():
    plain, robust = (make_correction(name, num_classes=3, steps=10, batch_size=4) for name in ("ce", "gce"))
    state = robust.init(0)
    for saved in (state, jax.tree.leaves(state)):
        with pytest.raises(InputError, match="not a state of this correction"):
            plain.restore(saved)
    with pytest.raises(InputError, match="newer"):
        robust.restore(state._replace(kind=state.kind + np.array([1, 0])))


def test_a_run_that_could_not_tell_says_so():
    features, truth = blobs(600, gap=1.0)
    with pytest.warns(UserWarning, match="could not tell wrong labels from hard rows"):
        result = train(0, features, truth, "tvd", "linear", epochs=6)
    assert result.noise.low == 0 and not result.noise.is_shown and result.transition_source == "not shown"
    assert np.diag(result.transition_matrix).mean() < 0.99


@pytest.mark.slow
def test_a_wide_head_counts_compactly_and_still_gives_a_whole_matrix():
    correction, step = made(100, "tvd", 600)
    truth = np.arange(1000) % 600
    state = correction.init(KEY)
    for seed in range(40):
        random = np.random.default_rng(seed)
        logits = (9 * np.eye(600)[truth] + random.normal(size=(1000, 600))).astype(np.float32)
        state = step(KEY, state, logits, (truth + (random.random(1000) < 0.3)) % 600)[1]
    assert isinstance(state.methods[0][0].shared.tally.sure, core.CompactMatrix)
    assert np.diag(correction.matrix(state)).mean() == pytest.approx(0.7, abs=0.04)


def test_a_floor_that_the_loss_has_not_yet_used_is_reported():
    state = after(30)[1].methods[0][0]
    reading, matrix, source = noise_of(state, jnp.eye(3), "method")
    assert reading.is_shown and source == "noise floor"
    assert core.average_total_variation(matrix, core.pair_matrix(3, 0.3)) < 0.06


@pytest.mark.slow
def test_train_reports_a_whole_matrix_for_a_wide_head():
    features, truth = blobs(1800, 600, 16, gap=20)
    matrix = train(0, features, truth, "tv-if", "linear", epochs=2).transition_matrix
    np.testing.assert_allclose(matrix.sum(1), np.ones(600), atol=1e-4)
