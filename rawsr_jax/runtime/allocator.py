"""glibc's allocator. A command may tune it for its own process; a library must not."""

import ctypes
import importlib.util
import os
import platform
import sys
from pathlib import Path

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_FEW_CORES = 4
_ACCELERATOR_PACKAGES = ("jax_plugins", "libtpu")
_HUGE_PAGES = "glibc.malloc.hugetlb=1"
_KERNEL_SETTING = Path("/sys/kernel/mm/transparent_hugepage/enabled")
_RESTARTED = "rawsr_restarted"  # marks the second start. The environment cannot: glibc empties it for some programs


def _keep_freed_memory(largest: int, *, one_heap: bool) -> None:
    """Reuse blocks of up to `largest` bytes. Call it before JAX starts its threads.

    By default a program's scratch memory goes back to the kernel after each call and is faulted in again, which takes a
    seventh of a tile's time and a fifth of a training step's. A thread's own heap keeps no block over 64 MB, and has
    holes of its own. But `one_heap` has one lock, at which the compiler's threads queue if there are many cores.
    """
    options = {_M_MMAP_THRESHOLD: largest, _M_TRIM_THRESHOLD: 2 * largest} | ({_M_ARENA_MAX: 1} if one_heap else {})
    if platform.libc_ver()[0] == "glibc":
        for option, value in options.items():
            ctypes.CDLL(None).mallopt(option, value)


def release_freed_memory() -> None:
    """Give back the holes in the heap. Compiling leaves 0.2 GB of them, each too small for an array."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def restart_with_huge_pages() -> None:
    """Run this process's command line again, since glibc reads that setting only when a process starts.

    A tile's scratch memory then needs few enough pages for the processor to keep their addresses at hand.
    """
    if _offers_huge_pages() and "GLIBC_TUNABLES" not in os.environ and _RESTARTED not in sys._xoptions:
        command = [sys.executable, "-X", _RESTARTED, *sys.orig_argv[1:]]
        os.execve(sys.executable, command, os.environ | {"GLIBC_TUNABLES": _HUGE_PAGES})


def tune_for_tiles() -> None:
    """Keep a tile's scratch memory in the heap only where it is slow to map anew. There it leaves holes of 0.2 GB."""
    huge = _offers_huge_pages() and _HUGE_PAGES in os.environ.get("GLIBC_TUNABLES", "")
    _keep_freed_memory(2**24 if huge else 2**27, one_heap=(os.process_cpu_count() or 1) <= _FEW_CORES)


def tune_for_training() -> None:
    """Keep a step's scratch memory, unless an accelerator will hold it. Asking JAX would start its threads."""
    if not any(map(importlib.util.find_spec, _ACCELERATOR_PACKAGES)):
        _keep_freed_memory(10**9, one_heap=True)


def _offers_huge_pages() -> bool:
    library, version = platform.libc_ver()
    if library != "glibc" or [int(n) for n in version.split(".")[:2]] < [2, 35]:
        return False
    return os.access(_KERNEL_SETTING, os.R_OK) and "[never]" not in _KERNEL_SETTING.read_text()
