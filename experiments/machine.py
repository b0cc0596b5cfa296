"""What a figure was measured on."""

import os
import platform
import re
from pathlib import Path

import jax


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def hardware() -> str:
    if jax.default_backend() != "cpu":
        return str(jax.devices()[0].device_kind)
    listing = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.*)", listing.read_text()) if listing.exists() else []
    return f"{names[0] if names else platform.machine()}, {core_count()} core{'s' * (core_count() > 1)}"
