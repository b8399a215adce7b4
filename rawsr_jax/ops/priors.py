"""Priors for the Bayesian solve: how alike two high-resolution pixels are, by their distance."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from rawsr_jax.ops.bayes import Prior
from rawsr_jax.ops.color import Values, namespace

GAUSSIAN_WIDTH, GAUSSIAN_FLOOR = 2.646, 0.2


def markov_prior(correlation: ArrayLike = 0.98) -> Prior:
    """The paper's Markov model, r(d) = c^d along each axis."""
    return lambda dy, dx: jnp.power(correlation, jnp.abs(dy) + jnp.abs(dx))[..., None, None]


def gaussian_prior(width: ArrayLike = GAUSSIAN_WIDTH, floor: ArrayLike = GAUSSIAN_FLOOR) -> Prior:
    """The paper's Gaussian model, r(d) = exp(-d^2 / a^2) + b along each axis."""
    return lambda dy, dx: ((gaussian_curve(dy, width) + floor) * (gaussian_curve(dx, width) + floor))[..., None, None]


def gaussian_curve(distance: Values, width: Values = GAUSSIAN_WIDTH) -> Values:
    """exp(-d^2 / a^2)."""
    return namespace(distance).exp(-((distance / width) ** 2))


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


def _squared_distance(dy: Array, dx: Array, along_axes: ArrayLike, along_diagonals: ArrayLike) -> Array:
    return dx * dx + dy * dy + along_axes * (dx * dx - dy * dy) + 2 * along_diagonals * dx * dy
