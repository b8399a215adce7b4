"""Hints to the compiler. They change no value."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np


def settle(planes: list[Any]) -> list[Any]:
    """Have XLA store these. It would otherwise recompute them for each use, or fuse them with a slow shuffle."""
    if isinstance(planes[0], np.ndarray):
        return planes
    if jax.__version_info__ >= (0, 12) or jax.default_backend() != "cpu":  # a GPU waits for its host at a branch
        return jax.lax.optimization_barrier(planes)
    # Earlier XLA drops a barrier before it fuses, but cannot fuse across a branch. The other is only for NaN.
    first = planes[0].ravel()[0]
    return jax.lax.cond(first == first, lambda same: same, lambda same: [plane + first for plane in same], planes)


def jit_for_one_call(function: Callable[..., Any]) -> Any:
    """`jax.jit` for a small program that would take longer to optimise than to run."""
    return jax.jit(function, compiler_options={"xla_backend_optimization_level": 0})
