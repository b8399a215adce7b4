"""A sensor's own flaws: sites that do not follow the light, and greens that disagree."""

import functools

import jax.numpy as jnp
from jax import Array

from rawsr_jax.ops.cfa import interleave_sites
from rawsr_jax.ops.noise import noise_variance

GREEN_HALO = 8
"""Pixels that `green_imbalance` takes from each side."""

_MOST_IMBALANCE = 0.03  # of the level; a larger difference between the greens is the picture's own
_CALM = 0.02  # of the level, by which a calm place may vary beyond its noise
_LEAST_CALM = 4  # of the window's 49 blocks, at which half of the imbalance is believed


def remove_hot_pixels(mosaic: Array, noise: Array, period: tuple[int, int] = (2, 2)) -> Array:
    """Fill in sites that shine alone, and dead ones too. A star or a speck survives, because the lens spreads it.

    The (H, W) mosaic repeats after `period`; the result lacks one more than that on each side.
    """
    rows, columns = period
    value, alike = _cross(mosaic, rows, columns)
    background = jnp.asarray(sum(alike)) / 4
    (value, beside), (background, expected) = _cross(value, 1, 1), _cross(background, 1, 1)
    highest, lowest = (functools.reduce(pick, alike)[1:-1, 1:-1] for pick in (jnp.maximum, jnp.minimum))
    sigma, dark_sigma = jnp.sqrt(noise_variance(background, noise)), jnp.sqrt(noise[1])

    rises = [a - b for a, b in zip(beside, expected)]
    rise, dip = (functools.reduce(pick, rises) for pick in (jnp.maximum, jnp.minimum))
    hot = (value > 2 * highest + 8 * sigma + 0.01) & (rise < 0.02 * (value - background) + 4 * sigma)
    # No lens draws a black spot on one site and leaves those beside it half lit.
    lit = sum(beside) > 0.7 * sum(expected) - 4 * sigma
    dead = (value < 0.1 * lowest + 3 * dark_sigma) & (value < lowest - 4 * sigma - 0.002) & lit
    # The sites beside it say whether it lies on a line or an edge. The extremes are left out, since one may be bad too.
    shade = 1 + 2 * (sum(rises) - rise - dip) / (sum(expected) + 16 * sigma + 1e-3)
    return jnp.where(hot | dead, jnp.minimum(background * jnp.clip(shade, 0.5, 2), 1), value)


def green_imbalance(mosaic: Array, noise: Array) -> Array:
    """What to subtract from an (H, W) RGGB mosaic so that its two greens agree. It lacks `GREEN_HALO` on each side.

    Light leaks between sites along the rows more than down the columns, by its colour and its angle, which would show
    as a weave. So the difference is measured around each place, where the picture is calm.
    """
    upper, lower = mosaic[::2, 1::2], mosaic[1::2, ::2]
    (upper, beside_upper), (lower, beside_lower) = (
        (own[1:-1, 1:-1], [other[1 + y : len(other) - 1 + y, 1 + x : other.shape[1] - 1 + x] for y, x in steps])
        for own, other, steps in (
            (upper, lower, ((0, 0), (0, 1), (-1, 0), (-1, 1))),
            (lower, upper, ((0, 0), (0, -1), (1, 0), (1, -1))),
        )
    )
    near_upper, near_lower = sum(beside_upper) / 4, sum(beside_lower) / 4
    level = jnp.maximum(near_upper + near_lower, 0) / 2 + 0.002
    difference = (upper - near_upper + near_lower - lower) / 2
    rough = sum((x - near_upper) ** 2 for x in beside_upper) + sum((x - near_lower) ** 2 for x in beside_lower)
    variance = 4 * noise_variance(level, noise)
    doubt = rough / 6 / (variance + (_CALM * level) ** 2)
    # This limit lies well outside the noise. Cutting into that would keep the small differences, and find too little.
    doubt += difference**2 / (6 * variance + 2 * (_MOST_IMBALANCE * level) ** 2)
    calm = jnp.where(jnp.maximum(upper, lower) < 1, 1 / (1 + doubt**4), 0)
    total, count = (_window_sum(plane) for plane in (calm * difference / level, calm))
    half = (total * count / (count**2 + _LEAST_CALM**2)).clip(-_MOST_IMBALANCE, _MOST_IMBALANCE) / 2
    upper, lower = (jnp.where(green < 1, green, 0)[3:-3, 3:-3] for green in (upper, lower))
    return interleave_sites([0 * half, half * upper, -half * lower, 0 * half])


def _window_sum(plane: Array) -> Array:
    plane = jnp.asarray(sum(plane[n : len(plane) - 6 + n] for n in range(7)))
    return jnp.asarray(sum(plane[:, n : plane.shape[1] - 6 + n] for n in range(7)))


def _cross(plane: Array, rows: int, columns: int) -> tuple[Array, list[Array]]:
    """The plane less a border, and its values that far above, below, left and right."""
    down, across = slice(rows, -rows), slice(columns, -columns)
    around = (
        plane[: -2 * rows, across],
        plane[2 * rows :, across],
        plane[down, : -2 * columns],
        plane[down, 2 * columns :],
    )
    return plane[down, across], list(around)
