"""A small full-colour copy of a frame, from which its look and exposure are judged."""

import math

import cv2
import numpy as np

from rawsr_jax import ops
from rawsr_jax.frame import Frame

_SIZE = 640  # pixels along the longer side, at most
_TOE = 0.004  # keeps noise below black from being cut off


def overview(frame: Frame) -> np.ndarray:
    """(h, w, C) float32 sensor values, without the frame's shading, in square pixels, spanning the frame's crop.

    The averages are of square roots, since a camera reduces its picture after a curve, which darkens fine texture.
    """
    (left, top, width, height), (rows, columns) = frame.crop, frame.period
    unit = math.lcm(rows, columns)
    block = unit * max(min(math.ceil(max(height, width) / _SIZE / unit), min(height, width) // unit), 1)

    def band(start: int) -> np.ndarray:
        values = frame.window(start, left, block, width // block * block)
        lifted = np.maximum(values + np.float32(_TOE), 0)
        roots = np.sqrt(lifted).reshape(block // rows, -1).mean(0)
        return np.einsum("ybnxc->ybxc", roots.reshape(rows, -1, block // columns, columns, values.shape[-1]))

    means = np.stack([band(start) for start in range(top, top + height - block + 1, block)]) / (block // columns)

    size = (max(round(width * frame.stretch[1] / block), 1), max(round(height * frame.stretch[0] / block), 1))
    across, down = width / block / size[0], height / block / size[1]
    cell, total, shares = (
        frame.cell_at(top, left),
        np.zeros((*size[::-1], frame.channels), np.float32),
        np.zeros(frame.channels),
    )
    for y, x, plane in np.ndindex(rows, columns, frame.counts.shape[2]):
        # A site's mean lies off its block's centre by its place in the pattern.
        to_source = [[across, 0, (across - 1) / 2 - (x - (columns - 1) / 2) / block],
                     [0, down, (down - 1) / 2 - (y - (rows - 1) / 2) / block]]  # fmt: skip
        flags, color = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, cell[y][x] if cell else plane
        values = np.ascontiguousarray(means[:, y, :, x, plane])
        total[..., color] += cv2.warpAffine(
            values, np.array(to_source), size, flags=flags, borderMode=cv2.BORDER_REPLICATE
        )
        shares[color] += 1
    return np.square(total / shares.astype(np.float32)) - np.float32(_TOE)


def shaded(frame: Frame, values: np.ndarray) -> np.ndarray:
    """(h, w, C) sensor values that span the frame's crop, on the scale at which the frame is rendered."""
    scaled = values * frame.shading_at(*((np.arange(n) + 0.5) / n for n in values.shape[:2]))
    gains = frame.gains.astype(np.float32)
    return scaled if frame.white == 1 else ops.lift_to_white(scaled * gains, frame.white) / gains


def render_overview(
    values: np.ndarray, gains: np.ndarray, matrix: np.ndarray, gamma: float | None = None
) -> np.ndarray:
    """(h, w, 3) neutral rendering of (h, w, C) sensor values."""
    planes = [values[..., c] * np.float32(gain) for c, gain in enumerate(gains)]
    return np.stack(ops.render_planes(planes, matrix.astype(np.float32), gamma), -1)
