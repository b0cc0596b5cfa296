"""A batch as a method's `Passes` want it: augmented several times, guessed at, and mixed."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ..core.devices import draw_shifts, of_partners, own_part, shifted
from ..core.keys import example_keys
from ..errors import InputError
from ..methods.protocol import Passes
from ..methods.shared.stepping import Context
from ..rows.arrays import PyTree
from .augment import distort

Augment = Callable[[Array, PyTree], PyTree]  # of one example


class Viewer(NamedTuple):
    """Works on one device's share of a batch. Its results do not depend on the number of devices."""

    passes: Passes
    augment: Augment | None
    gather: Callable[[PyTree], PyTree]
    axis_name: str | None

    def prepare(
        self, key: Array, inputs: PyTree, real: Array, guessers: Sequence[Callable[[PyTree], Array]]
    ) -> tuple[PyTree, Context]:
        """The inputs to train on, with each row's views side by side, and what the loss is told of them."""
        view_key, mix_key = jax.random.split(key)
        passes = self.passes
        guesses = None
        if passes.guesses:
            seen = _side_by_side(self._views(view_key, passes.guesses, inputs))
            guesses = self.by_view([guess(seen) for guess in guessers], len(passes.guesses))
        views = self._views(view_key, passes.views, inputs)
        partners = jnp.broadcast_to(jnp.arange(len(real)), (len(views), len(real)))
        own_share = jnp.float32(1)
        if passes.mixup:
            partners, own_share = _pairing(mix_key, partners, real, passes.mixup)
            views = [self._mixed(view, each, own_share) for view, each in zip(views, partners, strict=True)]
        return _side_by_side(views), Context(guesses, partners, own_share, real)

    def by_view(self, of_networks: Sequence[PyTree], views: int) -> PyTree:
        """Each network's [rows x views, ...] on this device -> [networks, views, B, ...] on all."""
        return jax.tree.map(
            lambda *each: jnp.stack(each).reshape(len(each), -1, views, *each[0].shape[1:]).swapaxes(1, 2),
            *self.gather(list(of_networks)),
        )

    def _views(self, key: Array, kinds: Sequence[str], inputs: PyTree) -> list[PyTree]:
        def view(place: int, kind: str) -> PyTree:
            if self.augment is None or kind == "plain":
                return inputs
            keys = example_keys(
                jax.random.fold_in(key, place), len(jax.tree.leaves(inputs)[0]), self.axis_name
            )
            weak = jax.vmap(self.augment)(keys, inputs)
            if kind == "weak" or getattr(weak, "ndim", 0) != 4:
                return weak
            return jax.vmap(lambda key, image: distort(jax.random.fold_in(key, 1), image))(keys, weak)

        return [view(place, kind) for place, kind in enumerate(kinds)]

    def _mixed(self, view: PyTree, partners: Array, own_share: Array) -> PyTree:
        def mix(own: Array) -> Array:
            if own.dtype != jnp.uint8 and not jnp.issubdtype(own.dtype, jnp.floating):
                raise InputError(
                    "this method blends two rows' inputs, which whole numbers such as token ids rule out"
                )
            if len(own) == len(partners):
                others = of_partners(own, partners)
            else:
                others = self.gather(own)[own_part(partners, self.axis_name)]
            return own_share * own + (1 - own_share) * others

        return jax.tree.map(mix, view)


def _pairing(key: Array, own: Array, real: Array, concentration: float) -> tuple[Array, Array]:
    order_key, share_key = jax.random.split(key)
    drawn = jax.vmap(shifted)(own, draw_shifts(order_key, len(real), len(own)))
    share = jax.random.beta(share_key, concentration, concentration)
    return jnp.where(jax.vmap(of_partners, (None, 0))(real, drawn), drawn, own), jnp.maximum(share, 1 - share)


def _side_by_side(views: Sequence[PyTree]) -> PyTree:
    return jax.tree.map(lambda *each: jnp.stack(each, 1).reshape(-1, *each[0].shape[1:]), *views)
