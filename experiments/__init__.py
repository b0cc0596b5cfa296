"""The papers' tables, the benchmarks and the checks. Run each from the checkout:

python -m experiments.NAME
"""

from ifnoise_jax.runtime.allocator import keep_freed_memory, may_have_an_accelerator

if not may_have_an_accelerator():
    keep_freed_memory()  # here, because it must come before the other imports
