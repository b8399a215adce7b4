"""Sites of a sensor that do not follow the light."""

import functools

import jax.numpy as jnp
from jax import Array

from rawsr_jax.ops.noise import noise_variance


def remove_bad_pixels(mosaic: Array, noise: Array, period: tuple[int, int] = (2, 2)) -> Array:
    """Fill in sites that shine alone or are dark alone. A star or a speck survives, because the lens spreads it.

    The (H, W) mosaic repeats after `period`; the result lacks one more than that on each side.
    """
    rows, columns = period
    value, alike = _cross(mosaic, rows, columns)
    background = sum(alike) / 4
    (value, beside), (background, expected) = _cross(value, 1, 1), _cross(background, 1, 1)
    highest, lowest = (functools.reduce(pick, alike)[1:-1, 1:-1] for pick in (jnp.maximum, jnp.minimum))
    sigma, dark_sigma = jnp.sqrt(noise_variance(background, noise)), jnp.sqrt(noise[1])

    rise = functools.reduce(jnp.maximum, (a - b for a, b in zip(beside, expected)))
    hot = (value > 2 * highest + 8 * sigma + 0.01) & (rise < 0.02 * (value - background) + 4 * sigma)
    # No lens draws a black spot on one site and leaves those beside it half lit.
    lit = sum(beside) > 0.7 * sum(expected) - 4 * sigma
    dead = (value < 0.1 * lowest + 3 * dark_sigma) & (value < lowest - 4 * sigma - 0.002) & lit
    # The sites beside it say whether it lies on a line or an edge.
    shade = (sum(beside) + 16 * sigma + 1e-3) / (sum(expected) + 16 * sigma + 1e-3)
    return jnp.where(hot | dead, jnp.minimum(background * jnp.clip(shade, 0.5, 2), 1), value)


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
