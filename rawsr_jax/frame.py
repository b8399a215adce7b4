"""A sensor's image in memory: what `io` reads and `pipeline` enlarges."""

import functools
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from rawsr_jax.sampling import Cell, Sampling, mirrored, sensor_sampling, shifted_cell, standard_origin

MAX_PIXELS = 250_000_000
SHADING_NODES = 49  # along each side of the picture


class Box(NamedTuple):
    """A rectangle of pixels."""

    x: int
    y: int
    width: int
    height: int

    @property
    def slices(self) -> tuple[slice, slice]:
        """Its rows and columns."""
        return np.s_[self.y : self.y + self.height, self.x : self.x + self.width]


@dataclass(frozen=True, eq=False)
class Frame:
    """The upright sensor values, and what is needed to make sense of them."""

    counts: np.ndarray  # (H, W, 1) for a mosaic, else (H, W, C)
    cell: Cell | None  # colour index at each site of the pattern that repeats; None without a mosaic
    black: np.ndarray  # (P, Q, 1 or C), repeating from the origin
    span: np.ndarray  # (C,) the level at which each colour saturates, less black
    gains: np.ndarray  # (C,) white balance, the least of them 1
    matrix: np.ndarray  # (3, C) white-balanced values to linear sRGB
    crop: Box  # the picture within `counts`
    stretch: tuple[float, float] = (1, 1)  # along y and x, to make pixels square
    noise: tuple[float, float] | None = None  # shot and read variance, where the file states them
    # (49, 49, 1 or C) at nodes that span the crop: takes sensor values, which saturate at 1, to the raw's own scale. It
    # holds gain maps, and how far under the stated white each colour saturates.
    shading: np.ndarray = field(default_factory=lambda: np.ones((SHADING_NODES, SHADING_NODES, 1), np.float32))

    @property
    def channels(self) -> int:
        """How many colours the sensor measures."""
        return len(self.gains)

    @property
    def period(self) -> tuple[int, int]:
        """Rows and columns after which the pattern repeats; 2 by 2 without one."""
        return self.sampling.period

    @property
    def size(self) -> tuple[int, int]:
        """Height and width of the picture in square pixels."""
        return round(self.crop.height * self.stretch[0]), round(self.crop.width * self.stretch[1])

    @functools.cached_property
    def origin(self) -> tuple[int, int]:
        """The row and column from which the pattern reads as `sampling` has it."""
        return standard_origin(self.cell)

    @functools.cached_property
    def sampling(self) -> Sampling:
        """The sensor. Every Bayer order gives the same, as does every shift of X-Trans."""
        return sensor_sampling(self.cell_at(*self.origin), self.channels)

    @property
    def white(self) -> float:
        """The least white-balanced value at which a colour saturates anywhere, and at most 1."""
        return float(np.clip((self.shading * self.gains).min(), 0.5, 1))

    @property
    def top(self) -> float:
        """The same, and at least 1."""
        return max(float((self.shading * self.gains).min()), 1)

    @property
    def headroom(self) -> float:
        """How many times the stated white the shading can make a value, and at least 1."""
        return max(float(self.shading.max()), 1)

    def shading_at(self, y: np.ndarray, x: np.ndarray) -> np.ndarray:
        """(len(y), len(x), 1 or C) `shading` at fractions of the picture."""
        return np.stack([between_nodes(plane, y, x) for plane in np.moveaxis(self.shading, -1, 0)], -1).astype("f4")

    def cell_at(self, top: int, left: int) -> Cell | None:
        """The pattern as it reads from that pixel."""
        return self.cell and shifted_cell(self.cell, top, left)

    def place(self, y: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Positions in `counts`, as distances from the picture's centre in half-diagonals."""
        (left, top, width, height), unit = self.crop, np.hypot(*self.size) / 2
        return (y - top - height / 2) * self.stretch[0] / unit, (x - left - width / 2) * self.stretch[1] / unit

    def window(self, top: int, left: int, height: int, width: int) -> np.ndarray:
        """(height, width, 1 or C) float32 with black at 0 and saturation at 1. Past the edges it is mirrored."""
        values = mirrored_window(self.counts, Box(left, top, width, height), self.period).astype(np.float32, "C")
        columns = np.arange(left, left + width)
        for row, floor in enumerate(self.black[:, columns % self.black.shape[1]]):
            values[(row - top) % len(self.black) :: len(self.black)] -= floor
        spans = self.span[np.array(self.cell)][:, columns % len(self.cell[0]), None] if self.cell else self.span[None]
        for row, span in enumerate(spans.astype(np.float32)):
            values[(row - top) % len(spans) :: len(spans)] /= span
        return np.minimum(values, 1, out=values)


def mirrored_window(image: np.ndarray, box: Box, period: tuple[int, int]) -> np.ndarray:
    """A box of an image that may reach past its edges."""
    values = image[max(box.y, 0) : max(box.y + box.height, 0), max(box.x, 0) : max(box.x + box.width, 0)]
    if values.shape[:2] == (box.height, box.width):
        return values
    rows, columns = (
        mirrored(box.y, box.height, len(image), period[0]),
        mirrored(box.x, box.width, image.shape[1], period[1]),
    )
    return image[rows, columns.min() : columns.max() + 1][:, columns - columns.min()]


def between_nodes(nodes: Any, y: Any, x: Any) -> Any:
    """(M, N) NumPy or JAX values that span a picture, at (len(y), len(x)) fractions of it. Bilinear."""
    down, across = (
        (1 - abs(at.clip(0, 1)[:, None] * (count - 1) - np.arange(count))).clip(0)
        for at, count in zip((y, x), nodes.shape)
    )
    exact = {} if isinstance(down, np.ndarray) else {"precision": "highest"}
    return down.dot(nodes, **exact).dot(across.T, **exact)
