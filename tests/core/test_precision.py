"""A TPU or a GPU rounds any matrix product whose precision is not pinned."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from ifnoise_jax import core, make_correction
from tests.helpers import FOR_ANY_LOOP

KEY = jax.random.key(0)


def unpinned(function, *arguments):
    lines = jax.jit(function).lower(*arguments).as_text().splitlines()
    return [line for line in lines if "dot_general" in line and "[HIGHEST, HIGHEST]" not in line]


def test_a_plain_product_is_found():
    assert unpinned(jnp.dot, jnp.eye(3), jnp.eye(3))


@pytest.mark.parametrize("method", FOR_ANY_LOOP)
def test_every_product_of_a_method_is_pinned(method):
    labels = np.arange(8) % 3
    correction = make_correction(method, num_classes=3, steps=40, batch_size=8, labels=labels)

    def step(key, logits):
        def loss(logits):
            return correction.loss(key, state, logits, labels, features=logits, rows=np.arange(8))

        slopes, after = jax.grad(loss, has_aux=True)(logits)
        return slopes, after, correction.matrix(after)

    state = correction.init(0)
    assert not unpinned(step, KEY, jnp.zeros((8, 3), jnp.bfloat16))


def test_the_gradient_of_a_core_function_is_pinned():
    def loss(logits, transition):
        return core.posterior_forward_loss(logits, core.fused_matrix(logits, 1, transition)[:, 1])

    assert not unpinned(jax.value_and_grad(loss, (0, 1)), jnp.zeros(3), core.pair_matrix(3, 0.2))


def test_bfloat16_probabilities_draw_every_class():
    probabilities = jnp.full((20_000, 1000), 1e-3, jnp.bfloat16)
    assert (core.sampled_confusion(KEY, probabilities, jnp.zeros(20_000, int))[:, 0] > 0).all()


def test_the_reweighted_loss_takes_an_impossible_class():
    loss, slopes = jax.value_and_grad(core.posterior_reweight_loss)(
        jnp.array([0, 0, -jnp.inf]), jnp.array([0.5, 0.5, 0])
    )
    assert loss == pytest.approx(np.log(2)) and np.isfinite(slopes).all()
