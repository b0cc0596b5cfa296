"""True labels, annotators and soft labels, in a user's loop and in `train`."""

import functools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from ifnoise_jax import InputError, make_correction, rows_to_check, train
from ifnoise_jax.label_models.online.dawid_skene import AnnotatorCounts
from ifnoise_jax.label_models.online.recalibration import Recalibration

KEY = jax.random.key(0)
ROWS = 600
GENERATOR = np.random.default_rng(0)
TRUTH = np.arange(ROWS) % 3
INPUTS = np.float32(3 * np.eye(3, 5)[TRUTH] + GENERATOR.normal(size=(ROWS, 5)))
MERGED = np.where(TRUTH == 2, 0, TRUTH)  # the labeller takes every 2 for a 0
KNOWN = np.where(np.arange(ROWS) < 45, TRUTH, -1)
LOGITS = jnp.asarray(GENERATOR.normal(size=(8, 3)), jnp.float32)


def correction_of(method="tvd", **more):
    return make_correction(method, **{"num_classes": 3, "steps": 200, "batch_size": ROWS, **more})


def fitted(correction, labels, outputs=3, as_logits=lambda scores: scores, **known):
    """A linear model's logits after 200 steps on all rows, and the state."""
    inputs = jnp.column_stack([INPUTS, np.ones(ROWS)])

    def step(carry, key):
        weights, state = carry

        def loss(weights):
            return correction.loss(key, state, as_logits(inputs @ weights), labels, features=INPUTS, **known)

        gradient, state = jax.grad(loss, has_aux=True)(weights)
        return (weights - 0.3 * gradient, state), None

    first = jnp.zeros((6, outputs)), correction.init(KEY)
    weights, state = jax.lax.scan(step, first, jax.random.split(KEY, 200))[0]
    return as_logits(inputs @ weights), state


def test_a_true_row_costs_its_cross_entropy_whatever_its_label():
    correction = correction_of("mae", steps=20)
    truth = jnp.arange(8) % 3
    loss, _ = correction.loss(KEY, correction.init(KEY), LOGITS, jnp.full(8, -1), true_labels=truth)
    assert loss == pytest.approx(optax.softmax_cross_entropy_with_integer_labels(LOGITS, truth).mean())


def test_with_no_true_label_known_the_result_is_the_same():
    correction = correction_of()
    plain, unknown = (
        fitted(correction, MERGED, **known) for known in ({}, {"true_labels": np.full(ROWS, -1)})
    )
    chex.assert_trees_all_close(plain, unknown, atol=1e-3, rtol=1e-3)


def test_a_few_true_labels_find_a_class_that_no_label_names():
    correction = correction_of(num_rows=ROWS)
    logits, state = fitted(correction, MERGED, true_labels=KNOWN, rows=np.arange(ROWS))
    assert np.mean(logits.argmax(1)[TRUTH == 2] == 2) > 0.85
    assert correction.matrix(state)[2, 0] > 0.9 and correction.matrix(state)[1, 1] > 0.9
    assert state.noise.is_shown and state.noise.low < 1 / 3 < state.noise.high
    verdicts = correction.judge(state, logits, MERGED, features=INPUTS)
    assert np.mean(verdicts.suggested == TRUTH) > 0.93


def test_judge_learns_from_true_labels_that_the_loss_never_met():
    correction = correction_of()
    logits, state = fitted(correction, MERGED)
    assert correction.judge(state, logits, MERGED).error_probability.mean() < 0.1
    known = np.where(np.arange(ROWS) < 120, TRUTH, -1)
    doubts = correction.judge(state, logits, MERGED, features=INPUTS, true_labels=known).error_probability
    assert doubts.mean() == pytest.approx(1 / 3, abs=0.05)
    np.testing.assert_array_equal(doubts[:120], TRUTH[:120] == 2)


def test_a_true_row_that_comes_again_is_counted_once():
    state = Recalibration.empty(3)
    taught = jax.jit(Recalibration.taught)
    for _ in range(3):
        state = taught(state, np.eye(3)[MERGED], INPUTS, KNOWN, np.ones(ROWS), np.arange(ROWS) * 1024)
    assert state.distinct == pytest.approx(45, abs=2)


def votes_of(truth, size):
    """One annotator who is always right, one who gives the next class, and one who guesses."""
    guesses = np.random.default_rng(1).integers(size, size=truth.shape)
    slips = np.where(np.random.default_rng(2).random(truth.shape) < 0.35, (truth + 1) % size, truth)
    return np.stack([truth, slips, guesses], -1)


def test_each_annotator_gets_a_matrix():
    correction = correction_of(num_annotators=3)
    votes = votes_of(TRUTH, 3)
    logits, state = fitted(correction, votes, annotators=np.arange(3))
    good, slipping, guessing = (correction.matrix(state, each) for each in range(3))
    assert good.diagonal().min() > 0.9 and np.abs(guessing - 1 / 3).max() < 0.12
    assert slipping[0, 1] == pytest.approx(0.35, abs=0.08) and slipping[0, 2] < 0.05
    assert np.mean(correction.judge(state, logits, votes, annotators=np.arange(3)).suggested == TRUTH) > 0.98


def test_an_annotators_matrix_by_hand():
    """Two right votes and a wrong one. The prior is worth eight votes at each level."""
    classes, labels = jnp.array([[0], [1], [0]]), jnp.array([[0], [1], [1]])
    counts = AnnotatorCounts.empty(2, 2, False).counted(
        0 * labels, labels, jnp.ones((3, 1)), classes, jnp.ones((3, 1)), 1
    )
    shared = (1 + 8 * 0.75) / (2 + 8)
    agreement = (2 + 8 * 0.75) / (3 + 8)
    skill = (2 + 8 * agreement) / (3 + 8)
    right, wrong = shared * skill / agreement, (1 - shared) * (1 - skill) / (1 - agreement)
    assert counts.matrix()[0, 0] == pytest.approx(shared)
    assert counts.matrix(0)[0, 0] == pytest.approx((1 + 8 * right / (right + wrong)) / (2 + 8))
    np.testing.assert_allclose(counts.matrix(1), counts.matrix(), 1e-6)


@pytest.mark.parametrize("size", [10, 1000, 32_000])
def test_the_state_of_ten_thousand_annotators_is_small(size):
    counts = jax.eval_shape(lambda: AnnotatorCounts.empty(10_000, size, size > 256))
    assert sum(4 * leaf.size for leaf in jax.tree.leaves(counts)) < 7e6


def test_a_large_head_takes_votes_and_true_labels():
    correction = correction_of(num_classes=6000, num_annotators=3)
    logits = jnp.zeros((2, 6000))
    known = {"annotators": np.arange(3), "true_labels": np.array([-1, 9])}
    gradient, _ = jax.jit(jax.grad(correction.loss, 2, has_aux=True))(
        KEY, correction.init(KEY), logits, np.array([[5, 7, 5], [5, 5, -1]]), **known
    )
    assert gradient.argmin(1).tolist() == [5, 9] and gradient[0, 5] < -0.49


@pytest.mark.parametrize("size", [3, 40])
def test_soft_labels_cost_their_cross_entropy_while_no_noise_is_shown(size):
    logits, soft = (GENERATOR.normal(size=(8, size)).astype(np.float32) for _ in range(2))
    soft = jax.nn.softmax(soft)
    correction = correction_of(num_classes=size)
    loss, _ = jax.jit(correction.loss)(KEY, correction.init(KEY), logits, soft)
    assert loss == pytest.approx(float(optax.softmax_cross_entropy(logits, soft).mean()), rel=1e-5)


def test_smoothing_is_not_counted_as_noise():
    correction = correction_of()
    _, state = fitted(correction, optax.smooth_labels(jax.nn.one_hot(TRUTH, 3), 0.3))
    assert state.noise.share < 0.02 and correction.matrix(state).diagonal().min() > 0.98


def test_pairs_learn_from_true_labels_and_annotators():
    truth = np.int32(INPUTS[:, 3] + INPUTS[:, 4] > 0)
    biased = np.int32(INPUTS[:, 3] > 0)
    correction = correction_of(num_classes=2, head="pairs", num_annotators=3)
    margins_of = functools.partial(fitted, correction, outputs=1, as_logits=lambda scores: scores[:, 0])
    margins, _ = margins_of(biased, true_labels=np.where(np.arange(ROWS) < 80, truth, -1))
    assert np.mean((margins < 0) == truth) > np.mean(biased == truth) + 0.1
    _, state = margins_of(votes_of(truth, 2), annotators=np.arange(3))
    assert [round(float(correction.matrix(state, each)[0, 1]), 1) for each in (0, 2)] == [0, 0.5]


def test_tags_learn_from_true_labels_and_annotators():
    truth = np.eye(3, dtype=int)[TRUTH]
    correction = correction_of(head="tags", num_annotators=3)
    logits, _ = fitted(correction, np.eye(3)[MERGED], true_labels=np.where(KNOWN[:, None] < 0, -1, truth))
    assert np.mean((logits > 0) == truth) > 0.93
    _, state = fitted(correction, votes_of(truth, 2), annotators=np.arange(3))
    assert (
        correction.matrix(state, 0)[:, 1, 1].min() > 0.9 > 0.65 > correction.matrix(state, 2)[:, 1, 1].max()
    )


@pytest.mark.parametrize(
    "known",
    [
        {"labels": np.zeros(8, int), "true_labels": np.arange(8)},
        {"labels": np.zeros((8, 2), int), "annotators": np.array([0, 3])},
        {"labels": -np.ones((8, 3), np.float32)},
    ],
)
def test_a_value_out_of_range_shows_in_the_loss_and_never_in_the_state(known):
    correction = correction_of("ce", num_annotators=3)
    loss, state = jax.jit(correction.loss)(KEY, correction.init(KEY), LOGITS, **known)
    assert np.isnan(loss)
    chex.assert_tree_all_finite(state)


def test_annotators_must_have_been_counted():
    correction = correction_of()
    with pytest.raises(InputError, match="num_annotators="):
        correction.loss(KEY, correction.init(KEY), LOGITS, np.zeros((8, 2), int), annotators=np.arange(2))


def test_every_row_is_as_likely_to_be_checked():
    doubts = np.linspace(0, 1, 10)
    drawn = np.array([rows_to_check(seed, doubts, 4) for seed in range(500)])
    assert np.abs(np.bincount(drawn.ravel()) / 500 - 0.4).max() < 0.07
    assert np.abs(doubts[drawn].mean(1) - 0.5).max() < 0.15 and all(len(set(each)) == 4 for each in drawn)


def test_train_meets_few_true_rows_often_enough_and_resumes(tmp_path):
    def run(**more):
        return train(
            0, INPUTS, MERGED, "ce", true_labels=np.where(np.arange(ROWS) < 15, TRUTH, -1), epochs=8, **more
        )

    def stop(figures):
        if figures["epoch"] == 3:
            raise KeyboardInterrupt

    result = run()
    assert np.mean(result.model.predict(INPUTS) == TRUTH) > 0.85
    assert result.transition_source == "true labels" and result.transition_matrix[2, 0] > 0.8
    with pytest.raises(KeyboardInterrupt):
        run(checkpoint_dir=tmp_path, callback=stop)
    np.testing.assert_array_equal(run(checkpoint_dir=tmp_path).transition_matrix, result.transition_matrix)


def test_train_takes_annotators_and_a_validation_set():
    flipped = (INPUTS[:90], (TRUTH[:90] + 1) % 3)
    result = train(
        0, INPUTS, votes_of(TRUTH, 3), "ce", "linear", annotators=np.arange(3), validation=flipped, epochs=5
    )
    assert result.annotator_matrix(0).trace() > 2.6 > 1.4 > result.annotator_matrix(2).trace()
    assert result.history[-1]["validation_accuracy"] < 0.1


def test_class_weights_move_the_optimum_of_soft_labels():
    inputs, soft = np.ones((64, 1), np.float32), np.tile([0.8, 0.2], (64, 1))
    result = train(
        0,
        inputs,
        soft,
        "ce",
        "linear",
        class_weights={1: 12},
        validation_share=0,
        learning_rate=0.2,
        epochs=30,
    )
    assert result.model.predict_proba(inputs)[0, 1] == pytest.approx(0.75, abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["tv-if", "tv-if-mix", "elr", "forward", "co-teaching"])
def test_any_method_takes_true_labels_and_annotators_together(method):
    votes = np.column_stack([MERGED, MERGED])
    result = train(0, INPUTS, votes, method, true_labels=KNOWN, annotators=np.arange(2), epochs=12)
    assert np.mean(result.model.predict(INPUTS) == TRUTH) > 0.85


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"true_labels": KNOWN[:9]}, "for each row"),
        ({"class_weights": [1, 0, 1]}, "3 positive numbers"),
        ({"validation": (INPUTS[:, :2], TRUTH)}, "validation rows have shape"),
        ({"annotators": -np.ones(ROWS, int)}, "annotator must be a number"),
        ({"labels": np.full((ROWS, 3), 0.5)}, "sum to 1"),
    ],
)
def test_train_names_what_is_wrong(more, message):
    with pytest.raises(InputError, match=message):
        train(0, INPUTS, **{"labels": TRUTH, **more})
