import platform
import subprocess
import sys

import pytest

STEPS = """
import resource, jax, jax.numpy as jnp
from ifnoise_jax.runtime.process import tune_process

tune_process()
step, faults = jax.jit(lambda column: jnp.tanh(column @ column.T) @ column), []
for _ in range(12):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    step(jnp.ones((5000, 8))).block_until_ready()
    faults.append(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
print(sorted(faults)[6])
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the tuning is glibc's")
def test_a_steps_scratch_memory_is_not_fetched_from_the_kernel_again():
    # The step needs 100 MB, which is 24,000 pages.
    assert int(subprocess.check_output([sys.executable, "-c", STEPS])) < 1000
