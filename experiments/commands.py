"""Running a command in a process of its own, for its time and its peak memory."""

import os
import subprocess
import sys
import tempfile
import time
from typing import Any

IFNOISE = (sys.executable, "-m", "ifnoise_jax")


def measure(*command: Any) -> dict[str, float]:
    """From an empty compilation cache, as a first run would be."""
    with tempfile.TemporaryDirectory() as cache:
        began = time.perf_counter()
        environment = {**os.environ, "JAX_COMPILATION_CACHE_DIR": cache}
        process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), process.args)
    unit = 1 if sys.platform == "darwin" else 1024
    return {
        "seconds": round(time.perf_counter() - began, 2),
        "peak_gb": round(usage.ru_maxrss * unit / 1e9, 3),
    }
