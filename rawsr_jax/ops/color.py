"""Colour: the sRGB curve, a camera's matrix and white balance, and the curve that evens out noise."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

_TOE = 0.01


class Camera(NamedTuple):
    """`matrix` (3, 3) takes white-balanced camera RGB to linear sRGB; `gains` (3,) are white balance times exposure."""

    matrix: Array
    gains: Array


def linear_to_srgb(linear_rgb: Array) -> Array:
    """The sRGB curve (IEC 61966-2-1), continued beyond 0..1."""
    power = jnp.exp(jnp.log(jnp.maximum(linear_rgb, 0.0031308)) / 2.4)  # XLA vectorises this, and not `**`
    return jnp.where(linear_rgb <= 0.0031308, 12.92 * linear_rgb, 1.055 * power - 0.055)


def srgb_to_linear(srgb: Array) -> Array:
    """The inverse of `linear_to_srgb`."""
    power = jnp.exp(jnp.log((jnp.maximum(srgb, 0.04045) + 0.055) / 1.055) * 2.4)
    return jnp.where(srgb <= 0.04045, srgb / 12.92, power)


def mix_planes(planes: Sequence[Array], matrix: Array | np.ndarray) -> list[Array]:
    """C colour planes times a (D, C) matrix. As elementwise arithmetic it fuses, and keeps full precision on a GPU."""
    return [jnp.asarray(sum(row[c] * plane for c, plane in enumerate(planes))) for row in matrix]


def mix_colors(rgb: Array, matrix: Array | np.ndarray) -> Array:
    """(..., C) times a (D, C) matrix."""
    return jnp.stack(mix_planes(jnp.unstack(rgb, axis=-1), matrix), -1)


def camera_to_srgb(camera_rgb: Array, camera: Camera) -> Array:
    """Render (..., 3) sensor values to sRGB in 0..1. Clipping after white balance keeps blown highlights neutral."""
    balanced = jnp.clip(camera_rgb * camera.gains, 0, 1)
    return linear_to_srgb(jnp.clip(mix_colors(balanced, camera.matrix), 0, 1))


def srgb_to_camera(srgb: Array, camera: Camera) -> Array:
    """The (..., 3) sensor values that `camera_to_srgb` renders as `srgb`."""
    return mix_colors(srgb_to_linear(srgb), jnp.linalg.inv(camera.matrix)) / camera.gains


def draw_camera(key: Array) -> Camera:
    """A plausible camera: filters that overlap more or less, under light from tungsten to shade."""
    overlap_key, leak_key, warmth_key, tint_key = jax.random.split(key, 4)
    typical_leaks = np.array([[0.00, 0.32, 0.05],
                              [0.10, 0.00, 0.22],
                              [0.03, 0.30, 0.00]])  # fmt: skip
    leaks = typical_leaks * jax.random.uniform(overlap_key, minval=0.45, maxval=1.15)
    leaks *= jax.random.uniform(leak_key, (3, 3), minval=0.75, maxval=1.2)
    warmth = 0.4 * jax.random.uniform(warmth_key, minval=-1) * np.array([-1, 0, 1])
    tint = 0.2 * jax.random.uniform(tint_key, (3,), minval=-1) * np.array([1, 0, 1])
    gains = jnp.maximum(np.array([1.85, 1, 1.7]) * jnp.exp(warmth + tint), 1)
    return Camera(jnp.linalg.inv(leaks + jnp.diag(1 - leaks.sum(1))), gains)


def linear_to_root(linear: Array) -> Array:
    """sqrt(x + 0.01), straight below zero. Shot noise is about even there, and ringing is less visible."""
    return jnp.sqrt(jnp.maximum(linear, 0) + _TOE) + jnp.minimum(linear, 0) / (2 * _TOE**0.5)


def root_to_linear(root: Array) -> Array:
    """The inverse of `linear_to_root`."""
    knee = _TOE**0.5
    return jnp.where(root > knee, root * root - _TOE, (root - knee) * 2 * knee)


def root_slope(root: Array) -> Array:
    """The slope of `linear_to_root` where it gives `root`."""
    return 0.5 / jnp.maximum(root, _TOE**0.5)
