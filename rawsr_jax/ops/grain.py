"""Giving back what denoising took, as grain without colour or any trace of the mosaic."""

import jax
import jax.numpy as jnp
from jax import Array

from rawsr_jax.ops.blur import binomial, downsample
from rawsr_jax.ops.cfa import interleave_sites, site_colors
from rawsr_jax.ops.noise import noise_variance, root_noise
from rawsr_jax.runtime.hints import settle
from rawsr_jax.sampling import Cell

GRAIN_HALO = 6
"""Pixels that `grain` takes from each side."""

_MOST_ENERGY = 2.0  # of the residual, over the noise's. Noise alone seldom passes it; an edge's misfit is held to it
_QUARTER = (-3 / 128, 29 / 128, 111 / 128, -9 / 128, 0)  # Catmull-Rom's cubic, a quarter of a pixel back


def grain(values: Array, estimate: Array, cell: Cell | None, gains: Array, noise: Array, spread: Array) -> Array:
    """What a (2H, 2W, C) `estimate` leaves unexplained of an (H, W, 1) mosaic or (H, W, C) values, in root units.

    The result is one plane, twice as large as the values less `GRAIN_HALO`. `cell` is the pattern as it reads there,
    and `spread` the variance of the blur that the estimate undid, in raw pixels. Each site's residual is counted in its
    own standard deviations, so all colours give the same grain.
    """
    side = jnp.clip(spread, 0, 1) / 4
    planes = settle([downsample(estimate[..., c]) / gain for c, gain in enumerate(gains)])
    for axis in (0, 0, 1, 1):
        planes = settle([_filtered(plane, (side, 1 - 2 * side, side), axis) for plane in planes])
    green, gain = planes[len(planes) // 2], gains[len(planes) // 2]
    if cell:
        colors = site_colors(cell, green.shape, GRAIN_HALO - 2)
        planes = [jnp.select([colors == c for c in range(len(planes))], planes)]
    residuals = [
        (values[2:-2, 2:-2, c] - plane) * jax.lax.rsqrt(noise_variance(plane, noise) + 1e-20)
        for c, plane in enumerate(planes)
    ]
    (residual,) = settle([sum(residuals) / len(residuals)])
    sigma = root_noise(green * gain, gain, noise)
    energy = binomial(binomial(residual**2))
    (plane,) = settle([(residual * sigma)[2:-2, 2:-2] * _MOST_ENERGY / jnp.maximum(energy, _MOST_ENERGY)])
    rows = settle([_filtered(plane, taps, 0) for taps in (_QUARTER, _QUARTER[::-1])])
    return interleave_sites([_filtered(row, taps, 1) for row in rows for taps in (_QUARTER, _QUARTER[::-1])])


def _filtered(plane: Array, taps: tuple[Array | float, ...], axis: int) -> Array:
    size = plane.shape[axis] - len(taps) + 1
    return jnp.asarray(sum(tap * jax.lax.slice_in_dim(plane, n, n + size, axis=axis) for n, tap in enumerate(taps)))
