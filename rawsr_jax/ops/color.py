"""Colour: the sRGB curve, a camera's matrix and white balance, and the curve that evens out noise."""

import functools
import operator
from collections.abc import Sequence
from types import ModuleType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rawsr_jax.runtime.hints import settle

type Values = Any
"""A JAX or NumPy array. A function of `Values` returns the kind that it was given."""

_TOE = 0.01
_SRGB_KNEE = 0.0031308


class Camera(NamedTuple):
    """`matrix` (3, 3) takes white-balanced camera RGB to linear sRGB; `gains` (3,) are white balance times exposure."""

    matrix: Values
    gains: Values


def namespace(values: Values) -> ModuleType:
    """NumPy for its own arrays, else JAX: a look is fitted on the host, at sizes that would each need compiling."""
    return np if isinstance(values, np.ndarray) else jnp


def linear_to_srgb(linear_rgb: Values) -> Values:
    """The sRGB curve (IEC 61966-2-1), continued beyond 0..1."""
    power = _power(linear_rgb, 1 / 2.4, _SRGB_KNEE)
    return namespace(linear_rgb).where(linear_rgb <= _SRGB_KNEE, 12.92 * linear_rgb, 1.055 * power - 0.055)


def srgb_to_linear(srgb: Values) -> Values:
    """The inverse of `linear_to_srgb`."""
    return namespace(srgb).where(srgb <= 0.04045, srgb / 12.92, _power((srgb + 0.055) / 1.055, 2.4, 0.09))


def encode(linear_rgb: Values, gamma: float | None) -> Values:
    """Clip to 0..1 and apply a colour space's curve: a gamma, or sRGB's for None."""
    linear_rgb = linear_rgb.clip(0, 1)
    return _bounded_srgb(linear_rgb) if gamma is None else _power(linear_rgb, 1 / gamma, 1e-14)


def decode(encoded: Values, gamma: float | None) -> Values:
    """The inverse of `encode`."""
    return srgb_to_linear(encoded) if gamma is None else _power(encoded, gamma, 1e-7)


def mix_planes(planes: Sequence[Values], matrix: Values) -> list[Values]:
    """C colour planes times a (D, C) matrix. As elementwise arithmetic it fuses, and keeps full precision on a GPU."""
    return [functools.reduce(operator.add, map(operator.mul, row, planes)) for row in matrix]


def mix_colors(rgb: Values, matrix: Values) -> Array:
    """(..., C) times a (D, C) matrix."""
    return jnp.stack(mix_planes(jnp.unstack(rgb, axis=-1), matrix), -1)


def render_planes(balanced: Sequence[Values], matrix: Values, gamma: float | None = None) -> list[Values]:
    """The neutral rendering of white-balanced planes. Clipping before the matrix keeps blown highlights white."""
    return [encode(plane, gamma) for plane in mix_planes([plane.clip(0, 1) for plane in balanced], matrix)]


def lift_to_white(balanced: Values, white: Values) -> Values:
    """Bend the top of white-balanced values up, so that a sensor that saturates at `white`, under 1, reaches 1."""
    return balanced + (balanced - (2 * white - 1)).clip(0, 1 - white)


def camera_to_srgb(camera_rgb: Array, camera: Camera) -> Array:
    """Render (..., 3) sensor values to sRGB in 0..1: white balance, matrix and curve."""
    return jnp.stack(render_planes(jnp.unstack(camera_rgb * camera.gains, axis=-1), camera.matrix), -1)


def srgb_to_camera(srgb: Values, camera: Camera) -> Array:
    """The (..., 3) sensor values that `camera_to_srgb` renders as `srgb`."""
    linear_rgb = settle([srgb_to_linear(srgb)])[0]
    return mix_colors(linear_rgb, jnp.linalg.inv(camera.matrix) / camera.gains[:, None])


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


def _bounded_srgb(linear_rgb: Values) -> Values:
    """`linear_to_srgb` on 0..1 to within 1e-6, in under half its time: a polynomial in the fourth root, less 1."""
    xp = namespace(linear_rgb)
    under = xp.sqrt(xp.sqrt(xp.maximum(linear_rgb, _SRGB_KNEE))) - 1
    slope = functools.reduce(lambda total, term: total * under + term, _srgb_terms())
    return xp.where(linear_rgb <= _SRGB_KNEE, 12.92 * linear_rgb, 1 + under * slope)


@functools.cache
def _srgb_terms() -> list[float]:
    """The highest first. The constant is left out, so that white is exactly 1."""
    under = (_SRGB_KNEE**0.25 - 1) * (1 + np.cos(np.pi * np.arange(0.5, 8) / 8)) / 2  # Chebyshev's nodes
    return np.polyfit(under, (linear_to_srgb((under + 1) ** 4) - 1) / under, 7).tolist()


def _power(base: Values, exponent: float, least: float) -> Values:
    xp = namespace(base)
    return xp.exp(xp.log(xp.maximum(base, least)) * exponent)  # XLA vectorises this, and not `**`
