"""The stage that gives any size. Each new pixel is the mean, over its area, of the Bayesian interpolator's estimate.

It uses the paper's Gaussian prior, which suits a picture that is already smooth, and which can be solved along each
axis alone.
"""

import functools

import cv2
import jax
import numpy as np
from jax import Array
from scipy import sparse

from rawsr_jax import ops
from rawsr_jax.frame import Box
from rawsr_jax.ops.priors import GAUSSIAN_WIDTH

_FINE, _REACH = 32, 4  # parts of a pixel that are estimated, and pixels to each side that they are estimated from
# Undoing all of an old pixel's width sharpens its noise too, so an enlargement takes it as only so many new ones wide.
# With this prior, real edges at twice the size came out no softer than under Lanczos, and less ragged.
_FOOTPRINT, _PRIOR_WIDTH, _NOISE = 1.25, GAUSSIAN_WIDTH * _FINE, 1e-4


class Resize:
    """From one (height, width) to another."""

    def __init__(self, before: tuple[int, int], after: tuple[int, int]) -> None:
        self._weights = [_weights(old, new, _REACH) for old, new in zip(before, after)]
        self._areas = [_weights(old, new, 0) for old, new in zip(before, after)]
        self._rings = any(weights.min() < 0 for weights in self._weights)

    def needs(self, box: Box) -> Box:
        (top, bottom), (left, right) = (
            (int(used.min()), int(used.max()) + 1)
            for weights, start, length in zip(self._weights, (box.y, box.x), (box.height, box.width))
            for used in [weights.indices[weights.indptr[start] : weights.indptr[start + length]]]
        )
        return Box(left, top, right - left, bottom - top)

    def apply(self, pixels: np.ndarray, box: Box) -> np.ndarray:
        resized, white = self._applied(self._weights, pixels, box), 1
        if pixels.dtype.kind == "u":
            white = np.iinfo(pixels.dtype).max
            np.clip(np.add(resized, 0.5, out=resized), 0, white, out=resized)
        if self._rings and (full := pixels == white).any():  # an editor would tint a highlight that ringing had dimmed
            resized[self._applied(self._areas, full, box) > 0.999] = white
        return resized

    def _applied(self, matrices: list[sparse.csr_array], pixels: np.ndarray, box: Box) -> np.ndarray:
        source, values = self.needs(box), pixels.astype(np.float32)
        for weights, (start, length, first) in zip(
            matrices, ((box.y, box.height, source.y), (box.x, box.width, source.x))
        ):
            part = weights[start : start + length, first : first + len(values)]
            values = cv2.transpose((part @ values.reshape(len(values), -1)).reshape(length, values.shape[1], -1))
        return values


def _weights(old: int, new: int, reach: int) -> sparse.csr_array:
    """(new, old) weights along one axis. A `reach` of 0 takes each old pixel as flat."""
    edges = np.arange(new + 1) * old / new
    reach *= old % new != 0
    near = edges[:-1, None].astype(int) + np.arange(-reach, -(-old // new) + reach + 1)
    places, shares = _cumulative_response(reach, 2 * round(min(_FOOTPRINT * old / new, 1) * _FINE / 2))
    start, end = (np.interp(at[:, None] - near, places, shares) for at in (edges[:-1], edges[1:]))
    rows, columns = np.indices(near.shape)[0], near.clip(0, old - 1)
    values = ((end - start) * new / old).astype(np.float32)
    weights = sparse.csr_array((values.ravel(), (rows.ravel(), columns.ravel())), (new, old))
    weights.eliminate_zeros()
    return weights


@functools.cache
def _cumulative_response(reach: int, footprint: int) -> tuple[np.ndarray, np.ndarray]:
    """Places from an old pixel's left edge, and how much of its value the estimate puts to the left of each."""
    with jax.enable_x64():  # the Gaussian prior is ill-conditioned
        response = np.asarray(_solve(reach, footprint)).T[::-1].ravel() if reach else np.ones(_FINE)
    return np.arange(len(response) + 1) / _FINE - reach, np.append(0, response.cumsum()) / _FINE


@functools.partial(jax.jit, static_argnums=(0, 1))
def _solve(reach: int, footprint: int) -> Array:
    samples = ops.pixels(1, 2 * reach + 1) * _FINE + [0, (_FINE - footprint) // 2, 0]
    targets, prior = ops.pixels(1, _FINE) + [0, reach * _FINE, 0], ops.gaussian_prior(_PRIOR_WIDTH, 0)
    return ops.solve(prior, np.full((1, footprint), 1 / footprint), samples, targets, _NOISE, free_mean=True).weights
