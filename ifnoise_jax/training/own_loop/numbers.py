"""`make_correction(head="numbers")`: regression through gross errors, by online EM.

A residual is ordinary, with Student's t and a running deviation, or gross, with a far wider one. The loss is
the squared error of each row, weighted by the probability that it is ordinary. With no gross errors the
weights are near 1, so it is plain squared error.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.stats import t

from ...core.devices import NamedAxes, batch_sum, split_along
from ...errors import InputError
from .state import FORMAT_VERSION, StageSpan, Verdicts

_MEMORY = 2000  # rows
_DEGREES_OF_FREEDOM = 8
_WIDER = 5.0  # the least ratio of the gross errors' deviation to the ordinary ones'
_PRIOR_GROSS = 0.02
_SHOWN = 0.03  # the share of gross errors from which they are left out in full
_LEAST_PULL = 0.1  # deviations: a row that the network has yet to learn must not be given up
_KIND = 0x6E756D62


class NumberState(NamedTuple):
    """A pytree of arrays. Save it beside your optimiser's.

    Attributes:
        step: [], how many steps have been taken.
        weights: [2], recent counts of ordinary and of gross residuals.
        squares: [2], the sums of their squares.
        kind: [2], the state's format version, and a mark of its head.
    """

    step: Array
    weights: Array
    squares: Array
    kind: Array

    @property
    def gross_share(self) -> Array:
        """Of the recent labels."""
        return jnp.minimum((self.weights[1] + _PRIOR_GROSS) / (self.weights.sum() + 1), 0.45)

    @property
    def deviation(self) -> Array:
        """Of the ordinary residuals."""
        return jnp.sqrt(self.squares[0] / jnp.maximum(self.weights[0], 1e-12) + 1e-24)


def _gross_probability(state: NumberState, residuals: Array) -> Array:
    deviation = state.deviation
    wide = jnp.maximum(jnp.sqrt(state.squares[1] / jnp.maximum(state.weights[1], 1e-12)), _WIDER * deviation)
    scale = deviation * ((_DEGREES_OF_FREEDOM - 2) / _DEGREES_OF_FREEDOM) ** 0.5
    ratio = t.logpdf(residuals, 3, scale=wide) - t.logpdf(residuals, _DEGREES_OF_FREEDOM, scale=scale)
    return jnp.where(
        state.weights[0] > 0, jax.nn.sigmoid(ratio + jax.scipy.special.logit(state.gross_share)), 0
    )


class NumberCorrection:
    """What `make_correction` returns for `head="numbers"`. Predictions and labels have one shape."""

    def __init__(self, axis_name: str | None) -> None:
        self._axes = NamedAxes(axis_name)
        self.stages = (StageSpan("numbers", 0, False, False),)

    def init(self, key: Any = 0) -> NumberState:
        return NumberState(
            jnp.zeros((), jnp.int32),
            jnp.zeros(2),
            jnp.zeros(2),
            jnp.array([FORMAT_VERSION, _KIND], jnp.uint32),
        )

    def _residuals(self, predictions: Any, labels: Any, mask: Any) -> tuple[Array, Array]:
        """With whether each has a label. NaN stands for none."""
        if jnp.shape(predictions) != jnp.shape(labels):
            raise InputError(
                f"predictions of shape {jnp.shape(predictions)} need labels of that shape, "
                f"not {jnp.shape(labels)}"
            )
        is_labelled = ~jnp.isnan(labels) & jnp.asarray(True if mask is None else mask, bool)
        return jnp.where(
            is_labelled, jnp.asarray(predictions, jnp.float32) - jnp.where(is_labelled, labels, 0), 0
        ), is_labelled

    def loss(
        self,
        key: Any,
        state: NumberState,
        predictions: Any,
        labels: Any,
        *,
        mask: Any = None,
        weights: Any = None,
    ) -> tuple[Array, NumberState]:
        """Half of the mean squared error without the gross ones, and the next state."""
        residuals, is_labelled = self._residuals(predictions, labels, mask)
        is_sound = is_labelled & jnp.isfinite(residuals**2)
        seen = jax.lax.stop_gradient(jnp.where(is_sound, residuals, 0))
        gross = _gross_probability(state, seen)
        shares = jnp.stack([1 - gross, gross], -1) * is_sound[..., None]
        doubted = gross * jnp.minimum(state.gross_share / _SHOWN, 1) ** 2
        trust = (
            1 - doubted + doubted * jnp.minimum(_LEAST_PULL * state.deviation / (jnp.abs(seen) + 1e-24), 1)
        )
        counts = is_labelled * (1.0 if weights is None else weights)
        rows = tuple(range(seen.ndim))
        with split_along(self._axes):
            total, count, new_weights, squares = batch_sum(
                (
                    jnp.sum(counts * trust * residuals**2) / 2,
                    counts.sum(),
                    shares.sum(rows),
                    (shares * seen[..., None] ** 2).sum(rows),
                )
            )
        decay = jnp.exp(-new_weights.sum() / _MEMORY)
        after = NumberState(
            state.step + 1, decay * state.weights + new_weights, decay * state.squares + squares, state.kind
        )
        return total / jnp.maximum(count, 1e-12), after

    def judge(self, state: NumberState, predictions: Any, labels: Any, *, mask: Any = None) -> Verdicts:
        """Each label's chance of being a gross error, its expected true value, and its likelier one."""
        residuals, is_labelled = self._residuals(predictions, labels, mask)
        gross = _gross_probability(state, residuals) * is_labelled
        given = predictions - residuals
        return Verdicts(gross, given + gross * residuals, jnp.where(gross > 0.5, predictions, given))

    def restore(self, saved: Any) -> NumberState:
        """From the state, the dict that Flax or Orbax reads without a target, or its list of leaves."""
        try:
            state = NumberState._make(
                map(
                    jnp.asarray,
                    [saved[name] for name in NumberState._fields] if isinstance(saved, Mapping) else saved,
                )
            )
        except (KeyError, TypeError, ValueError):
            state = None
        if state is None or state.kind.shape != (2,) or state.kind[1] != _KIND:
            raise InputError(
                "that is not a state of this correction; make it with the arguments that the saved run had"
            )
        if state.kind[0] > FORMAT_VERSION:
            raise InputError("that state is from a newer ifnoise_jax; upgrade to open it")
        return state
