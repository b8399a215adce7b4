"""The tiler: tiles are computed in threads, pass through any stages, and come out as bands from top to bottom."""

import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Protocol

import jax
import numpy as np

from rawsr_jax.frame import Box

Progress = Callable[[float], None]
_MOST_ON_CPU = 8  # tiles at once, which take about 0.1 GB each. XLA spreads each over any further cores
_BAND = 256  # rows of tiles' pixels in a band. A stage's part of it then fits the processor's cache


class Stage(Protocol):
    """A step that moves pixels."""

    def needs(self, box: Box) -> Box:
        """The box of its input from which a box of its output is made."""

    def apply(self, pixels: np.ndarray, box: Box) -> np.ndarray:
        """A box of its output, from the pixels of `needs(box)`."""


@dataclass(frozen=True)
class Tiles:
    """An endless picture. `compute(top, left)` gives the `side` x `side` pixels there, on a grid through `anchor`."""

    compute: Callable[[int, int], np.ndarray]
    side: int
    channels: int
    dtype: str
    anchor: tuple[int, int] = (0, 0)
    stages: Sequence[Stage] = ()

    def needs(self, box: Box) -> Box:
        """The tiles' pixels from which a box of the last stage's output is made."""
        for stage in reversed(self.stages):
            box = stage.needs(box)
        return box

    def pixels(self, region: Box) -> np.ndarray:
        """A region as one array."""
        result = np.empty((region.height, region.width, self.channels), self.dtype)
        for _ in self.bands(region, into=result):
            pass
        return result

    def bands(
        self, region: Box, progress: Progress | None = None, into: np.ndarray | None = None
    ) -> Iterator[np.ndarray]:
        """A region as (rows, width, C) arrays. Only the tiles under a band, and one row more, are held."""
        whole, pool = self.needs(region), ThreadPoolExecutor(worker_count())
        rows, started = max(_BAND * region.height // whole.height, 1), dict[tuple[int, int], Future]()
        try:
            for top, bottom in itertools.pairwise(self._cuts(region, rows)):
                strip = Box(region.x, region.y + top, region.width, bottom - top)
                under = self.needs(strip)
                ahead = min(self.side + (under.height if self.stages else 1), whole.y + whole.height - under.y)
                started = {corner: tile for corner, tile in started.items() if corner[0] + self.side > under.y}
                for corner in self._corners(under._replace(height=max(ahead, under.height))):
                    started[corner] = started.get(corner) or pool.submit(self.compute, *corner)
                shape = (strip.height, strip.width, self.channels)
                band = np.empty(shape, self.dtype) if into is None else into[top:bottom]
                for left in range(0, strip.width, step := 2 * rows if self.stages else strip.width):
                    part = band[:, left : left + step]
                    self._fill(part, strip._replace(x=strip.x + left, width=part.shape[1]), self.stages, started)
                if progress:
                    progress((top + strip.height) / region.height)
                yield band
        finally:
            pool.shutdown(cancel_futures=True)

    def _cuts(self, region: Box, rows: int) -> list[int]:
        """Where bands begin and end. With no stage, none lies across two rows of tiles, which would hold a third."""
        seams = [] if self.stages else [top - region.y for top, _ in self._corners(region._replace(width=1))[1:]]
        parts = itertools.pairwise([0, *seams, region.height])
        return [0, *(int(n) for a, b in parts for n in np.linspace(a, b, -(-(b - a) // rows) + 1)[1:])]

    def _corners(self, box: Box) -> list[tuple[int, int]]:
        tops, lefts = (
            range(start - (start - anchor) % self.side, start + length, self.side)
            for start, length, anchor in zip((box.y, box.x), (box.height, box.width), self.anchor)
        )
        return [(top, left) for top in tops for left in lefts]

    def _fill(self, out: np.ndarray, box: Box, stages: Sequence[Stage], tiles: dict[tuple[int, int], Future]) -> None:
        if stages:
            source = stages[-1].needs(box)
            pixels = np.empty((source.height, source.width, self.channels), self.dtype)
            self._fill(pixels, source, stages[:-1], tiles)
            out[:] = stages[-1].apply(pixels, box).reshape(out.shape)
            return
        for top, left in self._corners(box):
            # A stage's need for a part may pass its need for the whole band by a pixel.
            tile = tiles[top, left].result() if (top, left) in tiles else self.compute(top, left)
            paste(out, tile, top - box.y, left - box.x)


def worker_count() -> int:
    """One for each core, and two for each device: a tile is cut out or copied back while another is computed."""
    cores = os.process_cpu_count() or 1
    return max(min(cores, _MOST_ON_CPU) if jax.default_backend() == "cpu" else 0, 2 * jax.local_device_count())


def paste(canvas: np.ndarray, piece: np.ndarray, top: int, left: int) -> None:
    """Copy as much of a piece as lies on the canvas."""
    part = piece[max(-top, 0) : max(len(canvas) - top, 0), max(-left, 0) : max(canvas.shape[1] - left, 0)]
    canvas[max(top, 0) : max(top, 0) + part.shape[0], max(left, 0) : max(left, 0) + part.shape[1]] = part
