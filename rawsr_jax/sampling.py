"""How a sensor or an image samples the scene. One `Sampling` drives the simulation, solve, model and tiler."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

Cell = tuple[tuple[int, ...], ...]
"""The colour index at each site of a pattern that repeats."""

BAYER_ORDERS = ("RGGB", "BGGR", "GRBG", "GBRG")
_LONGEST_PERIOD = 8


@dataclass(frozen=True)
class Sampling:
    """The matrix Q: what a sample averages, and which samples there are.

    `cell` is the pattern that repeats over the sensor, or None where every pixel has all `channels`. `footprint` holds
    the weights of one sample. It overhangs the sample's pixel by `overhang` on each side.
    """

    ratio: int
    footprint: tuple[tuple[float, ...], ...]
    cell: Cell | None = None
    channels: int = 1
    overhang: int = 0

    @property
    def period(self) -> tuple[int, int]:
        """Rows and columns after which the pattern repeats; 2 by 2 without one."""
        return (len(self.cell), len(self.cell[0])) if self.cell else (2, 2)

    @property
    def pixel_shape(self) -> tuple[int, ...]:
        """What follows (H, W) in the shape of a capture: nothing for a mosaic, else its channels."""
        return () if self.cell else (self.channels,)

    @property
    def title(self) -> str:
        """The kind of sensor, in words."""
        if self.cell is None:
            return "monochrome sensor" if self.channels == 1 else "raw without a mosaic"
        other = "four-colour sensor" if self.channels == 4 else "unusual mosaic"
        return {RGGB: "Bayer sensor", XTRANS: "X-Trans sensor"}.get(self.cell, other)

    def samples(self, rows: int, columns: int) -> np.ndarray:
        """(N, 3) y, x and channel of the samples in a block of that many sensor pixels, row by row."""
        y, x, channel = pixels(rows, columns, self.channels if self.cell is None else 1).T
        if self.cell is not None:
            channel = np.array(self.cell)[y % len(self.cell), x % len(self.cell[0])]
        return np.stack([y * self.ratio - self.overhang, x * self.ratio - self.overhang, channel], -1)


def pixels(rows: int, columns: int, channels: int = 1) -> np.ndarray:
    """(rows * columns * channels, 3) y, x and channel of every value in a block."""
    return np.indices((rows, columns, channels)).reshape(3, -1).T


def plain_sampling(ratio: int, method: str = "area") -> Sampling:
    """The paper's two samplings of one channel: each cell's mean ("area"), or its first pixel ("point")."""
    if method not in ("area", "point"):
        raise ValueError(f"sampling must be area or point, not {method!r}")
    side = ratio if method == "area" else 1
    return Sampling(ratio, ((1 / side**2,) * side,) * side)


def sensor_sampling(cell: Cell | None, channels: int, radius: float = 1) -> Sampling:
    """A camera: optics that spread a point as a disk of that radius does along each axis, then a 2x2 mean."""
    half = int(np.ceil(radius - 0.5))
    edges = np.clip((np.arange(-half, half + 2) - 0.5) / radius, -1, 1)
    taps = np.convolve(np.diff(edges * np.sqrt(1 - edges**2) + np.arcsin(edges)) / np.pi, [0.5, 0.5])
    return Sampling(2, tuple(map(tuple, np.outer(taps, taps).tolist())), cell, channels, overhang=half)


def as_cell(colors: ArrayLike) -> Cell:
    """An array of colour indices as tuples."""
    return tuple(map(tuple, np.asarray(colors).tolist()))


def repeating_cell(colors: np.ndarray) -> Cell | None:
    """The smallest pattern of even sides that tiles an array of colour indices; None if it is over 8 a side."""
    lengths = range(2, _LONGEST_PERIOD + 1, 2)
    rows, columns = (next((n for n in lengths if (c[n:] == c[:-n]).all()), None) for c in (colors, colors.T))
    return as_cell(colors[:rows, :columns]) if rows and columns else None


def bayer_cell(order: str) -> Cell:
    """The pattern of a Bayer order such as "RGGB"."""
    if order not in BAYER_ORDERS:
        raise ValueError(f"the Bayer order must be one of {', '.join(BAYER_ORDERS)}, not {order!r}")
    return _spelled(order[:2], order[2:])


def shifted_cell(cell: Cell, top: int, left: int) -> Cell:
    """A pattern as it reads from that row and column."""
    return as_cell(np.roll(cell, (-top, -left), (0, 1)))


def standard_origin(cell: Cell | None) -> tuple[int, int]:
    """The row and column from which a pattern reads as `RGGB` or `XTRANS`; zeros for any other."""
    shifts = np.ndindex(np.shape(cell)) if cell else ()
    return next(((y, x) for y, x in shifts if cell and shifted_cell(cell, y, x) in (RGGB, XTRANS)), (0, 0))


def mirrored(start: int, length: int, limit: int, period: int) -> np.ndarray:
    """Indices reflected into 0..limit, each moved to the nearest one with its own place in the pattern."""
    wanted = np.arange(start, start + length)
    folded = limit - 1 - np.abs(wanted % (2 * limit - 2) - (limit - 1))
    moved = folded + (wanted - folded + period // 2) % period - period // 2
    return moved + period * (moved < 0) - period * (moved >= limit)


def _spelled(*rows: str) -> Cell:
    return tuple(tuple(map("RGB".index, row)) for row in rows)


RGGB = bayer_cell("RGGB")
XTRANS = _spelled("GGRGGB", "GGBGGR", "BRGRBG", "GGBGGR", "GGRGGB", "RBGBRG")
BAYER = sensor_sampling(RGGB, 3)
SENSORS = {"bayer": BAYER, "xtrans": sensor_sampling(XTRANS, 3), "linear": sensor_sampling(None, 3)}
"""The families that have a network. Any Bayer or X-Trans mosaic reads as one of these from its `standard_origin`."""
