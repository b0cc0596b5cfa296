"""A step's cost does not grow with the pod, and it lowers for accelerators. These are counts, never times."""

import functools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from experiments.speed.pod import costs
from ifnoise_jax import make_correction, testing
from tests.helpers import FOR_ANY_LOOP

SLOW = pytest.mark.slow


@SLOW
def test_sixteen_times_the_devices_cost_each_no_more():
    cases = [
        "jit tv-if 10",
        "shard_map tv-if 10",
        "explicit tv-if 1000",
        "shard_map tvg 100",
        "jit tvd 2 pairs",
        "jit tvd 8 tags",
        "shard_map tv-if 10 true",
        "jit tvd 1000 soft",
    ]
    few = costs(4, cases)
    many = costs(64, [*cases, *(f"jit optax {case.split()[2]}" for case in cases)])
    for case in cases:
        (held, operations, exchanged), plain = many[case], many[f"jit optax {case.split()[2]}"]
        assert held < plain[0] + 5 and exchanged < 1.5 * plain[2] + 0.5, case
        assert operations < 1.2 * few[case][1], case


@SLOW
def test_classes_that_are_sharded_stay_so():
    found = costs(
        4,
        [
            f"{way} {method} 32000"
            for way, method in [
                ("jit-classes", "optax"),
                ("jit-classes", "tv-if"),
                ("shard_map-classes", "tv-if"),
            ]
        ],
    )
    plain, *ours = (each[2] for each in found.values())
    assert max(ours) < plain + 4  # a device's logits alone are 8 MB


def step_of(method):
    labels = np.arange(8) % 3
    correction = make_correction(method, num_classes=3, steps=40, batch_size=8, labels=labels)
    loss = functools.partial(correction.loss, labels=labels, features=jnp.ones((8, 4)), rows=np.arange(8))
    return jax.jit(jax.value_and_grad(loss, 2, has_aux=True)), jax.eval_shape(
        correction.init, jax.random.key(0)
    )


@pytest.mark.parametrize(
    "method",
    [each if each in ("tvd", "forward") else pytest.param(each, marks=SLOW) for each in FOR_ANY_LOOP],
)
def test_a_step_lowers_for_accelerators_with_no_host_callback_and_no_float64(method):
    step, state = step_of(method)
    for platform in ("tpu", "cuda"):
        text = jax.export.export(step, platforms=[platform])(
            jax.random.key(0), state, jnp.ones((8, 3))
        ).mlir_module()
        assert "stablehlo" in text and not re.search(
            r"custom_call @\w*callback|stablehlo\.(send|recv)|\bf64\b|xf64", text
        )


@pytest.mark.parametrize(
    "method", [each if each == "tvd" else pytest.param(each, marks=SLOW) for each in FOR_ANY_LOOP]
)
def test_a_jitted_function_may_close_over_the_first_state(method):
    logits = np.random.default_rng(0).normal(size=(16, 10))
    testing.assert_same_with_constant_state(method, logits, np.arange(16) % 10)
