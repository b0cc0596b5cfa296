import platform
import subprocess
import sys
from pathlib import Path

import pytest

from ifnoise_jax.runtime.allocator import may_have_an_accelerator

STARTS = {
    "command": "import sys; from ifnoise_jax.cli import main; sys.argv[1:] = ['train', 'absent.csv']; main()",
    "experiments": "import experiments.run",
}
STEPS = """
import ctypes, resource, jax, jax.numpy as jnp

step, faults = jax.jit(lambda column: jnp.tanh(column @ column.T) @ column), []
for _ in range(32):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    step(jnp.ones((5000, 8))).block_until_ready()
    faults.append(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
print(sorted(faults[-12:])[6])  # the heap grows, by chance, for the first dozen steps or so
ctypes.CDLL(None).malloc_stats()
"""


@pytest.mark.skipif(
    platform.libc_ver()[0] != "glibc" or may_have_an_accelerator(), reason="for glibc and a CPU"
)
@pytest.mark.parametrize("start", STARTS)
def test_a_steps_scratch_memory_is_not_fetched_from_the_kernel_again(start):
    program, root = [sys.executable, "-c", STARTS[start] + STEPS], Path(__file__).parents[2]
    printed = subprocess.run(program, cwd=root, capture_output=True, text=True, check=True)
    assert int(printed.stdout) < 1000  # the step needs 100 MB, which is 24,000 pages
    assert printed.stderr.count("Arena ") == 1
