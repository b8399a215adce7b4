"""Adaptive homogeneity-directed demosaicing (Hirakawa and Parks, 2005), as dcraw and LibRaw run it."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from rawsr_jax.ops.cfa import bayer_masks
from rawsr_jax.ops.color import Values, mix_planes

AHD_HALO = 6
_SRGB_TO_XYZ = np.array(
    [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]]
)
_AROUND = ((0, -1), (0, 1), (-1, 0), (1, 0))


def demosaic_ahd(mosaic: Array, matrix: Values, order: str = "RGGB") -> Array:
    """A white-balanced (H, W) mosaic in 0..1 to (H, W, 3). `matrix` takes that to linear sRGB, to judge homogeneity."""
    mosaic = jnp.pad(mosaic, AHD_HALO, "reflect")
    masks = bayer_masks(mosaic.shape[0], mosaic.shape[1], order)
    candidates = [_along(mosaic, masks, direction) for direction in ((0, 1), (1, 0))]

    light, chroma = [], []
    for planes in candidates:
        lab = _lab(planes, matrix)
        steps = [[plane - _shift(plane, *offset) for plane in lab] for offset in _AROUND]
        light.append([jnp.abs(step[0]) for step in steps])
        chroma.append([step[1] ** 2 + step[2] ** 2 for step in steps])
    light_limit, chroma_limit = (jnp.minimum(jnp.maximum(*d[0][:2]), jnp.maximum(*d[1][2:])) for d in (light, chroma))
    across, down = (
        jnp.asarray(sum(1.0 * ((a <= light_limit) & (b <= chroma_limit)) for a, b in zip(light[d], chroma[d])))
        for d in (0, 1)
    )
    lead = across - down
    for offset in ((0, 1), (1, 0)):
        lead += _shift(lead, *offset) + _shift(lead, -offset[0], -offset[1])
    share = (jnp.sign(lead) + 1) / 2
    rgb = jnp.stack([share * a + (1 - share) * b for a, b in zip(*candidates)], -1)
    return rgb[AHD_HALO:-AHD_HALO, AHD_HALO:-AHD_HALO]


def _along(mosaic: Array, masks: Array, direction: tuple[int, int]) -> list[Array]:
    """Green interpolated in one direction, then red and blue from their differences to it."""
    before, after, far_before, far_after = (_shift(mosaic, n * direction[0], n * direction[1]) for n in (-1, 1, -2, 2))
    guess = (before + mosaic + after) / 2 - (far_before + far_after) / 4
    green = jnp.where(masks[..., 1], mosaic, jnp.clip(guess, jnp.minimum(before, after), jnp.maximum(before, after)))
    others = []
    for color in (0, 2):
        difference = jnp.where(masks[..., color], mosaic - green, 0)
        for dy, dx in ((0, 1), (1, 0)):
            difference += (_shift(difference, dy, dx) + _shift(difference, -dy, -dx)) / 2
        others.append(jnp.clip(green + difference, 0, 1))
    return [others[0], green, others[1]]


def _lab(planes: list[Array], matrix: Values) -> list[Array]:
    to_xyz = jnp.matmul(_SRGB_TO_XYZ / _SRGB_TO_XYZ.sum(1, keepdims=True), matrix, precision="highest")
    clipped = (jnp.clip(plane, 0, 1) for plane in mix_planes(planes, to_xyz))
    x, y, z = (
        jnp.where(v > 0.008856, jnp.exp(jnp.log(jnp.maximum(v, 1e-3)) / 3), 7.787 * v + 16 / 116) for v in clipped
    )
    return [116 * y, 500 * (x - y), 200 * (y - z)]


def _shift(plane: Array, dy: int, dx: int) -> Array:
    """The neighbour at (dy, dx). What comes in at the edges stays within the halo."""
    return jnp.pad(plane, 2)[2 + dy : 2 + dy + plane.shape[0], 2 + dx : 2 + dx + plane.shape[1]]
