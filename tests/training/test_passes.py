"""What the trainer does for a method that asks for more than one pass."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from experiments.papers.made_data import made_images
from ifnoise_jax import InputError, Method, MethodState, Passes, Stage, make_correction, train
from ifnoise_jax.training.augment import distort
from tests.helpers import blobs, flipped

STILL = {"epochs": 1, "validation_share": 0, "learning_rate": 0}


class Echo(nn.Module):
    """Its logits are its inputs, times one weight."""

    @nn.compact
    def __call__(self, inputs):
        return self.param("weight", nn.initializers.ones, ()) * inputs.reshape(len(inputs), -1)[:, :3]


def recorded(passes, width, record, inputs, labels, model=None, **settings):
    """`record(views, labels)` [B, width] of each row."""
    states = []
    method = Method(
        lambda key, state, views, labels, progress: (
            views.logits.sum(),
            MethodState(rows=record(views, labels)),
        ),
        lambda key, problem: MethodState(rows=jnp.full((problem.num_rows, width), jnp.nan)),
        passes=passes,
    )
    guard = {"num_classes": 3, "monitor": lambda snapshot: states.append(snapshot.state) or {}}
    train(0, inputs, labels, method, model or Echo(), **guard, **{**STILL, **settings})
    return states[-1].rows


def test_targets_are_blended_as_the_inputs_were():
    def record(views, labels):
        return jnp.hstack([*views.logits[0], *views.mixed(labels.dense(3))])

    labels = np.arange(21) % 3
    rows = recorded(Passes(("weak", "weak"), mixup=4), 12, record, np.eye(3)[labels], labels, batch_size=8)
    np.testing.assert_allclose(rows[:, :6], rows[:, 6:], atol=1e-6)
    assert (rows[np.arange(21), labels] >= 0.5).all() and (rows[:, :3].max(1) < 0.99).any()
    assert not np.allclose(rows[:, :3], rows[:, 3:6])


def test_a_guess_and_the_view_in_its_place_are_one_draw():
    def record(views, labels):
        return jnp.hstack([*views.logits[0], *views.guesses[0]])

    images, labels = made_images(16, 3, 8)
    passes = Passes(("weak", "weak", "strong"), ("weak", "plain", "weak"))
    rows = recorded(
        passes,
        18,
        record,
        images,
        labels,
        augment=lambda key, image: image + jax.random.randint(key, (), 1, 9),
    )
    first, second, strong, guess, plain, weak = np.split(rows, 6, 1)
    np.testing.assert_array_equal(first, guess)
    np.testing.assert_array_equal(plain, images[:, 0, 0])
    assert (first != second).any() and (strong != weak).any()


@pytest.mark.parametrize("unlabelled", [False, True])
def test_rows_without_labels_are_seen_only_on_request(unlabelled):
    labels = np.ma.masked_where(np.arange(21) >= 9, np.arange(21) % 3)
    weights = recorded(
        Passes(unlabelled=unlabelled),
        1,
        lambda views, labels: labels.weight[:, None],
        np.ones((21, 3)),
        labels,
        batch_size=8,
    )
    np.testing.assert_array_equal(weights[:, 0], [1] * 9 + [0 if unlabelled else np.nan] * 12)


def test_two_networks_start_apart():
    rows = recorded(
        Passes(networks=2), 6, lambda views, labels: jnp.hstack(views.logits[:, 0]), *blobs(16), "linear"
    )
    assert np.abs(rows[:, :3] - rows[:, 3:]).mean() > 0.1


def test_the_averaged_copy_guesses_and_becomes_the_model():
    def loss(key, state, views, labels, progress):
        return views.logits.mean(), MethodState(shared=views.guesses.mean())

    method = Method(
        loss, lambda *_: MethodState(shared=jnp.float32(0)), passes=Passes(guesses=("plain",), averaging=0.75)
    )
    settings = {"epochs": 3, "batch_size": 3, "validation_share": 0, "optimizer": optax.sgd(1.0)}
    guard = {"monitor": lambda snapshot: {"guess": float(snapshot.state.shared)}}
    result = train(0, np.ones((3, 3)), np.arange(3), method, Echo(), **guard, **settings)
    # The weight goes 1, 0, -1, -2.
    assert [epoch["guess"] for epoch in result.history] == pytest.approx([1, 0.75, 0.3125])
    assert result.model.variables["params"]["weight"] == pytest.approx(0.75 * 0.3125 - 0.5)


def test_the_second_network_is_carried_into_the_next_stage():
    def loss(key, state, views, labels, progress):
        return views.logits[1].mean(), state

    method = Method(loss, passes=Passes(networks=2))
    settings = {"epochs": 2, "batch_size": 3, "validation_share": 0, "optimizer": optax.sgd(1.0)}
    result = train(
        0, np.ones((3, 3)), np.arange(3), [Stage("a", method), Stage("b", method)], Echo(), **settings
    )
    assert [epoch["loss"] for epoch in result.history] == pytest.approx([1, 0])


def test_margins_are_the_mean_over_visits_and_blank_for_rows_not_trained_on():
    inputs, labels = np.tile([3.0, 1, 0], (5, 1)), np.ma.masked_equal([0, 1, 2, 0, 9], 9)
    margins = train(
        0, inputs, labels, "ce", Echo(), margins=True, **{**STILL, "epochs": 3, "batch_size": 3}
    ).margins
    np.testing.assert_allclose(margins, [2, -2, -3, 2, np.nan])


def test_margins_change_no_weight_and_rank_wrong_labels_last():
    features, truth = blobs()
    plain, ranked = (
        train(0, features, flipped(truth), "ce", "linear", epochs=8, margins=each) for each in (False, True)
    )
    assert plain.margins is None and plain.history == ranked.history
    wrong = flipped(truth) != truth
    assert np.nanquantile(ranked.margins[wrong], 0.9) < np.nanquantile(ranked.margins[~wrong], 0.1)


@pytest.mark.parametrize("dtype, channels", [(np.uint8, 3), (np.float32, 1)])
def test_a_distorted_image_keeps_its_type_and_range_and_follows_its_key(dtype, channels):
    image = made_images(1, 2, 12, channels)[0][0, :, :10].astype(dtype)
    first, again, other = (distort(jax.random.key(seed), jnp.asarray(image)) for seed in (0, 0, 1))
    assert (first.dtype, first.shape) == (image.dtype, image.shape)
    assert image.min() <= first.min() and first.max() <= image.max()
    assert (first == again).all() and (first != other).mean() > 0.5 and (first != image).mean() > 0.5


def test_what_cannot_be_done_is_refused():
    with pytest.raises(InputError, match="use train or PmapTrainer"):
        make_correction("co-teaching", num_classes=3, steps=10, batch_size=4)
    with pytest.raises(InputError, match="token ids"):
        train(0, np.ones((16, 3), int), np.arange(16) % 3, "dividemix", Echo(), epochs=2)
