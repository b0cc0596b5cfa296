"""Crop-and-flip augmentation, on the device."""

import jax
import jax.numpy as jnp
from jax import Array


def crop_and_flip(key: Array, image: Array) -> Array:
    """Pads by an eighth of the height (4 for CIFAR), crops at random, and flips half the time. [H, W, C]."""
    shift_key, flip_key = jax.random.split(key)
    margin = max(1, len(image) // 8)
    top, left = jax.random.randint(shift_key, (2,), 0, 2 * margin + 1)
    padded = jnp.pad(image, ((margin, margin), (margin, margin), (0, 0)))
    cropped = jax.lax.dynamic_slice(padded, (top, left, 0), image.shape)
    return jnp.where(jax.random.bernoulli(flip_key), cropped[:, ::-1], cropped)
