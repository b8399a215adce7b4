"""What the tile program is told, and where a tile lies in the picture."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from rawsr_jax import ops
from rawsr_jax.frame import between_nodes
from rawsr_jax.measure.blur import BlurField
from rawsr_jax.models import Upscaler
from rawsr_jax.models.feature_maps import centre_crop
from rawsr_jax.models.plain import Plain
from rawsr_jax.runtime.hints import settle


@dataclass(frozen=True)
class Plan:
    """All that decides the program. Frames with the same plan share one compilation."""

    sampling: ops.Sampling
    model: Upscaler
    tile: int  # raw pixels a side
    dtype: str
    blend: bool = False  # with a plain enlargement
    grain: bool = False
    camera_rgb: bool = False  # no white balance, matrix, clipping or curve: for a DNG
    shaded: bool = False  # whether the frame's shading varies over it
    look_gamma: float | None = None
    output_gamma: float | None = None
    ratio: int = 2  # of the tile's pixels to the raw's. At 1 each is the mean of four

    @property
    def mend(self) -> bool:
        """Whether to remove bad pixels: only where each pixel is one site of the sensor."""
        return self.sampling.cell is not None or self.sampling.channels == 1

    @property
    def plain(self) -> Plain | None:
        """The plain enlargement, if the controls need one."""
        needed = self.blend or (self.grain and not self.model.linear_output)
        return Plain(self.sampling.cell, self.sampling.channels) if needed else None

    @property
    def stride(self) -> int:
        """Tiles start on multiples of this."""
        return math.lcm(*self.sampling.period, self.model.stride)

    @property
    def reach(self) -> int:
        """Raw pixels that restoration reads around a tile."""
        own = max(self.model.halo + ops.AHD_HALO * self.model.needs_reference, self.plain.halo if self.plain else 0)
        return -(-(own + ops.GRAIN_HALO * self.grain) // self.stride) * self.stride

    @property
    def color_halo(self) -> int:
        """Raw pixels that bringing the colours into agreement takes. It needs red, green and blue."""
        return max(ops.FRINGE_HALO, ops.GREEN_HALO) * (self.sampling.channels == 3)

    @property
    def halo(self) -> int:
        """Raw pixels that the program reads around a tile."""
        return self.reach + self.color_halo + (max(self.sampling.period) + 1) * self.mend


class Settings(NamedTuple):
    """The numbers that differ between frames."""

    gains: Any  # (C,) white balance
    lift: Any  # by which a dark frame is brightened for the model
    noise: Any
    fringes: Any
    blur: BlurField
    half_size: Any  # (2,) half the picture's height and width, in half-diagonals
    shading: Any  # (C, 49, 49), as in `Frame`; for a DNG, at most 1
    white: Any  # the least white-balanced value at which a colour saturates, if that is under 1
    top: Any  # the same, if it is over 1
    exposure: Any  # the user's gain
    matrix: Any  # (3, C) white-balanced values to the look's linear RGB
    look: ops.Look | None
    output_matrix: Any  # from the look's linear RGB to the output's, or None if the spaces are the same
    strength: Any
    grain: Any  # the share of its amplitude that is given back
    spread: Any  # for `ops.grain`
    variables: Any
    plain_variables: Any


def at_blocks(plan: Plan, nodes: Array, bounds: Array) -> list[Array]:
    """(C, N, N) shading, for each colour's plane of the result."""
    if not plan.shaded:
        return list(nodes[:, 0, 0])
    places = across(bounds, np.arange(1, plan.tile, 2) / plan.tile)
    return settle([between_nodes(plane, *places)[..., None] for plane in nodes])


def read_places(plan: Plan) -> np.ndarray:
    """The rows or columns that restoration reads, as fractions of the tile."""
    return (np.arange(-plan.reach, plan.tile + plan.reach) + 0.5) / plan.tile


def across(bounds: Array, places: np.ndarray) -> list[Array]:
    """Fractions of the tile, as fractions of the picture along y and x."""
    return [start + places * (end - start) for start, end in bounds]


def middle(image: Array, size: int) -> Array:
    """The central square of (H, W, C)."""
    return centre_crop(image[None], size, size)[0]
