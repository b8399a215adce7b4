"""The windows of a frame from which it is measured. There is a fixed number, so one compilation serves every frame."""

from typing import NamedTuple

import cv2
import numpy as np

from rawsr_jax.frame import Frame

SIDE, GRID = 96, 11  # raw pixels a side, and patches along each side of the frame
_BLOCK = 48  # raw pixels a side, over which crispness is judged


class Patches(NamedTuple):
    """One window from each cell of a grid over the picture. Each starts where the frame's `sampling` does."""

    values: np.ndarray  # (N, 96, 96, 1 or C)
    corners: np.ndarray  # (N, 2) top and left in the frame's counts


def even_patches(frame: Frame) -> Patches:
    """Evenly spaced windows."""
    return _cut(frame, _even_corners(frame))


def crisp_patches(frame: Frame, even: Patches) -> Patches:
    """The window with the crispest detail in each cell, so that a small subject in focus is not missed."""
    crop = frame.crop
    if min(crop.height, crop.width) < GRID * _BLOCK:  # even ones then overlap, and miss nothing
        return even
    crispness, corners = _crispness(frame), []
    rows, columns = (np.array_split(np.arange(n), GRID) for n in crispness.shape)
    for down in rows:
        for across in columns:
            y, x = np.unravel_index(crispness[np.ix_(down, across)].argmax(), (len(down), len(across)))
            corners.append((down[y], across[x]))
    inside = np.clip(np.array(corners) * _BLOCK - (SIDE - _BLOCK) // 2, 0, [crop.height - SIDE, crop.width - SIDE])
    return _cut(frame, inside + (crop.y, crop.x))


def overlap(frame: Frame) -> float:
    """How many patches hold each pixel, where that is over one. Their evidence counts so much less."""
    return float(np.prod([max(GRID * SIDE / max(n, SIDE), 1) for n in (frame.crop.height, frame.crop.width)]))


def _even_corners(frame: Frame) -> np.ndarray:
    crop = frame.crop
    tops, lefts = (
        start + np.linspace(0, max(length - SIDE, 0), GRID).astype(int)
        for start, length in ((crop.y, crop.height), (crop.x, crop.width))
    )
    return np.array([(top, left) for top in tops for left in lefts])


def _cut(frame: Frame, corners: np.ndarray) -> Patches:
    origin = np.array(frame.origin)
    corners = (corners - origin) // frame.period * frame.period + origin
    return Patches(np.stack([frame.window(top, left, SIDE, SIDE) for top, left in corners.tolist()]), corners)


def _crispness(frame: Frame) -> np.ndarray:
    """For each block, the energy of the second differences times its ratio to that of the first, at one green site."""
    (left, top, width, height), (rows, columns) = frame.crop, frame.period
    cell = frame.cell_at(top, left)
    y, x = np.argwhere(np.array(cell) == 1)[0] if cell else (0, 0)
    green = frame.counts[top + y : top + height : rows, left + x : left + width : columns, frame.counts.shape[2] // 2]
    size = (width // _BLOCK, height // _BLOCK)

    def energies(band: np.ndarray) -> np.ndarray:
        root = np.sqrt(
            np.maximum((band - frame.black.mean(dtype="f4")) / np.float32(frame.span.max()), 0) + np.float32(0.01)
        )
        bend, slope = cv2.Laplacian(root, -1), cv2.morphologyEx(root, cv2.MORPH_GRADIENT, np.ones((3, 3), "u1"))
        return cv2.resize(
            np.stack([(d * d).mean(0) for d in (bend, slope)]), (size[0], 2), interpolation=cv2.INTER_AREA
        )

    green = green[:, : size[0] * _BLOCK // columns]
    bend, slope = np.stack([energies(band) for band in np.split(green[: size[1] * _BLOCK // rows], size[1])], 1)
    return bend * bend / (slope + 1e-12)
