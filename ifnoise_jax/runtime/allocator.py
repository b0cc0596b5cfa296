"""Telling glibc to keep freed memory. This imports no JAX, so that it can come before every other import."""

import ctypes
import importlib.util
import platform

_M_TRIM_THRESHOLD = -1
_M_MMAP_MAX = -4
_M_ARENA_MAX = -8
_ACCELERATOR_PACKAGES = ("jax_plugins", "libtpu")


def may_have_an_accelerator() -> bool:
    return any(map(importlib.util.find_spec, _ACCELERATOR_PACKAGES))


def keep_freed_memory() -> None:
    """Otherwise each step's scratch memory goes back to the kernel, which clears it again for the next.

    Only the main arena keeps large blocks. A thread that is already running, such as the one that
    importing pyarrow starts, has made another, and XLA's threads will share that too.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_ARENA_MAX, 1)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
