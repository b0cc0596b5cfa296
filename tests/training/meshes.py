"""A program for four devices: each way of sharding must give one device's results."""

import functools
import sys

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

from ifnoise_jax import add_noise, core, make_correction, refit_transition, train
from tests.helpers import blobs, flipped

ROWS, BATCH, STEPS, K = 32, 16, 10, 4
RANDOM = np.random.default_rng(0)
TRUTH = np.arange(ROWS) % K
LOGITS = (4 * np.eye(K)[TRUTH] + RANDOM.standard_normal((ROWS, K))).astype(np.float32)
FEATURES = np.abs(RANDOM.standard_normal((ROWS, 6))).astype(np.float32)
GIVEN = flipped(TRUTH, 0.3)
VOTES_AND_TRUTH = np.column_stack([GIVEN, flipped(TRUTH, 0.5), np.where(np.arange(ROWS) % 5, -1, TRUTH)])
HEADS = {
    "evidence": (LOGITS, VOTES_AND_TRUTH, {"num_classes": K, "num_annotators": 2}),
    "classes": (LOGITS, GIVEN, {"num_classes": K, "labels": GIVEN}),
    "compact": (LOGITS, GIVEN, {"num_classes": K, "compact": True}),
    "pairs": (LOGITS[:, 0] - 1, GIVEN % 2, {"num_classes": 2, "head": "pairs"}),
    "tags": (LOGITS - 2, np.eye(K, dtype=int)[GIVEN], {"num_classes": K, "head": "tags"}),
}


def one_step(correction, key, state, logits, labels, features, rows):
    more = {"features": features, "rows": rows}
    if labels.shape[1:] == VOTES_AND_TRUTH.shape[1:]:
        more |= {"true_labels": labels[:, 2], "annotators": np.arange(2)}
        labels = labels[:, :2]
    loss = functools.partial(correction.loss, key, state, labels=labels, **more)
    (value, after), slopes = jax.value_and_grad(loss, has_aux=True)(logits)
    return value, after, slopes, correction.judge(after, logits, labels, **more)


def all_steps(method, head, wrap=jax.jit, place=lambda *batch: batch, row_sharding=None, **axes):
    logits, labels, sizes = HEADS[head]
    correction = make_correction(method, steps=STEPS, batch_size=BATCH, **sizes, **axes)
    state, step = correction.init(0, row_sharding=row_sharding), wrap(functools.partial(one_step, correction))
    results = []
    for number in range(STEPS):
        if any(stage.needs_estimate and stage.first_step == number for stage in correction.stages):
            everything = place(logits, labels, FEATURES, np.arange(ROWS))
            state = correction.estimate(0, state, *everything[:2], features=everything[2])
        rows = np.arange(BATCH) + BATCH * (number % 2)
        batch = place(logits[rows], labels[rows], FEATURES[rows], rows)
        results.append(jax.block_until_ready(step(jax.random.key(number), state, *batch)))
        state = results[-1][1]
    return results, correction.matrix(state)


def specs_for(head, classes):
    by_logit = P("rows") if head == "pairs" else P("rows", classes)
    return by_logit, by_logit if head == "tags" else P("rows"), P("rows"), P("rows")


def on_a_mesh(method, head, shape, kind):
    mesh = jax.make_mesh(shape, ("rows", "classes")[: len(shape)], (kind,) * len(shape))
    specs = specs_for(head, "classes" if len(shape) == 2 else None)
    with jax.set_mesh(mesh):
        results, matrix = all_steps(
            method,
            head,
            place=lambda *batch: jax.device_put(batch, specs),
            row_sharding=NamedSharding(mesh, P("rows")) if len(shape) == 2 else None,
        )
    _, state, _, verdicts = results[-1]
    if kind == AxisType.Explicit:
        assert verdicts.error_probability.sharding.spec[0] == "rows"
        for table in jax.tree.leaves([own.rows for own, _ in state.methods]):
            assert table.is_fully_replicated == (len(shape) == 1)
    return results, matrix


def by_shard_map(method, head):
    classes = None if head == "pairs" else "classes"
    mesh = jax.make_mesh((2, 2), ("rows", "classes"), (AxisType.Auto,) * 2)
    by_logit, by_label, *_ = specs = specs_for(head, classes)

    def wrap(step):
        def unpacked(*given):
            value, state, slopes, verdicts = step(*given)
            return value, state, slopes, *verdicts

        outs = (P(), P(), by_logit, by_label, by_logit, by_label)
        return jax.jit(jax.shard_map(unpacked, mesh=mesh, in_specs=(P(), P(), *specs), out_specs=outs))

    return all_steps(method, head, wrap, axis_name="rows", class_axis_name=classes)


LAYOUTS = {
    "explicit": functools.partial(on_a_mesh, shape=(4,), kind=AxisType.Explicit),
    "explicit-classes": functools.partial(on_a_mesh, shape=(2, 2), kind=AxisType.Explicit),
    "automatic": functools.partial(on_a_mesh, shape=(2, 2), kind=AxisType.Auto),
    "shard_map": by_shard_map,
}


def assert_same(found, wanted, what):
    for each, other in zip(*(jax.tree.leaves(jax.device_get(tree)) for tree in (found, wanted)), strict=True):
        np.testing.assert_allclose(each, other, rtol=1e-3, atol=1e-4, equal_nan=False, err_msg=what)


def corrections(layout, *cases):
    for case in cases:
        method, _, head = case.partition(":")
        assert_same(LAYOUTS[layout](method, head or "classes"), all_steps(method, head or "classes"), case)
        print(case)


def the_rest():
    """`core`, an eager correction, and `train`, under the mesh that `jax.make_mesh` gives."""
    matrix, key, (inputs, truth) = np.asarray(core.pair_matrix(K, 0.3)), jax.random.key(0), blobs(64)
    correction = make_correction("tvd", num_classes=K, steps=STEPS, batch_size=ROWS)

    def maths(logits, labels):
        probs, fused = (
            jax.nn.softmax(logits),
            jax.vmap(core.fused_matrix, (0, 0, None))(logits, labels, matrix),
        )
        return (
            fused,
            jax.grad(lambda logits: jax.vmap(core.cross_entropy)(logits, labels).sum())(logits),
            core.anchor_transition(probs),
            core.pairwise_total_variation(key, probs, ROWS),
            core.update_tally(core.empty_tally(K), logits, labels, jnp.ones(ROWS), 0.9),
        )

    def everything(place):
        batch, examples = place((LOGITS, GIVEN), P("rows", "classes")), place((inputs, truth), P("rows"))
        noisy = add_noise(0, *examples, "idn:0.3").labels
        result = train(0, examples[0], noisy, "tv-if", "linear", epochs=4, batch_size=16)
        return (
            maths(*batch),
            jax.jit(maths)(*batch),
            correction.losses(key, correction.init(0), *batch),
            result.model.logits(examples[0]),
            result.transition_matrix,
            refit_transition(*batch),
        )

    wanted = everything(lambda pair, spec: pair)
    with jax.set_mesh(jax.make_mesh((2, 2), ("rows", "classes"))):
        assert_same(
            everything(lambda pair, spec: jax.device_put(pair, (spec, P("rows")))), wanted, "the rest"
        )
    print("same")


if __name__ == "__main__":
    assert jax.device_count() == 4
    globals()[sys.argv[1]](*sys.argv[2:])
