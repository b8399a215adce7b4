"""The Bayesian estimate f = Cf Q' (Q Cf Q' + Cn)^-1 g, for any stationary prior and any periodic sampling.

Positions and distances are in high-resolution pixels.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from rawsr_jax.ops.cfa import depth_to_space, space_to_depth
from rawsr_jax.sampling import Sampling, pixels

Prior = Callable[[Array, Array], Array]
"""(dy, dx), which broadcast, to the (..., C, C) covariance between the channels of two pixels that far apart."""


class Posterior(NamedTuple):
    """`weights` (T, N) turn samples into estimates, and `variance` (T,) is each estimate's."""

    weights: Array
    variance: Array


def covariances(
    prior: Prior, footprint: np.ndarray, samples: np.ndarray, targets: np.ndarray, *, sampled: bool = False
) -> tuple[Array, Array, Array]:
    """Q Cf Q' (N, N), Cf Q' (T, N) and the diagonal of Cf (T,), read from tables by distance.

    With `sampled` the targets are further samples, and not pixels.
    """
    reach = np.ptp(np.concatenate([samples, targets])[:, :2], axis=0)
    extra = np.array(footprint.shape) - 1
    dy, dx = (jnp.arange(-n, n + 1, dtype=float) for n in reach + extra)
    pixel_to_pixel = prior(dy[:, None], dx[None, :])
    pixel_to_sample = _correlate(pixel_to_pixel, footprint[::-1, ::-1])
    sample_to_sample = _correlate(pixel_to_sample, footprint)

    def between(table: Array, a: np.ndarray, b: np.ndarray) -> Array:
        (ay, ax, ac), (by, bx, bc) = jnp.asarray(a).T[:, :, None], jnp.asarray(b).T
        return table[ay - by + reach[0], ax - bx + reach[1], ac, bc]

    own = jnp.diagonal(sample_to_sample[tuple(reach)] if sampled else pixel_to_pixel[tuple(reach + extra)])
    cross = between(sample_to_sample if sampled else pixel_to_sample, targets, samples)
    return between(sample_to_sample, samples, samples), cross, own[targets[:, 2]]


def solve(
    prior: Prior,
    footprint: np.ndarray,
    samples: np.ndarray,
    targets: np.ndarray,
    noise: ArrayLike = 0.0,
    *,
    free_mean: bool = False,
    sampled: bool = False,
) -> Posterior:
    """The interpolation paper's equation 3, for `targets` (T, 3) given `samples` (N, 3), each as y, x and channel.

    `noise` is a variance, or one for each sample. With `free_mean` each channel's mean is unknown instead of zero: the
    limit of a large constant in the prior, under which a flat field stays exactly flat.
    """
    system, cross, own = covariances(prior, footprint, samples, targets, sampled=sampled)
    system += jnp.diag(jnp.broadcast_to(jnp.asarray(noise), len(samples)))
    if free_mean:
        channels = np.unique(samples[:, 2])
        belongs, wanted = (1.0 * (points[:, 2:] == channels) for points in (samples, targets))
        system = jnp.block([[system, jnp.asarray(belongs)], [jnp.asarray(belongs.T), jnp.zeros((len(channels),) * 2)]])
        cross = jnp.concatenate([cross, wanted], 1)
    weights = _solve_symmetric(system, cross.T).T
    return Posterior(weights[:, : len(samples)], jnp.maximum(own - (weights * cross).sum(1), 0))


def window_filter(
    prior: Prior, sampling: Sampling, noise: ArrayLike, *, step: tuple[int, int], reach: int, free_mean: bool = False
) -> Posterior:
    """The sliding-window solution as one convolution, for `apply_filter`, and the variance of each of its outputs.

    The window moves by `step` sensor pixels, a whole number of the sampling's cells, and sees `reach` steps to each
    side. `noise` is a variance, or one for each channel.
    """
    size, (rows, columns), ratio = 2 * reach + 1, step, sampling.ratio
    samples = sampling.samples(size * rows, size * columns)
    targets = pixels(rows * ratio, columns * ratio, sampling.channels) + [
        reach * rows * ratio,
        reach * columns * ratio,
        0,
    ]
    variance = jnp.broadcast_to(jnp.asarray(noise), sampling.channels)[samples[:, 2]]
    weights, spread = solve(prior, np.array(sampling.footprint), samples, targets, variance, free_mean=free_mean)
    weights = weights.reshape(rows * ratio, columns * ratio, sampling.channels, size, rows, size, columns, -1)
    kernel = jnp.einsum("YXChywxc->hwcyxCYX", weights).reshape(size, size, -1, len(targets))
    return Posterior(kernel, spread.reshape(-1, sampling.channels).T.ravel())


def apply_filter(image: Array, weights: Array, *, step: tuple[int, int], ratio: int) -> Array:
    """Slide a `window_filter` over (H, W, C) samples. The result lacks the filter's reach on each side."""
    estimate = convolve_packed(space_to_depth(image, *step)[None], weights)[0]
    return depth_to_space(estimate, step[0] * ratio, step[1] * ratio)


def convolve_packed(packed: Array, weights: Array) -> Array:
    """(B, H, W, C) under (K, K, C, D) weights, wherever they fit whole, at full precision."""
    (batch, height, width, channels), size, outputs = packed.shape, len(weights), weights.shape[-1]
    # XLA runs twice as fast with enough outputs, so two columns go at a time.
    if outputs < 32 and width % 2 == 0 and size % 2:
        shifted = [jnp.pad(weights, ((0, 0), (shift, 1 - shift), (0, 0), (0, 0))) for shift in (0, 1)]
        weights = jnp.stack(shifted, -2).reshape(size, -1, 2 * channels, 2 * outputs)
        packed = packed.reshape(batch, height, -1, 2 * channels)
    layout = ("NHWC", "HWIO", "NHWC")
    result = jax.lax.conv_general_dilated(
        packed, weights, (1, 1), "VALID", dimension_numbers=layout, precision="highest"
    )
    return result.reshape(batch, height - size + 1, width - size + 1, outputs)


def _solve_symmetric(system: Array, right: Array) -> Array:
    """One system at a time, also under `vmap`. A batch waits on XLA's own threads, so two can hang two cores."""
    in_turn = jax.custom_batching.sequential_vmap(jnp.linalg.solve)
    return jax.lax.custom_linear_solve(
        lambda x: jnp.matmul(system, x, precision="highest"), right, lambda _, b: in_turn(system, b), symmetric=True
    )


def _correlate(table: Array, kernel: np.ndarray) -> Array:
    """Slide `kernel` over the first two axes, wherever it fits whole."""
    rows, columns = np.array(table.shape[:2]) - kernel.shape + 1
    windows = table[np.add.outer(np.arange(len(kernel)), np.arange(rows))]
    windows = windows[:, :, np.add.outer(np.arange(kernel.shape[1]), np.arange(columns))]
    return jnp.einsum("ij,iyjxab->yxab", kernel, windows, precision="highest")
