"""Changing the size of (B, H, W, C) feature maps."""

import einops
import jax
from jax import Array

from rawsr_jax import ops


def shuffle(x: Array, factor: int = 2) -> Array:
    """A sub-pixel shuffle that moves whole runs of channels, which is faster than `ops.depth_to_space`."""
    rows = einops.rearrange(x, "b h w (y c) -> b (h y) w c", y=factor)
    return rows.reshape(len(x), factor * x.shape[1], factor * x.shape[2], -1)


def halve(x: Array) -> Array:
    """The 2x2 mean."""
    return jax.vmap(ops.downsample)(x)


def centre_crop(x: Array, height: int, width: int) -> Array:
    """The middle."""
    top, left = (x.shape[1] - height) // 2, (x.shape[2] - width) // 2
    return x[:, top : top + height, left : left + width]


def like(x: Array, other: Array) -> Array:
    """The middle, as large as `other`."""
    return centre_crop(x, other.shape[1], other.shape[2])


def trim(x: Array, border: int) -> Array:
    """All but a border."""
    return centre_crop(x, x.shape[1] - 2 * border, x.shape[2] - 2 * border)
