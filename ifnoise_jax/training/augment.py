"""Augmentation of one image, on the device."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.ndimage import map_coordinates

_TURN, _SHEAR, _ZOOM, _COLOUR = 0.3, 0.2, 0.15, 0.4  # the most either way; the turn is in radians
_BLANKED = 0.35  # the square's side, as a share of the image's


def crop_and_flip(key: Array, image: Array, shift: float | None = None) -> Array:
    """Pads, crops at random, and flips half the time. [H, W, C].

    The padding reflects `shift` of the height. Without one it is the papers': an eighth, in black.
    """
    shift_key, flip_key = jax.random.split(key)
    margin = max(1, len(image) // 8) if shift is None else round(shift * len(image))
    top, left = jax.random.randint(shift_key, (2,), 0, 2 * margin + 1)
    padded = jnp.pad(
        image, ((margin, margin), (margin, margin), (0, 0)), "constant" if shift is None else "reflect"
    )
    cropped = jax.lax.dynamic_slice(padded, (top, left, 0), image.shape)
    return jnp.where(jax.random.bernoulli(flip_key), cropped[:, ::-1], cropped)


def _warped(image: Array, angle: Array, shear: Array, zoom: Array) -> Array:
    cos = jnp.cos(angle)
    sin = jnp.sin(angle)
    rows, columns = (jnp.arange(size) - (size - 1) / 2 for size in image.shape[:2])
    down = zoom * rows[:, None]
    across = zoom * (columns + shear * rows[:, None])
    places = [cos * down - sin * across - rows[0], sin * down + cos * across - columns[0]]
    return jax.vmap(lambda plane: map_coordinates(plane, places, order=1, mode="mirror"), 2, 2)(image)


def _recoloured(image: Array, saturation: Array, contrast: Array, brightness: Array) -> Array:
    image += saturation * (image - image.mean(2, keepdims=True))
    return (1 + brightness) * (image + contrast * (image - image.mean()))


def distort(key: Array, image: Array) -> Array:
    """Strong augmentation: turns, shears, zooms and recolours at random, then blanks a square. [H, W, C].

    The result keeps the image's type and its range of values.
    """
    draws = jax.random.uniform(key, (8,), minval=-1)
    low = image.min().astype(jnp.float32)
    high = image.max().astype(jnp.float32)
    warped = _warped(image - low, _TURN * draws[0], _SHEAR * draws[1], 1 + _ZOOM * draws[2])
    changed = jnp.clip(low + _recoloured(warped, *(_COLOUR * draws[3:6])), low, high)
    near = [
        jnp.abs(jnp.linspace(-1, 1, size) - centre) < _BLANKED
        for size, centre in zip(image.shape[:2], draws[6:], strict=True)
    ]
    blanked = jnp.where((near[0][:, None] & near[1])[..., None], (low + high) / 2, changed)
    return (blanked.round() if jnp.issubdtype(image.dtype, jnp.integer) else blanked).astype(image.dtype)
