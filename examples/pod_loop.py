"""An NNX loop for a pod: Grain, the correction, Orbax, and a ranked list of the wrong labels.

Start it on every host, and again after a kill: python examples/pod_loop.py FOLDER [COORDINATOR HOSTS INDEX]
"""

import sys
from pathlib import Path

import grain
import jax
import numpy as np
import optax
import orbax.checkpoint as ocp
from flax import nnx
from jax.sharding import NamedSharding, PartitionSpec

from ifnoise_jax import add_noise, load_dataset, make_correction, write_verdicts

STEPS, BATCH, CLASSES, SAVE_EVERY = 600, 64, 10, 200


def main(folder: Path) -> None:
    digits = load_dataset("digits")
    inputs = digits.train_inputs.reshape(-1, 64) / np.float32(16)
    labels = np.asarray(add_noise(0, inputs, digits.train_labels, "pair:0.4").labels)

    mesh = jax.sharding.Mesh(jax.devices(), "rows")
    whole, split = NamedSharding(mesh, PartitionSpec()), NamedSharding(mesh, PartitionSpec("rows"))

    def batches(rows: grain.MapDataset) -> grain.MapDataset:
        """Each host reads only its share of a batch."""
        own = rows.batch(BATCH).map(lambda batch: np.split(batch, jax.process_count())[jax.process_index()])
        return own.map(lambda rows: (rows, inputs[rows], labels[rows]))

    def on_devices(batch):
        return jax.make_array_from_process_local_data(split, batch)

    correction = make_correction(
        "tv-if", num_classes=CLASSES, steps=STEPS, batch_size=BATCH, num_rows=len(labels)
    )
    rngs = nnx.Rngs(0)
    model = nnx.Sequential(nnx.Linear(64, 128, rngs=rngs), nnx.relu, nnx.Linear(128, CLASSES, rngs=rngs))
    graph, params = nnx.split(model)
    optimizer = optax.adam(optax.cosine_decay_schedule(3e-3, STEPS))
    carry = jax.jit(lambda: (params, optimizer.init(params), correction.init(0)), out_shardings=whole)()

    def step(carry, rows, inputs, labels):
        params, moments, state = carry
        key = jax.random.fold_in(jax.random.key(0), state.step)

        def loss(params):
            return correction.loss(key, state, nnx.merge(graph, params)(inputs), labels, rows=rows)

        gradients, after = jax.grad(loss, has_aux=True)(params)
        updates, moments = optimizer.update(gradients, moments)
        return optax.apply_updates(params, updates), moments, after

    step = jax.jit(step, donate_argnums=0, out_shardings=whole)
    options = ocp.CheckpointManagerOptions(max_to_keep=1)
    with ocp.CheckpointManager(folder.absolute() / "checkpoints", options=options) as checkpoints:
        if first := checkpoints.latest_step() or 0:
            carry = checkpoints.restore(first, args=ocp.args.StandardRestore(carry))
        training = batches(grain.MapDataset.range(len(labels)).shuffle(seed=0).repeat())[first:STEPS]
        for number, batch in enumerate(training, first + 1):
            carry = jax.block_until_ready(step(carry, *on_devices(batch)))
            if number % SAVE_EVERY == 0:
                checkpoints.save(number, args=ocp.args.StandardSave(carry))

    params, _, state = carry
    logits_of = jax.jit(lambda params, inputs: nnx.merge(graph, params)(inputs))
    padded = grain.MapDataset.source([*range(len(labels)), *[-1] * (-len(labels) % BATCH)])
    judged = (
        (rows, logits_of(params, batch), given) for rows, batch, given in map(on_devices, batches(padded))
    )
    write_verdicts(folder, correction.matrix(state), judged)
    print(
        f"from step {first}: {float(state.noise.share):.0%} of the labels seem wrong; see "
        f"{folder}/label_issues.csv"
    )


if __name__ == "__main__":
    folder, *hosts = sys.argv[1:]
    if hosts:  # on a TPU pod or under Slurm, call this with no arguments
        jax.distributed.initialize(hosts[0], int(hosts[1]), int(hosts[2]))
    main(Path(folder))
