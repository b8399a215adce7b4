"""Colour filter arrays, and the rearrangements between pixels and channels."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array

BAYER_ORDERS = ("RGGB", "BGGR", "GRBG", "GBRG")
Cell = tuple[tuple[int, ...], ...]


def bayer_cell(order: str) -> np.ndarray:
    """(2, 2) colour index at each site of a Bayer order such as "RGGB"."""
    if order not in BAYER_ORDERS:
        raise ValueError(f"the Bayer order must be one of {', '.join(BAYER_ORDERS)}, not {order!r}")
    return np.array(["RGB".index(letter) for letter in order]).reshape(2, 2)


def site_colors(cell: Sequence[Sequence[int]], shape: Sequence[int], origin: int = 0) -> Array:
    """(H, W) colour index at each site, for any pattern that repeats from the row and column `origin`."""
    rows, columns = ((np.arange(n) - origin) % period for n, period in zip(shape, np.shape(cell)))
    return jnp.asarray(cell)[rows][:, columns]


def bayer_masks(height: int, width: int, order: str = "RGGB") -> Array:
    """(H, W, 3) true where a site measures that colour."""
    return site_colors(bayer_cell(order).tolist(), (height, width))[..., None] == jnp.arange(3)


def rgb_to_mosaic(rgb: Array, order: str = "RGGB") -> Array:
    """(H, W, 3) to the (H, W) values that a Bayer sensor keeps."""
    masks = bayer_masks(rgb.shape[0], rgb.shape[1], order)
    return jnp.where(masks[..., 0], rgb[..., 0], jnp.where(masks[..., 1], rgb[..., 1], rgb[..., 2]))


def balance_mosaic(mosaic: Array, gains: Array, order: str = "RGGB") -> Array:
    """Multiply each site of an (H, W) mosaic by its colour's gain."""
    return mosaic * rgb_to_mosaic(jnp.broadcast_to(gains, (*mosaic.shape, 3)), order)


def space_to_depth(image: Array, rows: int, columns: int) -> Array:
    """(..., H, W, C) to (..., H / rows, W / columns, C * rows * columns), each colour's sites side by side."""
    *batch, height, width, channels = image.shape
    cells = image.reshape(*batch, height // rows, rows, width // columns, columns, channels)
    return jnp.einsum("...hywxc->...hwcyx", cells).reshape(*batch, height // rows, width // columns, -1)


def depth_to_space(packed: Array, rows: int, columns: int) -> Array:
    """The inverse of `space_to_depth`: the sub-pixel shuffle."""
    *batch, height, width, _ = packed.shape
    cells = packed.reshape(*batch, height, width, -1, rows, columns)
    return jnp.einsum("...hwcyx->...hywxc", cells).reshape(*batch, height * rows, width * columns, -1)


def rgb_to_planes(rgb: Array, block: int = 4) -> list[Array]:
    """(..., H, W, C) to C planes of (..., H / block, W / block, block ** 2).

    Arithmetic vectorises on these as it does not on three interleaved channels. It also undoes a model's last shuffle,
    so XLA runs neither.
    """
    return list(jnp.split(space_to_depth(rgb, block, block), rgb.shape[-1], axis=-1))


def planes_to_rgb(planes: Sequence[Array], block: int = 4) -> Array:
    """The inverse of `rgb_to_planes`."""
    return depth_to_space(jnp.concatenate(planes, -1), block, block)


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
    return np.argsort(bayer_cell(order).ravel(), kind="stable")


def _centre(plane: Array, second_row: int) -> Array:
    """Resample down the rows by a quarter of a pixel, with Catmull-Rom's cubic."""
    taps = np.array([0, -9, 111, 29, -3])[:: -1 if second_row else 1] / 128
    padded = jnp.pad(plane, ((2, 2), (0, 0)), "edge")
    return jnp.stack([tap * padded[i : i + len(plane)] for i, tap in enumerate(taps)]).sum(0)
