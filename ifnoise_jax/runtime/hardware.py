"""What the devices can do."""

import contextlib
from pathlib import Path

import jax


def multiplies_in_bfloat16() -> bool:
    """Whether that is quicker than float32. Without the instructions, XLA converts back and forth."""
    device = jax.local_devices()[0]
    if device.platform != "cpu":
        return not str(getattr(device, "compute_capability", "")).startswith(
            ("5.", "6.", "7.")
        )  # before Ampere
    with contextlib.suppress(OSError):
        return bool({"avx512_bf16", "amx_bf16"} & set(Path("/proc/cpuinfo").read_text().split()))
    return False
