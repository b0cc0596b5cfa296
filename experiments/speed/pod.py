"""What one device of a pod would hold, compute and exchange in a step, read from compiled programs.

Nothing is run: the devices are simulated, and their number is fixed when JAX starts.
"""

import argparse
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.sharding import AxisType, NamedSharding, PartitionSpec

from ifnoise_jax import make_correction

from ..papers.tables import markdown_table
from ..store import load_figures, save_figures

_ROWS, _FEATURES = 128, 512  # of each device
_DEVICES = (4, 64, 256, 1024)
_CLASSES = (10, 1000, 32_000)
_COLLECTIVE = re.compile(
    r"= (.*?) (?:all-gather|all-reduce|all-to-all|collective-permute|reduce-scatter)(?:-start)?\("
)


def _cost(case: str) -> list[float]:
    """Of "WAY METHOD CLASSES [pairs|tags|true|votes|soft]": MB held, millions of operations, MB exchanged."""
    way, method, size, *head = case.split()
    classes = 2 if way.endswith("classes") else 1
    kind = AxisType.Explicit if way == "explicit" else AxisType.Auto
    mesh = jax.make_mesh((jax.device_count() // classes, classes), ("rows", "classes"), (kind, kind))
    batch = _ROWS * mesh.shape["rows"]
    is_mapped = way.startswith("shard_map")
    by_class = "classes" if classes > 1 else None
    axes: dict[str, Any] = {"axis_name": "rows", "class_axis_name": by_class} if is_mapped else {}
    correction = make_correction(
        "ce" if method == "optax" else method,
        num_classes=int(size),
        steps=10_000,
        batch_size=batch,
        num_rows=100_000,
        head=next((each for each in head if each in ("pairs", "tags")), "classes"),
        num_annotators=10_000 * (head == ["votes"]),
        **axes,
    )

    def step(key: Array, state: Any, weights: Array, inputs: Array, labels: Array, rows: Array) -> Any:
        def loss(weights: Array) -> Any:
            logits = inputs @ weights
            if method == "optax":
                return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean(), state
            if head == ["votes"]:
                votes = jnp.column_stack([labels] * 3)
                return correction.loss(key, state, logits, votes, rows=rows, annotators=votes + rows[:, None])
            if head == ["soft"]:
                return correction.loss(key, state, logits, jax.nn.one_hot(labels, int(size)), rows=rows)
            if head == ["true"]:
                return correction.loss(
                    key, state, logits, labels, features=inputs, rows=rows, true_labels=labels - 5
                )
            if head == ["pairs"]:
                return correction.loss(key, state, logits[:, 0], labels, rows=rows)
            given = jax.nn.one_hot(labels, int(size)) if head else labels
            return correction.loss(key, state, logits, given, features=inputs, rows=rows)

        gradient, after = jax.grad(loss, has_aux=True)(weights)
        return after, weights - (jax.lax.pmean(gradient, "rows") if is_mapped else gradient)

    specs = (PartitionSpec(), PartitionSpec(), PartitionSpec(None, by_class), *[PartitionSpec("rows")] * 3)
    key = jax.eval_shape(jax.random.key, 0)
    shapes = [
        ((_FEATURES, int(size)), jnp.float32),
        ((batch, _FEATURES), jnp.float32),
        *[((batch,), jnp.int32)] * 2,
    ]
    arguments = key, jax.eval_shape(correction.init, key), *(jax.ShapeDtypeStruct(*each) for each in shapes)
    placed = [
        jax.tree.map(lambda leaf, spec=spec: leaf.update(sharding=NamedSharding(mesh, spec)), tree)
        for tree, spec in zip(arguments, specs, strict=True)
    ]
    function = (
        jax.shard_map(step, mesh=mesh, in_specs=specs, out_specs=specs[1:3], check_vma=False)
        if is_mapped
        else step
    )
    with jax.set_mesh(mesh):
        program: Any = jax.jit(function, out_shardings=specs[1:3]).lower(*placed).compile()
    sent = re.findall(r"\w+\[([\d,]*)\]", " ".join(_COLLECTIVE.findall(program.as_text())))
    numbers = sum(np.prod([int(side) for side in shape.split(",") if side]) for shape in sent)
    counts = program.memory_analysis().temp_size_in_bytes, program.cost_analysis()["flops"], 4 * numbers
    return [round(float(each) / 1e6, 3) for each in counts]


def costs(devices: int, cases: list[str]) -> dict[str, list[float]]:
    environment = {
        **os.environ,
        "JAX_NUM_CPU_DEVICES": str(devices),
        "JAX_PLATFORMS": "cpu",
        "JAX_DISABLE_MOST_OPTIMIZATIONS": "0",
    }
    root = Path(__file__).parents[2]
    command = [sys.executable, "-m", "experiments.speed.pod", "--cases", *cases]
    return json.loads(
        subprocess.run(command, env=environment, cwd=root, stdout=subprocess.PIPE, check=True).stdout
    )


def pod_table() -> str:
    figures = load_figures("pod")
    rows = [
        [
            f"{size:,}",
            name,
            *(
                "{:.1f} / {:,.0f} / {:.2f}".format(*figures[str(count)][f"jit {method} {size}"])
                for count in _DEVICES
            ),
        ]
        for size in _CLASSES
        for name, method in (("optax", "optax"), ("`tv-if`", "tv-if"))
    ]
    return markdown_table(["Classes", "", *(f"{count:,} devices" for count in _DEVICES)], rows)


def main() -> None:
    parser = argparse.ArgumentParser("python -m experiments.speed.pod", description=__doc__)
    parser.add_argument("--cases", nargs="+", help="print these, for this process's devices")
    if cases := parser.parse_args().cases:
        print(json.dumps({case: _cost(case) for case in cases}))
        return
    cases = [f"jit {method} {size}" for size in _CLASSES for method in ("optax", "tv-if")]
    save_figures("pod", {count: costs(count, cases) for count in _DEVICES})


if __name__ == "__main__":
    main()
