"""Procedural scenes, for training with no data: dead leaves, straight edges, gratings and glyph-like strokes."""

import cv2
import numpy as np

_OVERSAMPLING = 2


def procedural_scene(rng: np.random.Generator, size: int) -> np.ndarray:
    """(size, size, 3) uint8 sRGB."""
    side = size * _OVERSAMPLING
    palette = rng.uniform(0, 255, (12, 1)) + rng.normal(0, rng.uniform(5, 50), (12, 3))
    canvas = np.full((side, side, 3), palette[0], np.float32)
    # A density of r^-3 gives the scale invariance of natural images.
    radii = np.minimum(rng.uniform(6, 16) / np.sqrt(rng.uniform(1e-4, 1, side * side // 400)), side / 2)
    for radius in np.sort(radii)[::-1]:
        color = (rng.choice(palette) * rng.uniform(0.7, 1.2)).tolist()
        draw = _SHAPES[rng.choice(len(_SHAPES), p=[0.7, 0.15, 0.03, 0.12])]
        draw(rng, canvas, rng.uniform(0, side, 2), radius, color)
    for cells in (4, side // 12, side // 4):
        grain = rng.normal(0, rng.uniform(0, 0.08), (cells, cells)).astype(np.float32)
        canvas *= 1 + cv2.resize(grain, (side, side), interpolation=cv2.INTER_CUBIC)[..., None]
    return np.clip(cv2.resize(canvas, (size, size), interpolation=cv2.INTER_AREA), 0, 255).astype(np.uint8)


def _leaf(rng: np.random.Generator, canvas: np.ndarray, centre: np.ndarray, radius: float, color: list) -> None:
    axes = (int(radius), int(radius * rng.uniform(0.4, 1)))
    cv2.ellipse(canvas, centre.astype(int).tolist(), axes, rng.uniform(0, 180), 0, 360, color, -1)


def _slab(rng: np.random.Generator, canvas: np.ndarray, centre: np.ndarray, radius: float, color: list) -> None:
    corners = cv2.boxPoints((centre.tolist(), (3 * radius, radius * rng.uniform(0.1, 1)), rng.uniform(0, 180)))
    cv2.fillConvexPoly(canvas, corners.astype(np.int32), color)


def _grating(rng: np.random.Generator, canvas: np.ndarray, centre: np.ndarray, radius: float, color: list) -> None:
    angle, period = rng.uniform(0, np.pi), rng.uniform(8, 24)
    along, across = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    middles = centre + np.arange(-2 * radius, 2 * radius, period)[:, None] * across
    lines = np.stack([middles - 2 * radius * along, middles + 2 * radius * along], 1)
    cv2.polylines(canvas, list(lines.astype(np.int32)), False, color, int(period / 3))


def _glyphs(rng: np.random.Generator, canvas: np.ndarray, centre: np.ndarray, radius: float, color: list) -> None:
    strokes = rng.integers(0, 3, (5, 4, 2)) * [0.35, 0.6] + np.arange(5)[:, None, None] * [1, 0]
    cv2.polylines(canvas, list((centre + radius * strokes).astype(np.int32)), False, color, int(1 + radius / 8))


_SHAPES = (_leaf, _slab, _grating, _glyphs)
