"""Property tests for a loss or a method of your own: Hypothesis strategies, and assertions on chex.

Each assertion takes a subject, logits [B, K] and labels [B]. The subject is one example's loss,
`(logits [K], label, transition [K, K]) -> a number`, or any method that `make_correction` takes. A method
holds its own T, and takes a few steps on the batch, through all of its stages.
"""

from .assertions import (
    assert_cross_entropy_without_noise,
    assert_finite,
    assert_same_after_renaming,
    assert_same_on_devices,
    assert_same_under_jit,
    assert_same_with_constant_state,
)
from .strategies import labels, logits, noise_matrices, probabilities

__all__ = [
    "assert_cross_entropy_without_noise",
    "assert_finite",
    "assert_same_after_renaming",
    "assert_same_on_devices",
    "assert_same_under_jit",
    "assert_same_with_constant_state",
    "labels",
    "logits",
    "noise_matrices",
    "probabilities",
]
