"""`train` with a user's own module, data source, optimiser and method."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

from ifnoise_jax import InputError, Method, TrainingError, load_model, train
from tests.helpers import blobs

FEATURES, TRUTH = blobs(96)
STILL = {"optimizer": optax.sgd(0.0), "epochs": 1}
QUICK = {"optimizer": optax.adam(0.05), "epochs": 4}


class NnxNetwork(nnx.Module):
    def __init__(self, rngs):
        self.first, self.last = nnx.Linear(6, 16, rngs=rngs), nnx.Linear(16, 3, rngs=rngs)
        self.dropout = nnx.Dropout(0.5, rngs=rngs)

    def __call__(self, inputs):
        return self.last(self.dropout(self.first(inputs)))


class Tokens(nn.Module):
    @nn.compact
    def __call__(self, inputs, train):
        hidden = nn.Embed(3, 8)(inputs["ids"]).mean(1) + inputs["extra"]
        return nn.Dense(3)(hidden + train * 0.1 * jax.random.normal(self.make_rng("jitter"), hidden.shape))


def batches():
    return [(FEATURES[start : start + 16], TRUTH[start : start + 16]) for start in range(0, 96, 16)]


def test_an_nnx_module_keeps_its_weights(tmp_path):
    network = NnxNetwork(nnx.Rngs(5))
    model = train(0, FEATURES, TRUTH, "ce", network, **STILL).model
    model.save(tmp_path / "model")
    network.eval()
    for found in (
        model.logits,
        model.network(),
        load_model(tmp_path / "model", NnxNetwork(nnx.Rngs(6))).logits,
    ):
        np.testing.assert_allclose(found(FEATURES), network(FEATURES), atol=1e-5)


def test_an_nnx_module_learns_with_its_batch_statistics_and_is_itself_unchanged():
    rngs = nnx.Rngs(0)
    network = nnx.Sequential(nnx.BatchNorm(6, momentum=0.5, rngs=rngs), NnxNetwork(rngs))
    model = train(0, FEATURES + 50, TRUTH, "tv-if", network, **QUICK).last_model
    assert (model.predict(FEATURES + 50) == TRUTH).mean() > 0.9
    assert model.network().layers[0].mean[...].min() > 45 and network.layers[0].mean[...].max() == 0


def test_a_bound_module_keeps_its_weights():
    bound = nn.Dense(3).bind(nn.Dense(3).init(jax.random.key(9), FEATURES))
    np.testing.assert_allclose(
        train(0, FEATURES, TRUTH, "ce", bound, **STILL).model.logits(FEATURES), bound(FEATURES), atol=1e-5
    )


def test_a_bridged_module_predicts_without_dropout():
    model = train(0, FEATURES, TRUTH, "ce", nnx.bridge.to_linen(NnxNetwork), **QUICK).model
    np.testing.assert_allclose(np.ptp(model.logits(FEATURES[[0] * 8]), axis=0), 0, atol=1e-5)


def test_token_ids_in_a_dict_with_a_stream_of_its_own():
    inputs = {"ids": np.tile(TRUTH[:, None], 4), "extra": np.zeros((96, 1), np.float32)}
    assert (train(0, inputs, TRUTH, "ce", Tokens(), **QUICK).last_model.predict(inputs) == TRUTH).all()


def test_a_grain_data_set_gives_what_its_arrays_give():
    grain = pytest.importorskip("grain")
    examples = grain.MapDataset.range(96).map(lambda row: {"image": FEATURES[row], "label": TRUTH[row]})
    streamed, whole = (
        train(0, *data, "ce", nn.Dense(3), **QUICK) for data in ((examples, None), (FEATURES, TRUTH))
    )
    np.testing.assert_allclose(streamed.model.logits(FEATURES), whole.model.logits(FEATURES), atol=1e-5)


def test_an_iterator_is_streamed_and_may_not_run_out():
    settings = {"num_classes": 3, "epoch_steps": 6, **QUICK}
    result = train(0, iter(4 * batches()), None, "tv-if", nn.Dense(3), **settings)
    assert (result.model.predict(FEATURES) == TRUTH).mean() > 0.9
    with pytest.raises(TrainingError, match="ran out"):
        train(0, iter(batches()), None, "ce", nn.Dense(3), **settings)
    with pytest.raises(InputError, match="no length"):
        train(0, iter(batches()), None, "ce")


def test_an_augmentation_is_applied_and_a_callback_told():
    told = []
    result = train(
        0, FEATURES, TRUTH, "ce", nn.Dense(3), augment=lambda key, row: -row, callback=told.append, **QUICK
    )
    assert told == result.history and (result.last_model.predict(-FEATURES) == TRUTH).mean() > 0.9


def scaled_method(factor):
    def loss(key, state, outputs, labels, progress):
        return factor * labels.mean(optax.softmax_cross_entropy_with_integer_labels, outputs.logits), state

    return Method(loss)


@pytest.mark.parametrize(
    "name, other",
    [
        ("method", scaled_method(2.0)),
        ("optimizer", optax.sgd(0.2)),
        ("model", nn.Sequential([jnp.tanh, nn.Dense(3)])),
    ],
)
def test_a_checkpoint_of_other_own_parts_is_refused(name, other, tmp_path):
    def run(**changed):
        parts = {
            "method": scaled_method(1.0),
            "optimizer": optax.sgd(0.1),
            "model": nn.Sequential([jnp.sin, nn.Dense(3)]),
        }
        return train(0, FEATURES, TRUTH, epochs=1, checkpoint_dir=tmp_path, **parts | changed)

    assert run().resumed_from_step is None and run().resumed_from_step > 0
    with pytest.raises(InputError, match=f"another {name}"):
        run(**{name: other})
