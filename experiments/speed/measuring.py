"""Running a command in a process of its own, for its time and its peak memory."""

import json
import os
import resource
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

IFNOISE = (sys.executable, "-m", "ifnoise_jax")


def free_address() -> str:
    """For the coordinator of several processes on this machine."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


def measure(
    *command: Any, start: Path = Path(__file__).parents[2], cache: Path | None = None
) -> dict[str, float]:
    """With the code in `start`. Without a `cache`, no program is compiled and no feature computed yet."""
    # A child's peak counts its parent's size at the fork, so this small file stands between the two.
    with tempfile.TemporaryDirectory() as empty:
        environment = {**os.environ, "IFNOISE_CACHE": str(cache or empty)}
        launcher = [sys.executable, "-I", __file__, *map(str, command)]
        return json.loads(subprocess.check_output(launcher, env=environment, cwd=start))


def _launch(command: list[str]) -> None:
    began = time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    seconds = time.perf_counter() - began
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(json.dumps({"seconds": round(seconds, 2), "peak_gb": round(peak / 1e9, 3)}))


if __name__ == "__main__":
    _launch(sys.argv[1:])
