"""A raw's overview and its reference on one grid, and which parts of the reference the raw explains."""

import functools
from typing import NamedTuple

import cv2
import numpy as np

from rawsr_jax.look.registration import Alignment

_SIZE = 192  # samples along the longer side
_SIGMA = 1.0  # of the blur, in those samples
_BINS = 12  # along each axis of the colour cube
_SQUARE = np.ones((3, 3), np.uint8)
# The rest are in encoded values of 0..1.
_STRAY = 0.1  # how far the reference must be from what it shows elsewhere for that colour
_ABRUPT = 0.04  # height of an edge that the raw does not have. Dodging and vignettes make none
_FLAT = 0.012  # range within a painted area


class Pairs(NamedTuple):
    """An overview and its encoded reference on one grid, each (H, W, ...)."""

    sensor: np.ndarray
    reference: np.ndarray
    inside: np.ndarray  # where the reference has data
    saturated: np.ndarray
    softness: float  # how much more blurred a small reference is, in pixels

    def reduce(self, plane: np.ndarray, *, of_sensor: bool = True) -> np.ndarray:
        """An (H, W) plane on the small grid that a look is fitted on. Both pictures come out equally soft."""
        step = max(max(plane.shape) / _SIZE, 1)
        size = [max(round(n / step), 1) for n in plane.shape[::-1]]
        small = cv2.resize(np.asarray(plane, np.float32), size, interpolation=cv2.INTER_AREA)
        return cv2.GaussianBlur(small, (0, 0), float(np.hypot(_SIGMA, of_sensor * self.softness / step)))

    def reduce_colors(self, image: np.ndarray, *, of_sensor: bool = True) -> np.ndarray:
        """`reduce` for (H, W, C)."""
        return np.dstack([self.reduce(plane, of_sensor=of_sensor) for plane in planes(image)]).astype(float)

    def clipped(self) -> np.ndarray:
        """Where on the small grid a site nearby is saturated."""
        return self.reduce(self.saturated) > 0.05


def pair_up(overview: np.ndarray, sensor: np.ndarray, alignment: Alignment) -> Pairs:
    """Resample a reference to the overview. `sensor` is that without its shading, and so saturates at 1."""
    scale, shown = alignment.scale(overview.shape), np.ascontiguousarray(alignment.reference)
    if scale > 1:
        shown = cv2.resize(shown, None, fx=1 / scale, fy=1 / scale, interpolation=cv2.INTER_AREA)
    shown, inside = alignment.resample(shown, overview.shape)
    return Pairs(
        overview,
        shown.clip(0, 1),
        inside,
        functools.reduce(np.maximum, planes(sensor)) > 0.98,
        max(1 / scale**2 - 1, 0) ** 0.5 / 2,
    )


def without_overlays(pairs: Pairs, neutral: np.ndarray) -> Pairs:
    """Leave out frames, captions and watermarks. `neutral` is a rendering of `pairs.sensor`.

    They have outlines that the raw lacks, within which the reference is flat, or shows the raw's colours otherwise than
    it does elsewhere. A rare colour has no elsewhere, so it stays.
    """
    own, shown = pairs.reduce_colors(neutral), pairs.reduce_colors(pairs.reference, of_sensor=False)
    steps, own_steps = (cv2.morphologyEx(image, cv2.MORPH_GRADIENT, _SQUARE).max(-1) for image in (shown, own))
    seen, contrast = pairs.reduce(pairs.inside) > 0.97, max(np.median(steps) / (np.median(own_steps) + 0.005), 1)
    new_edges = cv2.dilate((steps > _ABRUPT + 2 * contrast * own_steps).astype(np.uint8), _SQUARE, iterations=2)
    painted = _outlined((steps < _FLAT) & seen, new_edges)
    rest = seen & ~painted
    if not rest.any():
        return pairs
    change = shown - own
    change[rest] -= _medians(change[rest], color_bins(own[rest]))
    painted |= _outlined((np.abs(change).max(-1) > _STRAY) & rest, new_edges)
    painted = cv2.dilate(painted.astype(np.uint8), _SQUARE, iterations=3)
    if painted[seen].mean() > 0.6:  # then it is the edit itself
        return pairs
    return pairs._replace(
        inside=pairs.inside & (cv2.resize(painted, neutral.shape[1::-1], interpolation=cv2.INTER_NEAREST) == 0)
    )


def color_bins(rgb: np.ndarray) -> np.ndarray:
    """The cell of the colour cube in which each of (..., 3) colours lies."""
    return (rgb * _BINS).astype(int).clip(0, _BINS - 1) @ _BINS ** np.arange(3)


def planes(image: np.ndarray) -> list[np.ndarray]:
    """The channels of (H, W, C), each contiguous."""
    return list(np.ascontiguousarray(np.moveaxis(image, -1, 0)))


def _outlined(areas: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The connected areas of which much of the outline lies on `edges`. Thin ones are only edges out of register."""
    wide = cv2.morphologyEx(areas.astype(np.uint8), cv2.MORPH_OPEN, _SQUARE)
    count, labels = cv2.connectedComponents(wide)
    areas, outline = labels.astype(int), wide > cv2.erode(wide, _SQUARE)
    on_edges, whole = (np.bincount(areas[outline], weights[outline], count) for weights in (edges, wide))
    return (on_edges > 0.4 * whole)[areas]


def _medians(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each of (N, C) values, the median of those with its label."""
    counts = np.bincount(labels)
    middles = (np.cumsum(counts) - (counts + 1) // 2)[labels]
    return np.stack([column[np.lexsort((column, labels))[middles]] for column in values.T], -1)
