"""What a finished run says of its labels.

Where it could not tell, it says so, and never that they are clean.
"""

from typing import Any

import jax
from jax import Array

from ..core.compact import as_dense
from ..core.guard import transition_with_noise
from ..core.precision import exact
from ..methods.protocol import MethodState
from ..methods.shared.guard_state import GuardState, NoiseReading

_WORTH_A_NOTE = 0.9  # a held-out accuracy above this leaves little to explain


@jax.jit
@exact
def _read(guard: GuardState) -> tuple[NoiseReading, Array]:
    reading = guard.reading()
    return reading, as_dense(transition_with_noise(guard.tally, reading.share))


def noise_of(state: MethodState) -> tuple[NoiseReading | None, Array | None]:
    """A guarded method's reading; and a rough T, if the loss had none to use."""
    if not isinstance(state.shared, GuardState):
        return None, None
    reading, rough = _read(state.shared)
    reading = NoiseReading._make(each.item() for each in reading)
    return reading, None if reading.is_shown or jax.tree.leaves(state.shared.bases) else rough


def unsettled_notes(noise: NoiseReading | None) -> list[str]:
    if noise is None or noise.is_shown or noise.held_out_accuracy > _WORTH_A_NOTE:
        return []
    return [
        "This run could not tell wrong labels from hard rows, so its noise matrix is rough: "
        f"{noise.low:.0%} to {noise.high:.0%} of the labels seem wrong at random, and any number may be "
        "wrong "
        "in a way that the network has learnt. Only true labels can settle it."
    ]


def has_memorised(shared: Any) -> bool:
    return isinstance(shared, GuardState) and bool(
        jax.jit(lambda gauge: gauge.memorising)(shared.gauge) > 0.9
    )
