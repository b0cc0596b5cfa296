"""Telling a user's own method, optimiser or module from another, by the program that it traces to."""

import hashlib
import importlib.metadata
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from ... import __version__
from ...errors import InputError
from ...models.linen import apply_network
from ...rows.arrays import PyTree
from ..setup import Setup
from ..step import StepFunctions

_VERSIONS = "versions"


def _program(function: Callable[..., Any], *arguments: Any) -> Iterator[bytes]:
    traced = jax.make_jaxpr(function)(*arguments)
    yield re.sub(r" at 0x[0-9a-f]+", "", str(traced)).encode()
    for constant in traced.consts:
        is_key = jax.dtypes.issubdtype(constant.dtype, jax.dtypes.prng_key)
        yield np.asarray(jax.random.key_data(constant) if is_key else constant).tobytes()


def own_parts(
    setup: Setup, learners: Sequence[StepFunctions], initialize: Callable[..., PyTree], batch: PyTree
) -> dict[str, str]:
    """A digest of each part that the settings know only as "own"."""
    own = [
        name
        for name in ("method", "model", "optimizer", "augment")
        if str(setup.settings[name]).startswith("own")
    ]
    if not own:
        return {}
    key = jax.random.key(0)
    variables = initialize(key)
    outputs = jax.eval_shape(lambda *given: apply_network(setup.module, *given)[0], variables, batch)

    def updating(optimizer: Any) -> Iterator[bytes]:
        return _program(
            lambda params, state: optimizer.update(params, state, params),
            variables["params"],
            jax.eval_shape(optimizer.init, variables["params"]),
        )

    def method() -> Iterator[bytes]:
        for stage, learner in zip(setup.recipe, learners, strict=True):
            stepper = learner.stepper
            rows = np.zeros(len(outputs.logits), int)
            state = stage.method.init(key, learner.problem)
            yield repr([field for field in stage if isinstance(field, str | float | int)]).encode()
            yield from (np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(state))
            yield repr(stage.method.passes or "").encode()
            yield from _program(
                stepper.step_alone,
                key,
                state,
                stepper.first_optimizer(state),
                outputs,
                learner.problem.labels.take(rows),
                rows,
                0,
            )
            yield from updating(stage.optimizer) if stage.optimizer else ()

    def model() -> Iterator[bytes]:
        yield from _program(lambda *given: apply_network(setup.module, *given), variables, batch, key)
        yield from (leaf.tobytes() for leaf in jax.tree.leaves(setup.weights))

    pieces = {
        "method": method,
        "model": model,
        "optimizer": lambda: updating(setup.optimizer),
        "augment": lambda: _program(setup.augment, key, jax.tree.map(lambda leaf: leaf[0], batch)),  # type: ignore[arg-type]
    }
    versions = " ".join(importlib.metadata.version(name) for name in ("jax", "flax", "optax"))
    return {name: hashlib.sha256(b"".join(pieces[name]())).hexdigest()[:16] for name in own} | {
        _VERSIONS: f"{versions} {__version__}"
    }


def require_same_parts(stored: Mapping[str, str], current: Mapping[str, str]) -> None:
    if stored.get(_VERSIONS) != current.get(
        _VERSIONS
    ):  # another version may trace the same code in another way
        warnings.warn(
            "the checkpoint is from other versions, so your own parts of the run cannot be compared with it",
            stacklevel=1,
        )
    elif changed := [name for name in current if stored.get(name) != current[name]]:
        raise InputError(
            f"cannot resume: the checkpoint was made with another {' and '.join(changed)}; choose a new "
            "checkpoint_dir"
        )
