"""`make_correction(head="numbers")`: regression through gross errors, online.

A residual is ordinary, with Student's t about a running median, or gross, with a far wider one. The loss is
the squared error of each row, weighted by the probability that it is ordinary. With no gross errors the
weights are near 1, so it is plain squared error.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import logit
from jax.scipy.stats import t

from ...core.devices import NamedAxes, batch_sum, split_along
from ...errors import InputError
from .state import FORMAT_VERSION, StageSpan, Verdicts

_MEMORY = 300  # rows
_DEGREES_OF_FREEDOM = 5
_MEDIAN_ERROR = 0.727  # of Student's t with those
_WIDER = 5.0  # the least ratio of the gross errors' deviation to the ordinary ones'
_LEAST_SHARE = 0.005
_TINY = 1e-18
_SHOWN = 0.03  # the share of gross errors from which they are left out in full
_LEAST_PULL = 0.1  # deviations: a row that the network has yet to learn must not be given up
_KIND = 0x6E756D62


class NumberState(NamedTuple):
    """A pytree of arrays. Save it beside your optimiser's.

    Attributes:
        step: [], how many steps have been taken.
        centre: [], the median of the ordinary residuals.
        deviation: [], their spread about it.
        gross_share: [], of the recent labels.
        gross_deviation: [], the spread of those.
        kind: [2], the state's format version, and a mark of its head.
    """

    step: Array
    centre: Array
    deviation: Array
    gross_share: Array
    gross_deviation: Array
    kind: Array


def _gross_probability(state: NumberState, residuals: Array) -> Array:
    deviation = jnp.maximum(state.deviation, _TINY)
    wide = jnp.maximum(state.gross_deviation, _WIDER * deviation)
    errors = (residuals - state.centre).clip(-1e6 * wide, 1e6 * wide)
    ratio = t.logpdf(errors / wide, 3) - t.logpdf(errors / deviation, _DEGREES_OF_FREEDOM)
    odds = ratio + jnp.log(deviation / wide) + logit(state.gross_share)
    return jnp.where(state.deviation > 0, jax.nn.sigmoid(odds), 0)


def _sums(state: NumberState, residuals: Array, gross: Array, is_sound: Array) -> Array:
    """What `_updated` needs of a batch. They add up over devices."""
    errors = residuals - state.centre
    is_far = jnp.sign(jnp.abs(errors) - _MEDIAN_ERROR * state.deviation)
    sizes = jnp.log(jnp.abs(errors) + _TINY)
    terms = (1, gross, (1 - gross) * jnp.sign(errors), (1 - gross) * is_far, gross * sizes, jnp.abs(errors))
    return jnp.stack([jnp.sum(is_sound * term) for term in terms])


def _updated(state: NumberState, sums: Array) -> NumberState:
    """Medians are tracked by signs (Robbins and Monro), which gross errors cannot drag."""
    rate = jnp.minimum(sums[0] / _MEMORY, 0.5)
    gross, side, is_far, gross_size, size = sums[1:] / jnp.maximum(sums[0], 1)
    share = state.gross_share + rate / 4 * (gross - state.gross_share)
    wide = jnp.maximum(state.gross_deviation, state.deviation + _TINY)
    return NumberState(
        state.step + 1,
        state.centre + rate * side * state.deviation,
        jnp.where(state.deviation > 0, state.deviation * jnp.exp(rate * is_far), size),
        share.clip(_LEAST_SHARE, 0.45),
        wide * jnp.exp(rate / 4 * (gross_size - gross * jnp.log(wide)) / share.clip(0.1)),
        state.kind,
    )


class NumberCorrection:
    """What `make_correction` returns for `head="numbers"`. Predictions and labels have one shape."""

    def __init__(self, axis_name: str | None) -> None:
        self._axes = NamedAxes(axis_name)
        self.stages = (StageSpan("numbers", 0, False, False),)

    def init(self, key: Any = 0) -> NumberState:
        return NumberState(
            jnp.zeros((), jnp.int32),
            centre=jnp.float32(0),
            deviation=jnp.float32(0),
            gross_share=jnp.float32(_SHOWN),
            gross_deviation=jnp.float32(0),
            kind=jnp.array([FORMAT_VERSION, _KIND], jnp.uint32),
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
        doubted = gross * jnp.minimum(state.gross_share / _SHOWN, 1) ** 2
        trust = (
            1 - doubted + doubted * jnp.minimum(_LEAST_PULL * state.deviation / (jnp.abs(seen) + 1e-24), 1)
        )
        counts = is_labelled * (1.0 if weights is None else weights)
        total = jnp.sum(counts * trust * residuals**2) / 2
        with split_along(self._axes):
            total, count, sums = batch_sum((total, counts.sum(), _sums(state, seen, gross, is_sound)))
        return total / jnp.maximum(count, 1e-12), _updated(state, sums)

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
