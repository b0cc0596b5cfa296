import json

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import ifnoise_jax
from ifnoise_jax import InputError, Method, TrainingError, core, load_model, train
from ifnoise_jax.training.setup import choose, resolve_setup
from tests.helpers import blobs, flipped, run_python

FEATURES, TRUTH = blobs()
GIVEN = flipped(TRUTH)


class Own(nn.Module):
    @nn.compact
    def __call__(self, inputs, train):
        hidden = nn.BatchNorm(not train)(nn.Dense(16)(inputs))
        return nn.Dense(3)(nn.Dropout(0.1, deterministic=not train)(nn.relu(hidden)))


def accuracy(result):
    return np.mean(result.model.predict(FEATURES) == TRUTH)


def test_own_module_optimiser_and_known_t(tmp_path):
    known = core.pair_matrix(3, 0.2)
    result = train(0, FEATURES, GIVEN, "if-f", Own(), optimizer=optax.adam(0.01), transition=known, epochs=10)
    assert accuracy(result) > 0.95
    np.testing.assert_allclose(result.transition_matrix, known, atol=1e-6)
    result.model.save(tmp_path)
    np.testing.assert_array_equal(load_model(tmp_path, Own()).logits(FEATURES), result.model.logits(FEATURES))
    with pytest.raises(InputError, match="pass it as `module`"):
        load_model(tmp_path)


@pytest.mark.parametrize(
    ("shape", "expected"),
    [((16, 16, 1), "cnn"), ((32, 32, 3), "cnn"), ((8, 8, 1), "mlp"), ((15, 40, 3), "mlp"), ((784,), "mlp")],
)
def test_the_default_model_follows_the_inputs(shape, expected):
    assert resolve_setup(choose("ce", None, {}), (1000, *shape), 3).settings["model"] == expected


def test_own_method():
    def loss(key, state, outputs, labels, progress):
        return labels.mean(
            lambda logits, label: jnp.sum((jax.nn.softmax(logits) - jnp.eye(3)[label]) ** 2), outputs.logits
        ), state

    result = train(0, FEATURES, GIVEN, Method(loss), "linear", epochs=20, learning_rate=0.05)
    assert accuracy(result) > 0.95 and result.transition_source == "after training"


def test_several_annotators_with_blanks():
    votes = np.column_stack([flipped(TRUTH, 0.3, seed) for seed in range(3)])
    votes[np.random.default_rng(0).random(votes.shape) < 0.5] = -1
    assert accuracy(train(0, FEATURES, votes, "if-f", "linear", epochs=20, learning_rate=0.05)) > 0.95


def test_monitoring_less_often_changes_no_weight_and_still_covers_the_kept_epoch():
    def run(**settings):
        return train(0, FEATURES, GIVEN, "ce", "linear", epochs=8, monitor=lambda _: {"seen": 1}, **settings)

    def monitored(result):
        return [entry["epoch"] for entry in result.history if "seen" in entry]

    assert monitored(run(monitor_every=3, validation_share=0)) == [3, 6, 8]
    always, seldom = (run(monitor_every=every, learning_rate=1.0) for every in (1, 100))
    assert monitored(always) == list(range(1, 9))
    assert seldom.chosen_epoch < 8 and seldom.chosen_epoch in monitored(seldom) != monitored(always)
    np.testing.assert_array_equal(seldom.model.logits(FEATURES), always.model.logits(FEATURES))
    assert seldom.settings == always.settings  # so a run resumes under either


def test_a_tenth_is_held_out_and_chooses_the_epoch():
    seen = []
    result = train(
        0, FEATURES, GIVEN, "ce", "linear", epochs=8, monitor=lambda snapshot: seen.append(snapshot) or {}
    )
    held_out = seen[0].validation_rows
    assert len(held_out) == 24 and not set(held_out) & set(seen[0].training_rows)
    scores = [entry["validation_accuracy"] for entry in result.history]
    assert np.mean(result.model.predict(FEATURES[held_out]) == GIVEN[held_out]) == pytest.approx(max(scores))

    other = GIVEN.copy()
    other[held_out[:6]] = (other[held_out[:6]] + 1) % 3
    changed = train(0, FEATURES, other, "ce", "linear", epochs=8)
    np.testing.assert_array_equal(changed.last_model.logits(FEATURES), result.last_model.logits(FEATURES))


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"method": "if_f"}, "did you mean 'if-f'"),
        ({"model": "cnn"}, "needs images"),
        ({"labels": GIVEN[:-1]}, "240 input rows but 239 labels"),
        ({"labels": np.r_[-1, GIVEN[1:]]}, "label -1 in row 0 is out of range"),
        ({"num_classes": 2}, "label 2 in row .* is out of range"),
        ({"labels": GIVEN + 0.5}, "whole class indices"),
        ({"inputs": np.r_[FEATURES[:-1], np.full((1, 6), np.nan)]}, "row 239 holds NaN"),
        ({"transition": np.full((3, 3), 0.5)}, "row 0 of the transition matrix sums to 1.5"),
        ({"transition": [[0.5, 0, 0], [0.5, 1, 0], [0, 0, 1]]}, "transpose it"),
        ({"gama": 1}, "did you mean 'gamma'"),
        ({"gamma": -1}, "gamma must be a number of at least 0"),
        ({"epochs": 1}, "has 2 stages"),
        ({"method": "ilfc", "confidence": [0.5], "epochs": 3}, "240 rows but 1 confidences"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(InputError, match=message):
        train(**{"key": 0, "inputs": FEATURES, "labels": GIVEN, "model": "linear", **changes})


def test_a_loss_that_turns_nan_stops_the_run():
    with pytest.raises(TrainingError, match="lower the learning rate"):
        train(0, FEATURES, GIVEN, "ce", learning_rate=1e9)


def test_a_newer_or_damaged_model_is_refused(tmp_path):
    train(0, FEATURES, GIVEN, "ce", "linear", epochs=8).model.save(tmp_path)
    description = tmp_path / "model.json"
    description.write_text(json.dumps({**json.loads(description.read_text()), "format_version": 99}))
    with pytest.raises(InputError, match="newer"):
        load_model(tmp_path)
    (tmp_path / "model.safetensors").write_bytes(b"short")
    with pytest.raises(InputError, match="damaged"):
        load_model(tmp_path)


def test_every_public_name_resolves():
    assert all(getattr(ifnoise_jax, name) for name in ifnoise_jax.__all__)


def test_imports_stay_light():
    program = (
        "import sys, ifnoise_jax.cli; assert 'jax' not in sys.modules; from ifnoise_jax import train, core;"
        "heavy = {'tensorflow_datasets', 'orbax', 'pandas', 'sklearn', 'matplotlib', 'torch'};"
        "print(*heavy & set(sys.modules))"
    )
    assert run_python("-c", program).strip() == ""
