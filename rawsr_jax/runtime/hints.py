"""Hints to the compiler. They change no value."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np


def settle(planes: list[Any]) -> list[Any]:
    """Have XLA store these. It would otherwise recompute them for each use, or fuse them with a slow shuffle."""
    return planes if isinstance(planes[0], np.ndarray) else jax.lax.optimization_barrier(planes)


def jit_for_one_call(function: Callable[..., Any]) -> Any:
    """`jax.jit` for a small program that would take longer to optimise than to run."""
    return jax.jit(function, compiler_options={"xla_backend_optimization_level": 0})
