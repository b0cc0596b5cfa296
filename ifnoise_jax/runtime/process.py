"""What a program sets up once for its process. The library itself changes nothing global."""

import os
import platform
from collections.abc import Mapping

import jax

from ..errors import InputError
from .allocator import keep_freed_memory, may_have_an_accelerator
from .cache import cache_folder, replace_damaged_programs, trim

_HEARTBEAT_SECONDS = 30


def tune_process() -> None:
    """Keeps compiled programs between runs, and freed memory between steps."""
    # Only process 0 writes the cache. A host that then compiled alone would wait for the others to autotune.
    if jax.config.values["jax_compilation_cache_dir"] is None and not jax.distributed.is_initialized():
        trim(folder := cache_folder() / "compiled" / platform.node())
        replace_damaged_programs(folder)
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    # Asking for the backend starts its threads.
    if not may_have_an_accelerator() or jax.default_backend() == "cpu":
        keep_freed_memory()


def slurm_devices(environment: Mapping[str, str]) -> list[int] | None:
    """JAX gives a Slurm task the GPU of its place in the node. That is wrong for one that has its node to
    itself, which should have them all, and for one that is shown only its own, as `--gpus-per-task=1` does.
    """
    nodes = environment.get("SLURM_STEP_NUM_NODES")
    visible = environment.get("CUDA_VISIBLE_DEVICES")
    count = len(visible.split(",")) if visible else int(environment.get("SLURM_GPUS_ON_NODE", 0))
    is_bound = bool(visible) and (count == 1 or "SLURM_GPUS_PER_TASK" in environment)
    return (
        list(range(count))
        if count and nodes and (is_bound or nodes == environment.get("SLURM_NTASKS"))
        else None
    )


def join_hosts(coordinator: str | None, processes: int | None, process_id: int | None) -> None:
    """Starts `jax.distributed`. With no arguments, JAX reads them from a TPU pod or from Slurm."""
    if len({argument is None for argument in (coordinator, processes, process_id)}) > 1:
        raise InputError("give --coordinator, --processes and --process-id together, or --distributed alone")
    local = coordinator is not None and coordinator.startswith(("localhost:", "127."))
    jax.config.update("jax_enable_preemption_service", False)  # its handler would swallow SIGTERM
    try:
        jax.distributed.initialize(
            coordinator,
            processes,
            process_id,
            slurm_devices(os.environ),
            heartbeat_timeout_seconds=_HEARTBEAT_SECONDS,
            coordinator_bind_address=coordinator if local else None,
        )
    except ValueError as error:
        raise InputError(
            f"cannot join the other hosts ({error}); check --coordinator and the counts"
        ) from None
