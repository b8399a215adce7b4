"""What the tile program is told, and where a tile lies in the picture."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from rawsr_jax import ops
from rawsr_jax.engine.focus import BlurField
from rawsr_jax.models import Upscaler
from rawsr_jax.models.base import centre_crop


@dataclass(frozen=True)
class Plan:
    """All that decides the program. Frames with the same plan share one compilation."""

    sampling: ops.Sampling
    model: Upscaler | None  # None for the Bayesian solve alone
    blend: bool  # of the two
    tile: int  # raw pixels a side
    dtype: str
    camera_rgb: bool = False  # no white balance, matrix, clipping or curve: for a DNG
    shaded: bool = False  # whether the frame's shading varies over it
    look_gamma: float | None = None
    output_gamma: float | None = None

    @property
    def mend(self) -> bool:
        """Whether to remove bad pixels: only where each pixel is one site of the sensor."""
        return self.sampling.cell is not None or self.sampling.channels == 1

    @property
    def stride(self) -> int:
        """Tiles start on multiples of this."""
        return math.lcm(*ops.sensor_window(self.sampling)[0], self.model.stride if self.model else 1)

    @property
    def reach(self) -> int:
        """Raw pixels that restoration reads around a tile."""
        step, reach = ops.sensor_window(self.sampling)
        own = self.model.halo + ops.AHD_HALO * self.model.needs_reference if self.model else 0
        return -(-max(own, reach * max(step)) // self.stride) * self.stride

    @property
    def color_halo(self) -> int:
        """Raw pixels that bringing the colours into agreement takes. It needs red, green and blue."""
        return max(ops.FRINGE_HALO, ops.GREEN_HALO) * (self.sampling.channels == 3)

    @property
    def halo(self) -> int:
        """Raw pixels that the program reads around a tile."""
        return self.reach + self.color_halo + (max(ops.sensor_window(self.sampling)[0]) + 1) * self.mend


class Settings(NamedTuple):
    """The numbers that differ between frames."""

    gains: Any  # (C,) white balance
    exposure: Any
    noise: Any
    fringes: Any
    blur: BlurField
    half_size: Any  # (2,) half the picture's height and width, in half-diagonals
    shading: Any  # (C, 49, 49), as in `Frame`; for a DNG, at most 1
    white: Any
    matrix: Any  # (3, C) white-balanced values to the look's linear RGB
    look: ops.Look | None
    output_matrix: Any  # from the look's linear RGB to the output's, or None if the spaces are the same
    strength: Any
    filters: Any
    variables: Any


def at_blocks(plan: Plan, nodes: Array, bounds: Array) -> list[Array]:
    """(C, N, N) shading, for each colour's plane of the result."""
    if not plan.shaded:
        return list(nodes[:, 0, 0])
    places = across(bounds, np.arange(1, plan.tile, 2) / plan.tile)
    return ops.settle([between_nodes(plane, *places)[..., None] for plane in nodes])


def read_places(plan: Plan) -> np.ndarray:
    """The rows or columns that restoration reads, as fractions of the tile."""
    return (np.arange(-plan.reach, plan.tile + plan.reach) + 0.5) / plan.tile


def between_nodes(nodes: Array, y: Array, x: Array) -> Array:
    """(N, N) values that span the picture, at (len(y), len(x)) fractions of it."""
    steps = np.arange(len(nodes))
    down, along = (jnp.maximum(1 - jnp.abs(at.clip(0, 1)[:, None] * steps[-1] - steps), 0) for at in (y, x))
    return jnp.einsum("yi,ij,xj->yx", down, nodes, along, precision="highest")


def across(bounds: Array, places: np.ndarray) -> list[Array]:
    """Fractions of the tile, as fractions of the picture along y and x."""
    return [start + places * (end - start) for start, end in bounds]


def middle(image: Array, size: int) -> Array:
    """The central square of (H, W, C)."""
    return centre_crop(image[None], size, size)[0]
