"""States that releases 0.2 and 0.3 saved, by pickle and by Flax, after 30 steps of `steps_from`."""

import pickle
from pathlib import Path

import chex
import jax
import numpy as np
import pytest
from flax import serialization

from ifnoise_jax import InputError, core, make_correction

STORED = Path(__file__).parent / "corrections"
TRUTH, ROWS, KEY = np.arange(60) % 3, np.arange(60), jax.random.key(0)
LOGITS = (6 * np.eye(3)[TRUTH] + np.sin(np.arange(180) ** 2).reshape(60, 3)).astype(np.float32)
GIVEN, FEATURES = (TRUTH + (ROWS % 4 == 0)) % 3, np.abs(LOGITS)


def correction_of(method, **more):
    return make_correction(method, num_classes=3, steps=40, batch_size=60, num_rows=60, **more)


def steps_from(correction, state, count):
    step = jax.jit(correction.loss)
    for _ in range(count):
        if any(stage.needs_estimate and stage.first_step == state.step for stage in correction.stages):
            state = correction.estimate(KEY, state, LOGITS, GIVEN, features=FEATURES)
        loss, state = step(KEY, state, LOGITS, GIVEN, features=FEATURES, rows=ROWS)
    return loss, state


def saved_forms(method, folder=STORED):
    pickled = pickle.loads((folder / f"{method}.pickle").read_bytes())
    by_flax = serialization.msgpack_restore((folder / f"{method}.msgpack").read_bytes())
    return pickled, by_flax, jax.tree.leaves(pickled)


@pytest.mark.parametrize(
    "method", ["tvd", *(pytest.param(each, marks=pytest.mark.slow) for each in ("tv-if", "if-f-v"))]
)
def test_a_state_from_before_the_guard_goes_on_under_it_with_its_matrix(method):
    correction, forms = correction_of(method), saved_forms(method)
    states = [correction.restore(each) for each in forms]
    chex.assert_trees_all_equal(*states)
    assert states[0].step == 30 and states[0].stage == forms[0].stage
    chex.assert_trees_all_equal(states[0].methods[-1][0].learned, forms[0].methods[-1][0].learned)
    loss, state = steps_from(correction, states[0], 1)
    assert np.isfinite(loss)
    assert core.average_total_variation(correction.matrix(state), core.pair_matrix(3, 0.25)) < 0.1


@pytest.mark.slow
@pytest.mark.parametrize(
    "method, more", [("elr", {}), ("tvd", {"published": True}), ("if-f-v", {"published": True})]
)
def test_an_unchanged_method_goes_on_with_the_releases_loss(method, more):
    correction = correction_of(method, **more)
    wanted = float((STORED / f"{method}_loss_at_35.txt").read_text())
    tolerance = 0.02 if method == "tvd" else 1e-4  # its pairs are other draws than the release's
    for saved in saved_forms(method):
        assert steps_from(correction, correction.restore(saved), 5)[0] == pytest.approx(wanted, abs=tolerance)


def test_todays_state_is_restored_as_it_is_and_anothers_is_refused():
    correction = correction_of("tvd")
    state = steps_from(correction, correction.init(0), 3)[1]
    for saved in (state, serialization.to_state_dict(state), jax.tree.leaves(state)):
        chex.assert_trees_all_equal(correction.restore(saved), state)
    four_classes = make_correction("tvd", num_classes=4, steps=40, batch_size=60)
    for other, saved in ((correction_of("tv-if"), state), (four_classes, saved_forms("tvd")[0])):
        with pytest.raises(InputError, match="not a state of this correction"):
            other.restore(saved)


@pytest.mark.parametrize(
    "method", ["tvd", *(pytest.param(each, marks=pytest.mark.slow) for each in ("tv-if", "if-f-v", "elr"))]
)
def test_a_state_of_release_3_goes_on_with_its_matrix(method):
    correction = correction_of(method)
    states = [correction.restore(each) for each in saved_forms(method, STORED / "release3")]
    chex.assert_trees_all_equal(*states)
    wanted = np.loadtxt(STORED / "release3" / f"{method}_matrix.txt")
    np.testing.assert_allclose(correction.matrix(states[0]), wanted, atol=0.08)  # 60 rows show it only so far
    loss, state = steps_from(correction, states[0], 2)
    assert np.isfinite(loss) and state.step == 32


def test_a_state_of_format_4_goes_on_with_its_matrix():
    correction = correction_of("tvd")
    for saved in saved_forms("tvd", STORED / "format4"):
        state = correction.restore(saved)
        np.testing.assert_allclose(
            correction.matrix(state), np.loadtxt(STORED / "format4" / "tvd_matrix.txt"), atol=1e-4
        )
        assert state.step == 30
