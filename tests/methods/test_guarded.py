"""Quick members of the benchmark in experiments/methods/unlike.py, and what is said when a class is lost."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from experiments.methods.unlike import score
from ifnoise_jax import core, make_correction, train
from tests.helpers import blobs, feature_columns, metrics_of, write_table

SEED = 7
SLOW = pytest.mark.slow


@pytest.mark.parametrize(
    "method", ["tv-if", pytest.param("if-f", marks=SLOW), pytest.param("tvd", marks=SLOW)]
)
@pytest.mark.parametrize("problem", ["a rare class, 15% flipped (F1)", "a rare class, clean (F1)"])
def test_a_rare_class_is_kept(method, problem):
    (f1, recall, _), (plain_f1, plain_recall, _) = (score(each, problem, SEED) for each in (method, "ce"))
    assert f1 > plain_f1 - 4 and recall > plain_recall / 2


@SLOW
def test_the_published_method_fails_that_check():
    problem = "a rare class, 15% flipped (F1)"
    assert score("tvd as published", problem, SEED)[0] < score("ce", problem, SEED)[0] - 10


@SLOW
@pytest.mark.parametrize(
    "problem, least_gain",
    [
        ("overlapping classes, clean", -1.5),
        ("a late start, clean", -1.5),
        ("a slow learner, clean", -1.5),
        ("too long a run", 8),
        ("distinct classes, 50% by instance", 20),
    ],
)
def test_tv_if_does_no_harm_and_keeps_its_gain(problem, least_gain):
    assert score("tv-if", problem, SEED)[0] - score("ce", problem, SEED)[0] > least_gain


def test_published_if_f_is_the_papers_equation_6():
    matrix, key = core.pair_matrix(3, 0.3), jax.random.key(0)
    logits, labels = jax.random.normal(key, (6, 3)), jnp.arange(6) % 3
    correction = make_correction(
        "if-f", num_classes=3, steps=4, batch_size=6, transition=matrix, published=True
    )
    state = correction.loss(key, correction.init(key), logits, labels)[1]
    wanted = [
        -jnp.log(core.fused_matrix(row, label, matrix)[:, label] @ jax.nn.softmax(row))
        for row, label in zip(logits, labels, strict=True)
    ]
    assert correction.loss(key, state, logits, labels)[0] == pytest.approx(np.mean(wanted), abs=1e-5)


class NeverTheLast(nn.Module):
    @nn.compact
    def __call__(self, inputs):
        return jnp.pad(nn.Dense(2)(inputs), ((0, 0), (0, 1)), constant_values=-30)


def test_train_names_a_class_that_it_lost_and_no_other():
    features, truth = blobs()
    with pytest.warns(UserWarning, match="almost never predicts class 2,") as caught:
        assert train(0, features, truth, "ce", NeverTheLast(), epochs=5).lost_classes == (2,)
    assert caught[-1].filename == __file__
    assert train(0, features, truth, "ce", "linear", epochs=5, num_classes=4).lost_classes == ()


@SLOW
def test_the_command_names_a_class_that_it_lost(ifnoise):
    features, truth = blobs()
    names = np.array(["bug", "idea", "praise"])[truth].astype(object)
    names[::16] = "spam"  # nothing in the features tells these rows apart
    write_table("table.csv", {**feature_columns(features), "label": names})
    printed = ifnoise(
        "train", "table.csv", "--label", "label", "--method", "ce", "--model", "linear", "--out", "run"
    )
    assert "almost never predicts 'spam'," in printed
    assert any("'spam'" in finding for finding in metrics_of("run")["findings"])


def test_a_corrections_state_carries_the_predictions_for_each_label():
    correction, key = make_correction("tvd", num_classes=4, steps=10, batch_size=4), jax.random.key(0)
    logits, labels = jnp.eye(4)[jnp.array([0, 0, 0, 1])], jnp.array([0, 0, 1, 2])
    state = correction.loss(key, correction.init(key), logits, labels)[1]
    assert state.predictions_per_label.tolist() == [1.5, 1, 0, 1]
