"""Enlarging a whole frame, tile by tile, as a stream of bands."""

import collections
import functools
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import cv2
import jax
import numpy as np

from rawsr_jax import ops
from rawsr_jax.engine.measure import Measurements
from rawsr_jax.engine.plan import Plan, Settings
from rawsr_jax.engine.program import render_tile
from rawsr_jax.errors import InputError
from rawsr_jax.frame import Box, Frame, mirrored_window
from rawsr_jax.models import Weights

# In raw pixels. Past the first, glibc maps a tile's scratch memory anew each time; only a wide halo makes up for that.
_CPU_TILE, _WIDE_HALO_TILE, _ACCELERATOR_TILE = 304, 408, 1536
_WORKERS = 2  # one tile is cut out and copied back while the other is computed


@dataclass(frozen=True, eq=False)
class Finish:
    """How restored values become pixels: a neutral rendering, any look, and any change of colour space."""

    matrix: np.ndarray | None  # (3, C) white-balanced values to linear RGB; None keeps camera RGB, for a DNG
    gamma: float | None = None
    look: ops.Look | None = None
    output_matrix: np.ndarray | None = None
    output_gamma: float | None = None
    dtype: str = "uint16"


class Enlarger:
    """One frame, measured and ready. `weights` need a Bayer mosaic; None is the Bayesian solve.

    A model that needs a reference is given a rendering of the raw, unless `reference` has (H, W, 3) float32 sRGB that
    is aligned with the frame's counts.
    """

    def __init__(
        self,
        frame: Frame,
        measured: Measurements,
        weights: Weights | None,
        finish: Finish,
        *,
        strength: float = 1,
        tile: int | None = None,
        reference: np.ndarray | None = None,
    ) -> None:
        self.frame, self._origin, self._reference = frame, frame.bayer_origin or (0, 0), reference
        sampling = ops.sensor_sampling(frame.cell_at(*self._origin), frame.channels)
        self.plan = Plan(
            sampling,
            weights.model if weights else None,
            blend=weights is not None and strength < 1,
            tile=tile or _tile_side(weights.model.halo if weights else 0),
            dtype=finish.dtype,
            camera_rgb=finish.matrix is None,
            shaded=bool(np.ptp(frame.shading, axis=(0, 1)).any()),
            look_gamma=finish.gamma,
            output_gamma=finish.output_gamma,
        )
        self.plan = replace(self.plan, tile=self.plan.tile // self.plan.stride * self.plan.stride)
        solves = weights is None or self.plan.blend
        shading = frame.shading * np.ones(frame.channels, np.float32)
        settings = Settings(
            gains=frame.gains.astype(np.float32),
            exposure=measured.exposure,
            noise=measured.noise,
            fringes=measured.fringes,
            blur=measured.blur,
            half_size=np.float32(frame.size / np.hypot(*frame.size)),
            shading=np.moveaxis(shading / frame.headroom if finish.matrix is None else shading, -1, 0),
            white=np.float32(frame.white),
            matrix=finish.matrix,
            look=finish.look,
            output_matrix=finish.output_matrix,
            strength=np.float32(strength),
            filters=_filters(ops.sensor_sampling(sampling.cell, frame.channels, measured.optics)) if solves else None,
            variables=weights and weights.variables,
        )
        self._settings = jax.device_put(settings)

    def bands(self, region: Box | None = None, progress: Callable[[float], None] | None = None) -> Iterator[np.ndarray]:
        """The result from top to bottom, as (rows, 2 width, 3) arrays. `region` is in the picture's square pixels."""
        crop, (height, width) = self.frame.crop, self.frame.size
        region = region or Box(0, 0, width, height)
        if (height, width) == (crop.height, crop.width):
            yield from self._bands(region._replace(x=crop.x + region.x, y=crop.y + region.y), progress)
            return
        # Only small, early sensors have oblong pixels, so these are stretched whole.
        whole = np.concatenate(list(self._bands(crop, progress)))
        whole = cv2.resize(whole, (2 * width, 2 * height), interpolation=cv2.INTER_LANCZOS4)
        yield whole[2 * region.y : 2 * (region.y + region.height), 2 * region.x : 2 * (region.x + region.width)]

    def pixels(self, region: Box | None = None, progress: Callable[[float], None] | None = None) -> np.ndarray:
        """The result as one array."""
        height, width = (region.height, region.width) if region else self.frame.size
        result, row = np.empty((2 * height, 2 * width, 3), self.plan.dtype), 0
        for band in self.bands(region, progress):
            result[row : row + len(band)] = band
            row += len(band)
        return result

    def _bands(self, region: Box, progress: Callable[[float], None] | None) -> Iterator[np.ndarray]:
        tops, lefts = self._starts(0, region.y, region.height), self._starts(1, region.x, region.width)
        pending: collections.deque[tuple[np.ndarray, list[Future]]] = collections.deque()
        done = 0

        def finished() -> np.ndarray:
            nonlocal done
            band, tiles = pending.popleft()
            for tile in tiles:
                tile.result()
                done += 1
                if progress:
                    progress(done / (len(tops) * len(lefts)))
            return band

        pool = ThreadPoolExecutor(_WORKERS)
        try:
            for top in tops:
                first, last = max(top, region.y), min(top + self.plan.tile, region.y + region.height)
                band = np.empty((2 * (last - first), 2 * region.width, 3), self.plan.dtype)
                pending.append((band, [pool.submit(self._paint, band, first, region.x, top, left) for left in lefts]))
                if len(pending) > 1:  # the next band is computed while this one is written
                    yield finished()
            yield finished()
        finally:
            pool.shutdown(cancel_futures=True)

    def _starts(self, axis: int, start: int, length: int) -> range:
        """Where tiles begin. The grid is the frame's, whatever the region, so a crop has the full run's pixels."""
        edge, origin, plan = (self.frame.crop.y, self.frame.crop.x)[axis], self._origin[axis], self.plan
        anchor = (edge - origin) // plan.stride * plan.stride + origin
        return range((start - anchor) // plan.tile * plan.tile + anchor, start + length, plan.tile)

    def _paint(self, band: np.ndarray, band_top: int, band_left: int, top: int, left: int) -> None:
        tile, halo, crop = self.plan.tile, self.plan.halo, self.frame.crop
        window = self.frame.window(top - halo, left - halo, tile + 2 * halo, tile + 2 * halo)
        bounds = (np.array([[top - crop.y], [left - crop.x]]) + [0, tile]) / [[crop.height], [crop.width]]
        reach, reference = self.plan.reach, self._reference
        if reference is not None:
            reference = mirrored_window(
                reference, Box(left - reach, top - reach, tile + 2 * reach, tile + 2 * reach), (2, 2)
            )
        pixels, finite = render_tile(self.plan, self._settings, window, bounds.astype(np.float32), reference)
        if not finite:
            raise InputError("the model gave values that are not finite; its weights may be damaged")
        y, x = 2 * (band_top - top), 2 * (left - band_left)
        part = np.asarray(pixels)[y : y + len(band), max(-x, 0) : band.shape[1] - x]
        band[:, max(x, 0) : max(x, 0) + part.shape[1]] = part


def _tile_side(halo: int) -> int:
    if jax.default_backend() != "cpu":
        return _ACCELERATOR_TILE
    return _CPU_TILE if 6 * halo < _CPU_TILE else _WIDE_HALO_TILE


@functools.cache
def _filters(sampling: ops.Sampling) -> Any:
    return jax.jit(ops.sensor_filters, static_argnums=0)(sampling)
