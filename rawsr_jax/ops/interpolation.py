"""The Bayesian interpolator for one (H, W) plane: by separate blocks, as in the paper, or by a sliding window."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from rawsr_jax.ops.bayes import Prior, apply_filter, solve, window_filter
from rawsr_jax.ops.color import Values, namespace
from rawsr_jax.sampling import Sampling, pixels

WINDOW_STEP = (2, 2)
"""The window moves two samples at a time, which gives its convolution enough channels to run well."""


def interpolate_blocks(
    plane: Array, prior: Prior, sampling: Sampling, noise: ArrayLike = 0.0, *, block: int = 16
) -> Array:
    """Equation 3 on each `block` x `block` of samples alone. Those at the far edges may be smaller.

    The prior has zero mean, and `noise` is a variance relative to it.
    """
    ratio = sampling.ratio

    def region(part: Array) -> Array:
        rows, columns = min(block, part.shape[0]), min(block, part.shape[1])
        samples, targets = sampling.samples(rows, columns), pixels(rows * ratio, columns * ratio)
        weights = solve(prior, np.array(sampling.footprint), samples, targets, noise).weights
        weights, blocks = (
            weights.reshape(rows * ratio, -1, rows, columns),
            part.reshape(-1, rows, part.shape[1] // columns, columns),
        )
        return jnp.einsum("YXyx,iyjx->iYjX", weights, blocks, precision="highest").reshape(len(part) * ratio, -1)

    def whole_and_rest(length: int) -> list[slice]:
        cut = length // block * block
        return [part for part in (slice(0, cut), slice(cut, length)) if part.start < part.stop]

    return jnp.block(
        [[region(plane[y, x]) for x in whole_and_rest(plane.shape[1])] for y in whole_and_rest(len(plane))]
    )


def interpolate_window(
    plane: Array, prior: Prior, sampling: Sampling, noise: ArrayLike = 0.0, *, reach: int = 4, free_mean: bool = False
) -> Array:
    """The whole-image solution, nearly, in linear time: a window that sees `2 * reach` samples to each side."""
    (height, width), ratio = plane.shape, sampling.ratio
    extension = extension_weights(prior, sampling, noise, plane.shape, reach=reach, free_mean=free_mean)
    top, bottom, left, right = border_strips(plane, extension)
    padded = jnp.block([[top], [left, plane, right], [bottom]])[1:, 1:]
    padded = padded[: len(padded) // 2 * 2, : padded.shape[1] // 2 * 2, None]
    weights = window_filter(prior, sampling, noise, step=WINDOW_STEP, reach=reach, free_mean=free_mean).weights
    return apply_filter(padded, weights, step=WINDOW_STEP, ratio=ratio)[: height * ratio, : width * ratio, 0]


def extension_weights(
    prior: Prior, sampling: Sampling, noise: ArrayLike, shape: tuple[int, ...], *, reach: int, free_mean: bool = False
) -> Array:
    """(h + 2d, w + 2d, h, w) weights that predict the samples in and around a window of a plane, to d = 2 reach + 1.

    The estimate is linear, so padding a plane with these predictions makes the filter right at the borders too.
    """
    depth = 2 * reach + 1
    rows, columns = (min(length, 2 * depth - 1) for length in shape[:2])
    around = sampling.samples(rows + 2 * depth, columns + 2 * depth) - np.array([depth, depth, 0]) * sampling.ratio
    samples, footprint = sampling.samples(rows, columns), np.array(sampling.footprint)
    weights = solve(prior, footprint, samples, around, noise, free_mean=free_mean, sampled=True).weights
    return weights.reshape(rows + 2 * depth, columns + 2 * depth, rows, columns)


def border_strips(
    plane: Values, extension: Values, prepare: Callable[[Values], Values] = lambda rim: rim
) -> tuple[Values, Values, Values, Values]:
    """Predicted samples above and below a plane, (d, W + 2d) each, and to its left and right, (H, d) each.

    Only the rim is read, through `prepare`, which may turn a rim with channels into one plane.
    """
    xp, depth = namespace(plane), (len(extension) - extension.shape[2]) // 2
    options = {"precision": "highest"} if xp is jnp else {"optimize": True}

    def strip(near: Values, weights: Values) -> Values:
        """The window slides along the edge, and stops at the corners."""
        near, width, size = prepare(near), near.shape[1], weights.shape[3]
        first = xp.einsum("dxij,ij->dx", weights[:, : depth + size // 2], near[:, :size], **options)
        windows = near[:, np.add.outer(np.arange(width - size + 1), np.arange(size))]
        middle = xp.einsum("dij,ixj->dx", weights[:, depth + size // 2], windows, **options)
        last = xp.einsum("dxij,ij->dx", weights[:, depth + size // 2 + 1 :], near[:, -size:], **options)
        return xp.concatenate([first, middle, last], 1)

    def both(image: Values, weights: Values) -> tuple[Values, Values]:
        return strip(image[: weights.shape[2]], weights[:depth]), strip(image[-weights.shape[2] :], weights[-depth:])

    left, right = (side.T[depth:-depth] for side in both(plane.swapaxes(0, 1), extension.transpose(1, 0, 3, 2)))
    return *both(plane, extension), left, right
