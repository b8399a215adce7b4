"""The part of the Gaussian prior's solution that no window can see.

Multiplied out, (G + b) along y times (G + b) along x is a local field, plus a level for each row, one for each column
and one for the whole image. The levels are solved here, along single lines, and the window takes what is left.
"""

from typing import Any, NamedTuple

import numpy as np

from rawsr_jax import ops
from rawsr_jax.ops.priors import GAUSSIAN_FLOOR, gaussian_curve

_REACH = 16  # output pixels, beyond which G is under float64's precision


class Lines(NamedTuple):
    """The (H, C) and (W, C) levels of the result's rows and columns."""

    rows: Any
    columns: Any

    def within(self, top: int, left: int, size: int) -> Lines:
        """Those of a square, which may reach past the end."""
        parts = (self.rows[top : top + size], self.columns[left : left + size])
        return Lines(*(np.pad(part, ((0, size - len(part)), (0, 0))).astype(np.float32) for part in parts))


def split_lines(
    samples: np.ndarray, mean: np.ndarray, ratios: np.ndarray, sampling: ops.Sampling
) -> tuple[np.ndarray, Lines]:
    """(H, W, C) float32 samples without their levels, and those levels. `ratios` (C,) are noise over the prior."""
    local, axis = samples.astype(np.float32), _Axis(sampling)
    rows, columns = (np.empty((n * sampling.ratio, len(mean))) for n in samples.shape[:2])
    for c, noise in enumerate(ratios):
        for plane, levels, floor in ((local[..., c], rows, GAUSSIAN_FLOOR), (local[..., c].T, columns, 0)):
            # Each line's best mean has the level in it, with a little of the local field and of the noise.
            weights = axis.solve(np.ones(plane.shape[1]), noise / axis.between.sum(), 0)
            total, means = weights.sum(), np.einsum("yx,x->y", plane, weights / weights.sum()) - mean[c]
            variance = GAUSSIAN_FLOOR + 1 / total
            shares = axis.solve(means, noise * (weights @ weights) / total**2 / variance, floor)
            shares *= GAUSSIAN_FLOOR / variance
            levels[:, c] = axis.spread(shares) + floor * shares.sum()
            plane -= (levels[:, c].reshape(-1, sampling.ratio)[:, : len(axis.taps)] @ axis.taps)[:, None]
    return local, Lines(rows, columns)


class _Axis:
    """G along one line, where its system is banded."""

    def __init__(self, sampling: ops.Sampling) -> None:
        self.ratio, self.taps = sampling.ratio, np.sum(sampling.footprint, 0)
        self.to_pixels = np.convolve(gaussian_curve(np.arange(-_REACH, _REACH + 1)), self.taps)
        to_samples = np.convolve(self.to_pixels, self.taps)
        self.between = to_samples[len(to_samples) // 2 % self.ratio :: self.ratio]

    def solve(self, values: np.ndarray, noise: float, floor: float) -> np.ndarray:
        """(Q (G + floor) Q' + noise)^-1 values."""
        from scipy.linalg import solveh_banded  # slow to import, and no other prior needs it

        bands = self.between[len(self.between) // 2 :][: len(values), None].repeat(len(values), 1)
        bands[0] += noise
        plain, ones = solveh_banded(bands, np.stack([values, np.ones(len(values))], 1), lower=True).T
        return plain - ones * floor * plain.sum() / (1 + floor * ones.sum())

    def spread(self, shares: np.ndarray) -> np.ndarray:
        """G Q' shares."""
        return np.convolve(np.kron(shares, np.eye(self.ratio)[0]), self.to_pixels)[_REACH:][: len(shares) * self.ratio]
