"""A Flax NNX module as a function of its variables, as a linen module is."""

from typing import Any, cast

import jax
import numpy as np
from flax import nnx
from jax import Array

from ..rows.arrays import PyTree

_KINDS = {"params": nnx.Param, "state": nnx.All(nnx.Not(nnx.Param), nnx.Not(nnx.RngState))}


def _variables_of(module: Any, kind: str) -> dict[str, Any]:
    leaves = jax.tree.flatten_with_path(nnx.to_pure_dict(nnx.state(module, _KINDS[kind])))[0]
    return {jax.tree_util.keystr(path, simple=True, separator="."): leaf for path, leaf in leaves}


class NnxNetwork:
    """It works on copies, so the user's module never changes.

    Its random streams are keyed afresh each step.
    """

    def __init__(self, module: Any) -> None:
        self.original = nnx.clone(module)
        self.variables = {kind: jax.tree.map(np.array, _variables_of(module, kind)) for kind in _KINDS}

    def rebuilt(self, variables: PyTree, train: bool = False) -> Any:
        structure, params, others, streams = cast(Any, nnx.split(self.original, *_KINDS.values(), ...))
        states = params, others
        pure = [nnx.to_pure_dict(state) for state in states]
        filled = [
            jax.tree.map_with_path(
                lambda path, _, kind=kind: jax.numpy.asarray(
                    variables[kind][jax.tree_util.keystr(path, simple=True, separator=".")]
                ),
                each,
            )
            for kind, each in zip(_KINDS, pure, strict=True)
        ]
        module = nnx.merge(structure, *states, streams, copy=True)
        nnx.update(module, *filled)
        module.train() if train else module.eval()
        return module

    def run(
        self, variables: PyTree, inputs: PyTree, key: Array | None, mode: dict[str, Any]
    ) -> tuple[Any, list[Array], PyTree]:
        """The logits, the input of each `nnx.Linear`, and the collections that changed."""
        module = self.rebuilt(variables, key is not None)
        seen = []
        for index, (_, node) in enumerate(nnx.iter_graph(module)):
            if isinstance(node, nnx.RngKey) and key is not None:
                shape = node[...].shape
                node[...] = (
                    jax.random.split(jax.random.fold_in(key, index), shape)
                    if shape
                    else jax.random.fold_in(key, index)
                )

        class Watched(nnx.Linear):
            def __call__(self, inputs: Array, *rest: Any, **options: Any) -> Array:
                seen.append(inputs)
                return super().__call__(inputs, *rest, **options)

        for _, node in nnx.iter_graph(module):
            if type(node) is nnx.Linear:
                object.__setattr__(node, "__class__", Watched)
        logits = module(inputs, **mode)
        names = variables.get("state", ())
        state = {name: leaf for name, leaf in _variables_of(module, "state").items() if name in names}
        return logits, seen, {"state": state} if key is not None else {}
