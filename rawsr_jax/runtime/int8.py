"""Convolutions in 8-bit integers, with one scale a frame for each input channel and for each output channel."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rawsr_jax.ops.color import Values
from rawsr_jax.runtime.hints import settle

_TOP = 127
_ROUNDER = np.float32(1.5 * 2**23)  # a sum with this has the nearest whole number in its low bits
# So much noise, in a shadow of so much balanced light, fills a clean frame's ranges. At 0.025 the
# full-colour network still clips on a flat field; wider ranges cost little, since the noise hides the rounding.
_FILLING_NOISE, _SHADOW = 0.017, 0.05


def headroom(gains: Values, noise: Values) -> Values:
    """The factor by which noise widens the ranges, for the (C,) gains and the (2,) noise of a `Shot`.

    No fixed range suits every frame: one that leaves a clean sky smooth clips heavy noise, which tints it.
    """
    variance = (noise[0] * _SHADOW * gains + noise[1] * gains**2).mean()
    return (1 + variance / _FILLING_NOISE**2) ** 0.5


def quantized(kernel: np.ndarray, ranges: np.ndarray) -> dict[str, np.ndarray]:
    """The arguments of `convolve`, for a (K, K, C, D) kernel whose inputs lie within (C,) `ranges` of zero."""
    steps = np.maximum(ranges, 1e-12, dtype=np.float32) / _TOP
    scaled = np.asarray(kernel) * steps[:, None]
    after = np.maximum(np.abs(scaled).max((0, 1, 2)), 1e-30) / _TOP
    return {"kernel": _rounded(np.nan_to_num(scaled / after)), "before": 1 / steps, "after": after}


def _rounded(kernel: np.ndarray) -> np.ndarray:
    """The nearest whole taps that keep their sum, whose error an even input would turn into a tint and a grid."""
    taps = kernel.reshape(-1, *kernel.shape[2:])
    whole = np.floor(taps)
    rank = np.argsort(np.argsort(whole - taps, 0), 0)
    return (whole + (rank < np.rint((taps - whole).sum(0)))).clip(-_TOP, _TOP).astype(np.int8).reshape(kernel.shape)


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
