"""Priors for the Bayesian solve: how alike two high-resolution pixels are, by their distance."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from rawsr_jax.ops.bayes import Prior, Sampling

GAUSSIAN_WIDTH, GAUSSIAN_FLOOR = 2.646, 0.2


def markov_prior(correlation: ArrayLike = 0.98) -> Prior:
    """The paper's Markov model, r(d) = c^d along each axis."""
    return lambda dy, dx: jnp.power(correlation, jnp.abs(dy) + jnp.abs(dx))[..., None, None]


def gaussian_prior(width: ArrayLike = GAUSSIAN_WIDTH, floor: ArrayLike = GAUSSIAN_FLOOR) -> Prior:
    """The paper's Gaussian model, r(d) = exp(-d^2 / a^2) + b along each axis."""

    def along(distance: Array) -> Array:
        return jnp.exp(-((distance / width) ** 2)) + floor

    return lambda dy, dx: (along(dy) * along(dx))[..., None, None]


def power_prior(exponent: ArrayLike = 1.0, along_axes: ArrayLike = 0.0, along_diagonals: ArrayLike = 0.0) -> Prior:
    """A fractal: the squared difference of two pixels grows as distance^exponent. It needs `free_mean`.

    The other two, each within -1..1, squeeze the distance as an edge does.
    """

    def covariance(dy: Array, dx: Array) -> Array:
        square = _squared_distance(dy, dx, along_axes, along_diagonals)
        return -jnp.where(square > 0, jnp.maximum(square, 1e-9) ** (exponent / 2), 0)[..., None, None]

    return covariance


def color_prior(
    channels: int = 3, chroma: float = 0.15, along_axes: ArrayLike = 0.0, along_diagonals: ArrayLike = 0.0
) -> Prior:
    """Brightness that all channels share, 0.95^d, and smoother colour of their own, chroma * 0.99^d.

    d is Euclidean, or squeezed as in `power_prior`.
    """

    def covariance(dy: Array, dx: Array) -> Array:
        distance = jnp.sqrt(_squared_distance(dy, dx, along_axes, along_diagonals))[..., None, None]
        return 0.95**distance + chroma * 0.99**distance * (np.eye(channels) - 1 / channels)

    return covariance


def plain_sampling(ratio: int, method: str = "area") -> Sampling:
    """The paper's two samplings of one channel: each cell's mean ("area"), or its first pixel ("point")."""
    if method not in ("area", "point"):
        raise ValueError(f"sampling must be area or point, not {method!r}")
    side = ratio if method == "area" else 1
    return Sampling(ratio, ((1 / side**2,) * side,) * side)


def sensor_sampling(cell: tuple[tuple[int, ...], ...] | None, channels: int, radius: float = 1) -> Sampling:
    """A camera: optics that spread a point as a disk of that radius does along each axis, then a 2x2 mean."""
    half = int(np.ceil(radius - 0.5))
    edges = np.clip((np.arange(-half, half + 2) - 0.5) / radius, -1, 1)
    taps = np.convolve(np.diff(edges * np.sqrt(1 - edges**2) + np.arcsin(edges)) / np.pi, [0.5, 0.5])
    return Sampling(2, tuple(map(tuple, np.outer(taps, taps).tolist())), cell, channels, overhang=half)


def _squared_distance(dy: Array, dx: Array, along_axes: ArrayLike, along_diagonals: ArrayLike) -> Array:
    return dx * dx + dy * dy + along_axes * (dx * dx - dy * dy) + 2 * along_diagonals * dx * dy
