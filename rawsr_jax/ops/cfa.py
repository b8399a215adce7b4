"""Colour filter arrays, and the rearrangements between pixels and channels."""

from collections.abc import Sequence

import einops
import jax.numpy as jnp
import numpy as np
from jax import Array

from rawsr_jax.sampling import Cell, bayer_cell, mirrored

_QUARTERS = np.kron(*[np.eye(2, dtype=np.float32).repeat(2, 0)] * 2)  # (16, 4): where each pixel of a block lies


def site_colors(cell: Sequence[Sequence[int]], shape: Sequence[int], origin: int = 0) -> Array:
    """(H, W) colour index at each site, for any pattern that repeats from the row and column `origin`."""
    rows, columns = ((np.arange(n) - origin) % period for n, period in zip(shape, np.shape(cell)))
    return jnp.asarray(cell)[rows][:, columns]


def bayer_masks(height: int, width: int, order: str = "RGGB") -> Array:
    """(H, W, 3) true where a site measures that colour."""
    return site_colors(bayer_cell(order), (height, width))[..., None] == jnp.arange(3)


def rgb_to_mosaic(rgb: Array, order: str | Cell = "RGGB") -> Array:
    """(..., H, W, 3) to the (..., H, W) values that a sensor keeps, for a Bayer order or any pattern."""
    colors = site_colors(bayer_cell(order) if isinstance(order, str) else order, rgb.shape[-3:-1])
    return jnp.where(colors == 0, rgb[..., 0], jnp.where(colors == 1, rgb[..., 1], rgb[..., 2]))


def pad_mosaic(values: Array, before: int, after: Sequence[int], period: Sequence[int], row_axis: int = 0) -> Array:
    """Mirror the rows and the columns, and keep the pattern. `after` has a width for each of the two."""
    for axis, extra, step in zip((row_axis, row_axis + 1), after, period):
        size = values.shape[axis]
        ends = [mirrored(start, length, size, step) for start, length in ((-before, before), (size, extra))]
        first, last = (jnp.take(values, indices, axis, mode="clip") for indices in ends)
        values = jnp.concatenate([first, values, last], axis)
    return values


def balance_mosaic(mosaic: Array, gains: Array, order: str = "RGGB") -> Array:
    """Multiply each site of an (H, W) mosaic by its colour's gain."""
    return mosaic * rgb_to_mosaic(jnp.broadcast_to(gains, (*mosaic.shape, 3)), order)


def space_to_depth(image: Array, rows: int, columns: int) -> Array:
    """(..., H, W, C) to (..., H / rows, W / columns, C * rows * columns), each colour's sites side by side."""
    return einops.rearrange(image, "... (h y) (w x) c -> ... h w (c y x)", y=rows, x=columns)


def depth_to_space(packed: Array, rows: int, columns: int) -> Array:
    """The inverse of `space_to_depth`: the sub-pixel shuffle."""
    return einops.rearrange(packed, "... h w (c y x) -> ... (h y) (w x) c", y=rows, x=columns)


def rgb_to_planes(rgb: Array, block: int = 4) -> list[Array]:
    """(..., H, W, C) to C planes of (..., H / block, W / block, block ** 2).

    Arithmetic vectorises on these as it does not on three interleaved channels. It also undoes a model's last shuffle,
    so XLA runs neither.
    """
    return list(jnp.split(space_to_depth(rgb, block, block), rgb.shape[-1], axis=-1))


def planes_to_rgb(planes: Sequence[Array], block: int = 4) -> Array:
    """The inverse of `rgb_to_planes`."""
    return depth_to_space(jnp.concatenate(planes, -1), block, block)


def halve_plane(plane: Array) -> Array:
    """A plane with blocks of 4 to its 2x2 means, with blocks of 2. A product is quicker than moving the values."""
    return jnp.dot(plane, _QUARTERS / 4, precision="highest")


def double_plane(plane: Array) -> Array:
    """A plane with blocks of 2 to one with blocks of 4, each value repeated."""
    return jnp.dot(plane, _QUARTERS.T, precision="highest")


def pack(mosaic: Array, order: str = "RGGB") -> Array:
    """(..., H, W) mosaic to (..., H / 2, W / 2, 4) as red, upper green, lower green, blue."""
    packed = space_to_depth(mosaic[..., None], 2, 2)
    return packed if order == "RGGB" else packed[..., _sites_by_colour(order)]


def unpack(packed: Array, order: str = "RGGB") -> Array:
    """The inverse of `pack`."""
    return depth_to_space(packed[..., np.argsort(_sites_by_colour(order))], 2, 2)[..., 0]


def interleave_sites(sites: Sequence[Array]) -> Array:
    """Four (h, w) planes, one for each site of a 2x2 block in reading order, to a (2h, 2w) mosaic."""
    height, width = sites[0].shape
    return jnp.stack([jnp.stack(sites[n : n + 2], -1) for n in (0, 2)], 1).reshape(2 * height, 2 * width)


def bin_mosaic(mosaic: Array, order: str = "RGGB") -> Array:
    """(H, W) mosaic to (H / 2, W / 2, 3) true linear colour, one pixel for each Bayer block (section 3.1).

    The two greens average to the block's centre. Red and blue lie a quarter of a block from it, and are moved there.
    """
    packed, sites = pack(mosaic, order), _sites_by_colour(order)
    red, blue = (_centre(_centre(packed[..., c], sites[c] // 2).T, sites[c] % 2).T for c in (0, 3))
    return jnp.stack([red, (packed[..., 1] + packed[..., 2]) / 2, blue], -1)


def _sites_by_colour(order: str) -> np.ndarray:
    return np.argsort(np.ravel(bayer_cell(order)), kind="stable")


def _centre(plane: Array, second_row: int) -> Array:
    """Resample down the rows by a quarter of a pixel, with Catmull-Rom's cubic."""
    taps = np.array([0, -9, 111, 29, -3])[:: -1 if second_row else 1] / 128
    padded = jnp.pad(plane, ((2, 2), (0, 0)), "edge")
    return jnp.stack([tap * padded[i : i + len(plane)] for i, tap in enumerate(taps)]).sum(0)
