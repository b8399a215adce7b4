"""Where the sensor was full. Its values are 1 there, and the true ones at least that."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rawsr_jax.ops.cfa import site_colors
from rawsr_jax.ops.color import settle

SATURATION_HALO = 2
"""Pixels that `saturated` takes from each side."""

_FULL_FROM = 0.99  # where a restored value begins to count as saturated


def saturated(values: Array, cell: tuple[tuple[int, ...], ...] | None) -> list[Array]:
    """For each colour of an (H, W, 1) mosaic or (H, W, C) values, where all its sites around a pixel are full.

    `cell` is the pattern as it reads from the result's origin.
    """
    if cell is None:
        return [plane[2:-2, 2:-2] >= 1 for plane in jnp.unstack(values, axis=-1)]
    colors, places = site_colors(cell, values.shape, SATURATION_HALO), []
    for color in np.unique(cell):
        reach = 1 if np.mean(np.array(cell) == color) >= 0.5 else 2  # enough to have sites on every side
        (least,) = settle([jnp.where(colors == color, values[..., 0], 2)])
        for axis in (0, 1):
            parts = (
                jax.lax.slice_in_dim(least, 2 + n, least.shape[axis] - 2 + n, axis=axis)
                for n in range(-reach, reach + 1)
            )
            (least,) = settle([functools.reduce(jnp.minimum, parts)])
        places.append(least == 1)
    return places


def to_white_level(sensor: Array, scale: Array) -> Array:
    """Sensor values times a `scale` of at most 1, but 1 where they are saturated, which is how an editor knows."""
    return sensor * scale + (1 - scale) * jnp.clip((sensor - _FULL_FROM) / (1 - _FULL_FROM), 0, 1)
