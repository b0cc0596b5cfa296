"""What a finished run says of its labels.

Where it could not tell, it says so, and never that they are clean.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from ..core.compact import as_dense
from ..core.guard import transition_with_noise
from ..core.precision import exact
from ..methods.protocol import MethodState
from ..methods.shared.guard_state import GuardState, NoiseReading
from ..methods.shared.label_reader import ReaderState

_IN_USE = 0.8  # of the floor's noise. The loss's T has less at an early epoch
_WORTH_A_NOTE = 0.95  # a held-out accuracy above this leaves little to explain


@jax.jit
@exact
def _read(guard: GuardState) -> tuple[NoiseReading, Array]:
    reading = guard.reading()
    # A network that has learnt nothing has a floor near chance.
    share = jnp.minimum(reading.share, jnp.where(reading.is_shown, 1, 0.5))
    return reading, as_dense(transition_with_noise(guard.tally, share))


def noise_of(state: MethodState, matrix: Array, source: str) -> tuple[NoiseReading | None, Array, str]:
    """A guarded method's reading, and the T to report in place of the loss's, which may still be I."""
    if not isinstance(state.shared, GuardState):
        return None, matrix, source
    reading, rough = _read(state.shared)
    reading = NoiseReading._make(each.item() for each in reading)
    if source != "method" or jax.tree.leaves(state.shared.bases):
        return reading, matrix, source
    if not reading.is_shown:
        return reading, rough, "not shown"
    is_in_use = 1 - matrix.diagonal().mean() > _IN_USE * (1 - rough.diagonal().mean())
    return (reading, matrix, source) if is_in_use else (reading, rough, "noise floor")


def with_side_evidence(
    reader: ReaderState | None, noise: NoiseReading | None, matrix: Array, source: str
) -> tuple[NoiseReading | None, Array, str]:
    """The method saw the labels as they were read, so it knows only the noise that was left."""
    if reader is None or not (reader.true_labels > 0 or reader.annotators):
        return noise, matrix, source
    if reader.true_labels > 0:
        noise = noise and NoiseReading._make(each.item() for each in reader.reading(noise))
        return noise, as_dense(reader.matrix(matrix)), "true labels"
    return None, as_dense(reader.matrix(matrix)), "annotators"


def unsettled_notes(noise: NoiseReading | None) -> list[str]:
    if noise is None or noise.is_shown or noise.held_out_accuracy > _WORTH_A_NOTE:
        return []
    return [
        "This run could not tell wrong labels from hard rows, so its noise matrix is rough. "
        f"Up to {noise.high:.0%} of the labels may be wrong at random, and any number in a way that the "
        "network has learnt. Only true labels can settle it."
    ]


def has_memorised(shared: Any) -> bool:
    return isinstance(shared, GuardState) and bool(
        jax.jit(lambda gauge: gauge.memorising)(shared.gauge) > 0.9
    )
