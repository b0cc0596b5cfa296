import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from experiments.papers.made_data import made_images
from ifnoise_jax import load_model, train
from ifnoise_jax.errors import InputError
from ifnoise_jax.models.catalogue import build_module
from ifnoise_jax.models.dinov2 import _bicubic
from ifnoise_jax.models.pooling import max_pool, pooled_convolution
from ifnoise_jax.models.small import Perceptron
from ifnoise_jax.training.augment import crop_and_flip
from ifnoise_jax.training.setup import choose, resolve_setup
from ifnoise_jax.training.targets import Targets

KEY = jax.random.key(0)


@pytest.mark.parametrize(
    "name, parameters", [("resnet18", 11_689_512), ("resnet34", 21_797_672), ("resnet50", 25_557_032)]
)
def test_imagenet_resnets_have_the_published_size(name, parameters):
    module = build_module(name, {"stem": "imagenet"}, (224, 224, 3), 1000, "float32")
    shapes = jax.eval_shape(module.init, KEY, jnp.zeros((1, 224, 224, 3)))
    assert sum(leaf.size for leaf in jax.tree.leaves(shapes["params"])) == parameters


@pytest.mark.parametrize(
    "name, shape",
    [("tv-cnn", (28, 28, 1)), ("tv-resnet18", (32, 32, 3)), ("resnet18", (8, 8, 1)), ("cnn", (3, 1, 5))],
)
def test_output_shapes(name, shape):
    module = build_module(name, {}, shape, 7, "float32")
    logits, variables = jax.eval_shape(module.init_with_output, KEY, jnp.zeros((2, *shape)))
    assert logits.shape == (2, 7)
    assert name != "tv-cnn" or variables["params"]["hidden"]["kernel"].shape == (6400, 128)


@pytest.mark.parametrize("size", [(8, 8), (7, 5)])
def test_fast_pooling_equals_flaxs_in_value_and_gradient(size):
    images, kernel = jax.random.normal(KEY, (2, *size, 3)), jax.random.normal(KEY, (3, 3, 3, 4))

    def convolve(images, kernel):
        return jax.lax.conv_general_dilated(
            images, kernel, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
        )

    def differentiate(layer):
        return jax.tree.leaves(
            jax.jit(jax.value_and_grad(lambda *both: jnp.sin(layer(*both)).sum(), (0, 1)))(images, kernel)
        )

    expected = differentiate(lambda *both: nn.max_pool(convolve(*both), (2, 2), (2, 2)))
    for layer in (pooled_convolution, lambda *both: max_pool(convolve(*both))):
        for ours, theirs in zip(differentiate(layer), expected, strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-3)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_the_cnn_learns_and_is_stored_whole(precision, tmp_path):
    images, labels = made_images(120, 3, 8)
    model = train(0, images, labels, "ce", "cnn", width=4, epochs=12, precision=precision).last_model
    assert np.mean(model.predict(images) == labels) > 0.95
    assert all(leaf.dtype == np.float32 for leaf in jax.tree.leaves(model.variables))
    model.save(tmp_path)
    np.testing.assert_array_equal(load_model(tmp_path).logits(images), model.logits(images))


def test_augmentation_shifts_by_up_to_an_eighth_and_flips():
    dot = jnp.zeros((32, 32, 1)).at[16, 8].set(1)
    _, rows, columns, _ = np.argwhere(
        np.asarray(jax.vmap(crop_and_flip, (0, None))(jax.random.split(KEY, 400), dot))
    ).T
    assert set(rows) == set(range(12, 21)) and set(columns) == {*range(4, 13), *range(19, 28)}


def test_position_resampling_uses_pytorchs_kernel():
    np.testing.assert_allclose(_bicubic(4, 4), np.eye(4), atol=1e-12)
    np.testing.assert_allclose(_bicubic(6, 3)[1], [0, -0.09375, 0.59375, 0.59375, -0.09375, 0])


def test_a_given_shift_reflects_the_edges():
    ramp = jnp.broadcast_to(jnp.arange(10.0, 20)[:, None, None], (10, 10, 1))
    views = jax.vmap(crop_and_flip, (0, None, None))(jax.random.split(KEY, 100), ramp, 0.2)
    assert {tuple(view) for view in np.asarray(views[:, :3, 0, 0]).tolist()} == {
        (12, 11, 10), (11, 10, 11), (10, 11, 12), (11, 12, 13), (12, 13, 14)
    }  # fmt: skip


def test_a_mirroring_cnn_trains_alike_and_predicts_the_mean_of_both_sides(tmp_path):
    images, labels = made_images(60, 3, 8)
    plain, both = (
        train(0, images, labels, "ce", "cnn", width=2, epochs=1, mirror=mirror).model
        for mirror in (False, True)
    )
    both.save(tmp_path)
    sides = plain.logits(images), plain.logits(images[:, :, ::-1])
    assert np.abs(sides[0] - sides[1]).max() > 0.01
    np.testing.assert_allclose(load_model(tmp_path).logits(images), np.mean(sides, 0), atol=1e-4)


@pytest.mark.parametrize(
    "given, expected",
    [({}, (0.1, True)), ({"augment": False}, (0.3, None)), ({"dropout": 0.5, "mirror": False}, (0.5, None))],
)
def test_tv_if_mix_mirrors_only_what_it_flips(given, expected):
    settings = resolve_setup(choose("tv-if-mix", None, given), (100, 32, 32, 3), 3).settings
    assert (settings["dropout"], settings.get("mirror")) == expected


def test_jitter_is_noise_of_that_size_in_training_alone():
    network = Perceptron(num_classes=2, jitter=0.5)
    inputs = np.zeros((4000, 2), np.float32)
    variables = network.init(jax.random.key(0), inputs)
    variables["params"]["head"]["kernel"] = np.eye(2, dtype=np.float32)
    noisy = network.apply(variables, inputs, train=True, rngs={"dropout": jax.random.key(1)})
    assert np.std(noisy) == pytest.approx(0.5, abs=0.02) and not network.apply(variables, inputs).any()


@pytest.mark.parametrize(
    "known, width, given, jitter",
    [(0, 50, {}, None), (9, 50, {}, 1), (9, 5, {}, 0.2), (9, 50, {"jitter": 0}, 0)],
)
def test_true_labels_bring_jitter_as_far_as_rows_are_scarce(known, width, given, jitter):
    labels = np.arange(200) % 2
    targets = Targets.of_shares(np.eye(2)[labels]).with_truth(np.where(np.arange(200) < known, labels, -1))
    assert (
        resolve_setup(choose("ce", "mlp", given), (200, width), 2, targets).settings.get("jitter") == jitter
    )


def test_a_setting_of_the_model_that_the_data_chooses_needs_no_model_named():
    choice = choose("ce", None, {"jitter": "0.5"})
    assert resolve_setup(choice, (200, 5), 2).settings["jitter"] == 0.5
    with pytest.raises(InputError, match="jitter"):
        resolve_setup(choice, (200, 28, 28, 1), 2)
