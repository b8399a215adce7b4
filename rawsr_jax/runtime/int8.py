"""Convolutions in 8-bit integers, with one fixed scale for each input channel and one for each output channel."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rawsr_jax.runtime.hints import settle

_TOP = 127
_ROUNDER = np.float32(1.5 * 2**23)  # a sum with this has the nearest whole number in its low bits


def quantized(kernel: np.ndarray, ranges: np.ndarray) -> dict[str, np.ndarray]:
    """The arguments of `convolve`, for a (K, K, C, D) kernel whose inputs lie within (C,) `ranges` of zero."""
    steps = np.maximum(ranges, 1e-12, dtype=np.float32) / _TOP
    scaled = np.asarray(kernel) * steps[:, None]
    after = np.maximum(np.abs(scaled).max((0, 1, 2)), 1e-30) / _TOP
    return {"kernel": np.rint(np.nan_to_num(scaled / after)).astype(np.int8), "before": 1 / steps, "after": after}


def convolve(x: Array, strides: tuple[int, int], kernel: Array, before: Array, after: Array) -> Array:
    """(B, H, W, C) float32 under a `quantized` kernel, wherever that fits whole. It has no gradient."""
    rounded = jnp.clip(x * before, -_TOP, _TOP) + _ROUNDER
    (whole,) = settle([jax.lax.bitcast_convert_type(rounded, jnp.int32).astype(jnp.int8)])
    if kernel.shape[:2] == (1, 1):
        return jnp.dot(whole, kernel[0, 0], preferred_element_type=jnp.int32) * after
    layout = ("NHWC", "HWIO", "NHWC")
    sums = jax.lax.conv_general_dilated(
        whole, kernel, strides, "VALID", None, None, layout, preferred_element_type=jnp.int32
    )
    return sums * after
