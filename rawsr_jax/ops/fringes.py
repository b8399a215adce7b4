"""Lateral chromatic aberration: a lens draws red and blue at other sizes than green. Lengths are in raw pixels."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from rawsr_jax.ops.cfa import interleave_sites, site_colors
from rawsr_jax.ops.color import Values, linear_to_root, namespace, root_to_linear
from rawsr_jax.runtime.hints import settle
from rawsr_jax.sampling import RGGB, Cell

FRINGE_HALO = 8
"""Pixels that `remove_fringes` takes from each side."""

MOST_FRINGE = 3.9
"""The largest shift that is undone, along each axis."""

Shift = tuple[Array, Array]
_FULL = 0.999  # rounding must not take a saturated site for one that is not


def fringe_shift(terms: Values, y: Values, x: Values) -> tuple[Values, Values]:
    """How far a colour lies from green, along y and x, at places that are in half-diagonals from the centre.

    The (4,) terms are a constant along each axis, and the linear and cubic terms of a radial shift.
    """
    radial, xp = terms[2] + terms[3] * (y * y + x * x), namespace(y)
    return xp.clip(terms[0] + radial * y, -MOST_FRINGE, MOST_FRINGE), xp.clip(
        terms[1] + radial * x, -MOST_FRINGE, MOST_FRINGE
    )


def remove_fringes(values: Array, cell: Cell | None, gains: Array, terms: Array, y: Array, x: Array) -> Array:
    """Move red and blue onto green in an (H, W, 1) mosaic or (H, W, 3) values. The result lacks `FRINGE_HALO`.

    `cell` is the pattern as it reads from the result's origin. `terms` (2, 4) are red's and blue's for `fringe_shift`,
    and `y` (H,) and `x` (W,) the places of the rows and columns. A mosaic has too few sites of either colour to be
    resampled alone, so only their difference from green is, and green supplies the detail.
    """
    inner = (slice(FRINGE_HALO, -FRINGE_HALO),) * 2
    shifts = {color: fringe_shift(own, y[:, None], x) for color, own in zip((0, 2), terms)}
    if cell == RGGB:
        moved = _move_bayer(values[..., 0], gains, shifts)[..., None]
    else:
        moved = _move_planes(values, cell, gains, shifts)
    return jnp.where(moved > _FULL, 1, moved)[inner]


def _move_bayer(mosaic: Array, gains: Array, shifts: dict[int, Shift]) -> Array:
    sites = [mosaic[y::2, x::2] for y in (0, 1) for x in (0, 1)]
    red, upper, lower, blue = settle([linear_to_root(site * gains[c]) for site, c in zip(sites, (0, 1, 1, 2))])
    at_red, at_blue = settle([_green_between(upper, lower, 1), _green_between(lower, upper, -1)])
    (green,) = settle([interleave_sites([at_red, upper, lower, at_blue])])
    for color, first, own, there in ((0, 0, red, at_red), (2, 1, blue, at_blue)):
        (dy, dx), lattice = shifts[color], slice(first, None, 2)
        # Beside the green that shows the same part of the scene, the difference has no fringe and so is smooth.
        same_part = _resample(_resample(green, -dy[lattice], 0, lattice), -dx[lattice, lattice], 1, lattice)
        difference = _shifted(own - same_part, dy[lattice, lattice] / 2, dx[lattice, lattice] / 2)
        sites[3 * first] = root_to_linear(there + difference) / gains[color]
    return interleave_sites(settle(sites))


def _move_planes(values: Array, cell: Cell | None, gains: Array, shifts: dict[int, Shift]) -> Array:
    if cell is None:
        planes = list(jnp.unstack(values, axis=-1))
        for color, shift in shifts.items():
            planes[color] = (
                root_to_linear(_shifted(linear_to_root(planes[color] * gains[color]), *shift)) / gains[color]
            )
        return jnp.stack(planes, -1)
    colors = site_colors(cell, values.shape, FRINGE_HALO)
    colors, gain = settle([colors, gains[colors]])
    mosaic = values[..., 0]
    (root,) = settle([linear_to_root(mosaic * gain)])
    green = _filled(root, colors == 1, (1, 4, 1))
    for color, shift in shifts.items():
        plane = green + _filled(root - green, colors == color, (1, 4, 1))
        mosaic = jnp.where(colors == color, root_to_linear(_shifted(plane, *shift)) / gain, mosaic)
    return mosaic[..., None]


def _green_between(in_row: Array, in_column: Array, side: int) -> Array:
    """Green at red (`side` 1) or blue (-1) sites, from the row or the column along which it changes less."""
    other_in_row, other_in_column = jnp.roll(in_row, side, 1), jnp.roll(in_column, side, 0)
    across, down = ((a - b) ** 2 + 1e-4 for a, b in ((in_row, other_in_row), (in_column, other_in_column)))
    return (down * (in_row + other_in_row) + across * (in_column + other_in_column)) / (2 * (across + down))


def _filled(plane: Array, known: Array, taps: tuple[int, ...]) -> Array:
    """The plane where it is `known`, and elsewhere a mean of the known values around."""

    def spread(x: Array) -> Array:
        for axis in (0, 1):
            (x,) = settle([sum(tap * jnp.roll(x, n - len(taps) // 2, axis) for n, tap in enumerate(taps))])
        return x

    return settle([jnp.where(known, plane, spread(plane * known) / (spread(1.0 * known) + 1e-9))])[0]


def _shifted(plane: Array, dy: Array, dx: Array) -> Array:
    return _resample(_resample(plane, dy, 0), dx, 1)


def _resample(plane: Array, shift: Array, axis: int, part: slice = slice(None)) -> Array:
    """The values `shift` further along an axis from a `part` of its places, by Catmull-Rom's cubic."""
    (plane,), whole = settle([plane]), jnp.floor(shift)
    index = np.expand_dims(np.arange(plane.shape[axis])[part], 1 - axis) + whole.astype(jnp.int32)
    a, b, c, d = (jnp.take_along_axis(plane, index + n, axis, mode="clip") for n in (-1, 0, 1, 2))
    t = shift - whole
    return b + t / 2 * (c - a + t * (2 * a - 5 * b + 4 * c - d + t * (3 * (b - c) + d - a)))
