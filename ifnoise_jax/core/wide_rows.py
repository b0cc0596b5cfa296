"""What is read from a large head's logits [B, K], whose classes may be split over devices and stay so."""

import jax
import jax.numpy as jnp
from jax import Array

from .devices import joined, named_axes

_GROUPS = 16  # searched apart, so that `jit` need not gather classes that up to this many devices share
_LEAST_GROUP = 256


def _first_class(logits: Array) -> Array | int:
    name = named_axes().classes
    return logits.shape[1] * jax.lax.axis_index(name) if name else 0


def class_sum(values: Array) -> Array:
    name = named_axes().classes
    return jax.lax.psum(values, name) if name else values


def top_classes(logits: Array, count: int) -> Array:
    """[B, count], the likeliest first. On a TPU a runner-up may now and then be missed."""
    name = named_axes().classes
    rows, width = logits.shape
    groups = _GROUPS if width % _GROUPS == 0 and width >= _GROUPS * _LEAST_GROUP else 1
    # Unlike `top_k`, this keeps each device's rows to itself.
    grouped = jax.lax.stop_gradient(logits).reshape(rows, groups, -1)
    values, places = jax.lax.approx_max_k(grouped if groups > 1 else grouped[:, 0], min(count, width))
    if groups == 1 and name is None:
        return places
    classes = (
        places.reshape(rows, groups, -1)
        + width // groups * jnp.arange(groups)[:, None]
        + _first_class(logits)
    )
    values, classes = (joined(each.reshape(rows, -1), name, 1) for each in (values, classes))
    return jnp.take_along_axis(classes, jax.lax.approx_max_k(values, min(count, values.shape[1]))[1], 1)


def logits_at(logits: Array, classes: Array) -> Array:
    places = classes - _first_class(logits)
    picked = jnp.take_along_axis(logits, places.clip(0, logits.shape[1] - 1), 1, mode="promise_in_bounds")
    return class_sum(jnp.where((places >= 0) & (places < logits.shape[1]), picked, 0))


def log_probs_at(logits: Array, classes: Array) -> Array:
    name = named_axes().classes
    highest = jax.lax.stop_gradient(logits).max(1, keepdims=True)
    highest = jax.lax.pmax(highest, name) if name else highest
    total = class_sum(jnp.exp(logits - highest).sum(1, keepdims=True))
    return logits_at(logits, classes) - highest - jnp.log(total)
