"""What any loss for wrong labels should satisfy. Each assertion checks the values and their gradients."""

import functools
from collections.abc import Callable
from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from ..core import symmetric_matrix
from ..errors import InputError
from ..training.own_loop.making import make_correction

_STEPS = 8

Run = Callable[[Array, Array, Array, Array], tuple[Array, Array]]


def _run_loss(loss: Callable[..., Array], axis_name: str | None) -> Run:
    def run(logits: Array, labels: Array, rows: Array, transition: Array) -> tuple[Array, Array]:
        values, slopes = jax.vmap(jax.value_and_grad(loss), (0, 0, None))(logits, labels, transition)
        mean = jax.lax.pmean(values.mean(), axis_name) if axis_name else values.mean()
        return mean[None], slopes[None] / len(logits)

    return run


def _run_method(method: Any, num_rows: int, num_classes: int, axis_name: str | None) -> Run:
    correction = make_correction(
        method,
        num_classes=num_classes,
        steps=_STEPS,
        batch_size=num_rows,
        num_rows=num_rows,
        axis_name=axis_name,
    )
    if any(stage.needs_estimate for stage in correction.stages):
        raise InputError("this method makes a pass over the data between its stages; test each stage alone")

    def run(logits: Array, labels: Array, rows: Array, transition: Array) -> tuple[Array, Array]:
        def step(state: Any, key: Array) -> tuple[Any, tuple[Array, Array]]:
            # Only a method that remembers rows gets their numbers, so that none is set aside.
            remembers = jax.tree.leaves([method.rows for method, _ in state.methods])
            loss = functools.partial(
                correction.loss, key, state, labels=labels, rows=rows if remembers else None
            )
            (value, state), slopes = jax.value_and_grad(loss, has_aux=True)(logits)
            return state, (value, slopes)

        return jax.lax.scan(step, correction.init(0), jax.random.split(jax.random.key(0), _STEPS))[1]

    return run


@functools.lru_cache(maxsize=32)
def _program(subject: Any, shape: tuple[int, int], how: str) -> Run:
    """Gives each step's mean loss [steps], and its gradient by the logits [steps, B, K]."""
    axis_name = "devices" if how == "pmap" else None
    run = _run_loss(subject, axis_name) if callable(subject) else _run_method(subject, *shape, axis_name)
    if how != "pmap":
        return jax.jit(run) if how == "jit" else jax.disable_jit()(run)
    count = jax.local_device_count()
    pmapped = jax.pmap(run, axis_name, in_axes=(0, 0, 0, None))

    def spread(*given: Any) -> Any:
        parts = (np.reshape(each, (count, -1, *each.shape[1:])) for each in given[:3])
        values, slopes = jax.device_get(pmapped(*parts, given[3]))
        return values[0], np.concatenate(slopes, 1) / count

    return spread


def _results(
    subject: Any, logits: Any, labels: Any, transition: Any, how: str = "jit"
) -> tuple[Array, Array]:
    logits = jnp.asarray(logits, jnp.float32)
    labels = jnp.asarray(labels)
    if logits.ndim != 2 or labels.shape != logits.shape[:1]:
        raise InputError(f"give logits [B, K] and labels [B], not {logits.shape} and {labels.shape}")
    program = _program(tuple(subject) if isinstance(subject, list) else subject, logits.shape, how)
    return program(logits, labels, jnp.arange(len(labels)), _or_usual(transition, logits))


def _or_usual(transition: Any, logits: Any) -> Array:
    return symmetric_matrix(np.shape(logits)[-1], 0.2) if transition is None else jnp.asarray(transition)


def _assert_close(found: Any, wanted: Any, tolerance: float) -> None:
    chex.assert_tree_all_finite(wanted)  # or two NaNs would pass for equal
    chex.assert_trees_all_close(found, wanted, rtol=tolerance, atol=tolerance)


def assert_finite(subject: Any, logits: Any, labels: Any, transition: Any = None) -> None:
    """The loss and its gradient are finite, on this batch and with its logits stretched to 10,000.

    Args:
        subject: a loss or a method.
        logits: [B, K].
        labels: [B].
        transition: [K, K], for a loss; by default, 20% of even flips.
    """
    stretched = 1e4 * np.asarray(logits) / max(np.abs(logits).max(), 1e-6)
    chex.assert_tree_all_finite([_results(subject, each, labels, transition) for each in (logits, stretched)])


def assert_same_under_jit(
    subject: Any, logits: Any, labels: Any, transition: Any = None, tolerance: float = 1e-4
) -> None:
    """Compiling changes nothing.

    Args:
        subject: a loss or a method.
        logits: [B, K].
        labels: [B].
        transition: [K, K], for a loss.
        tolerance: both relative and absolute.
    """
    jitted, eager = (_results(subject, logits, labels, transition, how) for how in ("jit", "eager"))
    _assert_close(jitted, eager, tolerance)


def assert_same_with_constant_state(subject: Any, logits: Any, labels: Any, tolerance: float = 1e-4) -> None:
    """A jitted function may close over a method's first state, which the compiler then folds into constants.

    Args:
        subject: a method.
        logits: [B, K].
        labels: [B].
        tolerance: both relative and absolute.
    """
    num_rows, num_classes = np.shape(logits)
    correction = make_correction(
        subject, num_classes=num_classes, steps=_STEPS, batch_size=num_rows, labels=labels
    )
    first = correction.init(0)

    def step(logits: Array, state: Any) -> Any:
        loss = functools.partial(
            correction.loss, jax.random.key(0), state, labels=labels, rows=np.arange(num_rows)
        )
        return jax.value_and_grad(loss, has_aux=True)(logits)

    logits = jnp.asarray(logits, jnp.float32)
    _assert_close(
        jax.jit(lambda logits: step(logits, first))(logits), jax.jit(step)(logits, first), tolerance
    )


def assert_same_on_devices(
    subject: Any, logits: Any, labels: Any, transition: Any = None, tolerance: float = 1e-4
) -> None:
    """The rows split over all devices give one device's result. On a CPU, set `JAX_NUM_CPU_DEVICES=4`.

    Args:
        subject: a loss or a method.
        logits: [B, K], where the number of devices divides B.
        labels: [B].
        transition: [K, K], for a loss.
        tolerance: both relative and absolute.
    """
    count = jax.local_device_count()
    if count == 1 or len(logits) % count:
        raise InputError(
            f"{len(logits)} rows must be shared evenly by several devices, and JAX has {count}; "
            "on a CPU, set JAX_NUM_CPU_DEVICES=4"
        )
    found = _results(subject, logits, labels, transition, "pmap")
    _assert_close(found, _results(subject, logits, labels, transition), tolerance)


def assert_same_after_renaming(
    subject: Any, logits: Any, labels: Any, transition: Any = None, tolerance: float = 1e-4
) -> None:
    """No class is favoured for its number. A subject that breaks ties, or draws classes, may fail this.

    Args:
        subject: a loss or a method.
        logits: [B, K].
        labels: [B].
        transition: [K, K], for a loss.
        tolerance: both relative and absolute.
    """
    values, slopes = _results(subject, logits, labels, transition)
    classes = np.arange(np.shape(logits)[1])
    matrix = _or_usual(transition, logits)
    for order in (np.roll(classes, 1), np.r_[1, 0, classes[2:]]):  # every renaming is made of these two
        renamed = np.asarray(logits)[:, order], np.argsort(order)[np.asarray(labels)], matrix[order][:, order]
        _assert_close(_results(subject, *renamed), (values, slopes[..., order]), tolerance)


def assert_cross_entropy_without_noise(
    subject: Any, logits: Any, labels: Any, tolerance: float = 1e-4
) -> None:
    """A loss under T = I, or a method on its first step, is optax's cross-entropy.

    Args:
        subject: a loss or a method.
        logits: [B, K].
        labels: [B].
        tolerance: both relative and absolute.
    """
    values, slopes = _results(subject, logits, labels, jnp.eye(np.shape(logits)[1]))
    plain = functools.partial(optax.softmax_cross_entropy_with_integer_labels, labels=jnp.asarray(labels))
    wanted = jax.value_and_grad(lambda logits: plain(logits).mean())(jnp.asarray(logits, jnp.float32))
    _assert_close((values[0], slopes[0]), wanted, tolerance)
