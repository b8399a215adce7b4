"""Which kinds of arithmetic this processor has instructions for."""

import functools
import platform
from pathlib import Path


def has_int8() -> bool:
    """Whether it has 8-bit dot products. Without them, Winograd's form in float32 is quicker."""
    if platform.system() != "Linux":
        return platform.machine().lower() == "arm64"
    return any(flag in _description() for flag in ("vnni", "asimddp"))


def has_bfloat16() -> bool:
    """Whether XLA's matrix products are quicker in bfloat16 than in float32."""
    return platform.system() == "Linux" and "avx512_bf16" in _description()


@functools.cache
def _description() -> str:
    return Path("/proc/cpuinfo").read_text()
