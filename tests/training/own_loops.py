"""`train`'s run written by hand over `make_correction`; as a program, on several devices."""

import functools
import sys

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import PartitionSpec

from ifnoise_jax import make_correction, train
from ifnoise_jax.training.loop import StageKeys
from ifnoise_jax.training.options import Options
from ifnoise_jax.training.plan import epoch_order
from tests.helpers import blobs, flipped

FEATURES, TRUTH = blobs(48)
GIVEN, ROWS, BATCH, EPOCHS, RATE = flipped(TRUTH), np.arange(48), 16, 6, 0.05
NETWORK = nn.Dense(3)
FIRST = jax.tree.map(np.array, NETWORK.init(jax.random.key(3), FEATURES))


def by_train(method):
    settings = {"epochs": EPOCHS, "batch_size": BATCH, "validation_share": 0, "schedule": "constant"}
    result = train(0, FEATURES, GIVEN, method, NETWORK.bind(FIRST), optimizer=optax.sgd(RATE), **settings)
    return result.last_model.logits(FEATURES)


def _spread(step, how):
    if how == "jit":
        return jax.jit(step)
    if how == "pmap":
        pmapped = jax.pmap(step, "devices", in_axes=(None, None, None, 0), out_axes=None)
        return lambda *given: pmapped(*given[:3], given[3].reshape(jax.device_count(), -1))
    mesh, whole = jax.sharding.Mesh(jax.devices(), "devices"), PartitionSpec()
    return jax.jit(
        jax.shard_map(
            step, mesh=mesh, in_specs=(whole, whole, whole, PartitionSpec("devices")), out_specs=whole
        )
    )


def by_hand(method, how="jit"):
    axis = None if how == "jit" else "devices"
    correction = make_correction(
        method, num_classes=3, steps=3 * EPOCHS, batch_size=BATCH, labels=GIVEN, axis_name=axis
    )

    @functools.partial(_spread, how=how)
    def step(params, state, key, rows):
        inputs, labels = jnp.asarray(FEATURES)[rows], jnp.asarray(GIVEN)[rows]

        def loss(params):
            return correction.loss(
                key, state, NETWORK.apply(params, inputs), labels, features=inputs, rows=rows
            )

        gradients, after = jax.grad(loss, has_aux=True)(params)
        gradients = jax.lax.pmean(gradients, axis) if axis else gradients
        return jax.tree.map(
            lambda old, slope: old - RATE * state.rate_scale * slope, params, gradients
        ), after

    params, state = FIRST, correction.init(StageKeys.derive(jax.random.key(0), 0).method)
    ends = [stage.first_step for stage in correction.stages[1:]] + [3 * EPOCHS]
    for index, (stage, end) in enumerate(zip(correction.stages, ends, strict=True)):
        keys = StageKeys.derive(jax.random.key(0), index)  # train's, so that both draw alike
        params, state = jax.device_get((params, state))
        state = correction.estimate(
            keys.method, state, NETWORK.apply(params, FEATURES), GIVEN, features=FEATURES
        )
        params = FIRST if stage.restart else params
        for number in range(end - stage.first_step):
            rows = epoch_order(keys.order, number // 3, ROWS, Options(batch_size=BATCH))[number % 3]
            key = jax.random.split(jax.random.fold_in(keys.steps, number), 3)[2]
            params, state = jax.block_until_ready(step(params, state, key, rows))
    return np.asarray(NETWORK.apply(params, FEATURES))


if __name__ == "__main__":
    how, out, *methods = sys.argv[1:]
    np.savez(out, **{name: by_hand(name, how) for name in methods})
