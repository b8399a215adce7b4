"""Where the sensor was full. Its values are 1 there, and the true ones at least that."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rawsr_jax.ops.cfa import site_colors
from rawsr_jax.runtime.hints import settle
from rawsr_jax.sampling import Cell

SATURATION_HALO = 2
"""Pixels that `keep_saturated` reads to each side."""

_DIP = 3  # how many times further under saturation than its dimmest site a restored colour may lie
_FULL_FROM = 0.99  # where a restored value begins to count as saturated


def keep_saturated(planes: list[Array], values: Array, cell: Cell | None, full: Array) -> list[Array]:
    """Raise restored `rgb_to_planes` where ringing has dimmed a saturated colour, which would tint a highlight.

    `values` are the (H, W, 1) mosaic or (H, W, C) values with `SATURATION_HALO`, `cell` the pattern as it reads inside
    that, and `full` (C,) each plane's saturated value. A colour is full where all its sites around are, and may dip
    only a little where they nearly are. Beside a saturated site it was cut off, so it is at least the least of the
    others, if its nearest sites saw so much: a highlight must not spread into a strong colour.
    """
    raised, seen = [], []
    for color, plane in enumerate(planes):
        own = site_colors(cell, values.shape, SATURATION_HALO) == color if cell else True
        reach = 0 if cell is None else 1 if np.shape(cell) == (2, 2) and np.sum(np.array(cell) == color) > 1 else 2
        sites = values[..., 0 if cell else color]
        least = _around(jnp.minimum, jnp.where(own, sites, 1), reach)
        most = _around(jnp.maximum, jnp.where(own, sites, 0), SATURATION_HALO)
        floor = jnp.where(most == 1, jnp.clip(1 - _DIP * (1 - least), 0, 1), -1)
        nearest = jnp.where(most == 1, _around(jnp.maximum, jnp.where(own, sites, 0), min(reach, 1)), -1)
        floor, nearest = map(_doubled, settle([floor, nearest]))
        raised.append(jnp.where(floor < 0, plane, jnp.maximum(plane, floor * full[color])))
        seen.append(nearest * full[color])
    others = (
        functools.reduce(jnp.minimum, raised[:color] + raised[color + 1 :] or raised) for color in range(len(raised))
    )
    return [
        jnp.where(top < 0, plane, jnp.maximum(plane, jnp.minimum(other, top)))
        for plane, other, top in zip(raised, others, seen)
    ]


def to_white_level(sensor: Array, scale: Array) -> Array:
    """Sensor values times a `scale` of at most 1, but 1 where they are saturated, which is how an editor knows."""
    return sensor * scale + (1 - scale) * jnp.clip((sensor - _FULL_FROM) / (1 - _FULL_FROM), 0, 1)


def _doubled(sites: Array) -> Array:
    """(H, W) to one of `rgb_to_planes` at twice the size, each value repeated. As a choice it fuses with its use."""
    blocks, (lower, right) = sites.reshape(len(sites) // 2, 2, -1, 2, 1), np.indices((4, 4)).reshape(2, -1) >= 2
    above, below = (jnp.where(right, blocks[:, y, :, 1], blocks[:, y, :, 0]) for y in range(2))
    return jnp.where(lower, below, above)


def _around(pick: Callable[[Array, Array], Array], plane: Array, reach: int) -> Array:
    """The least or the greatest value within `reach`. The result lacks `SATURATION_HALO`."""
    for axis in (0, 1):
        (plane,), size = settle([plane]), plane.shape[axis] - 2 * SATURATION_HALO
        starts = range(SATURATION_HALO - reach, SATURATION_HALO + reach + 1)
        plane = functools.reduce(pick, (jax.lax.slice_in_dim(plane, n, n + size, axis=axis) for n in starts))
    return plane
