"""Tuning glibc's allocator. A command may do this to its own process; a library must not."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def keep_freed_memory(largest: int) -> None:
    """Reuse blocks of up to `largest` bytes.

    By default a program's scratch memory goes back to the kernel after each call and is faulted in again, which takes a
    seventh of a tile's time and a fifth of a training step's.
    """
    if platform.libc_ver()[0] == "glibc":
        for option, value in ((_M_ARENA_MAX, 1), (_M_MMAP_THRESHOLD, largest), (_M_TRIM_THRESHOLD, 2 * largest)):
            ctypes.CDLL(None).mallopt(option, value)
