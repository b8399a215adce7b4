"""The Bayesian solve for a sensor: the mosaic is in its sampling matrix, and the prior follows noise and edges.

The constants gave the best mean PSNR on simulated captures of training photographs.
"""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rawsr_jax.ops.bayes import convolve_packed, window_filter
from rawsr_jax.ops.cfa import depth_to_space, space_to_depth
from rawsr_jax.ops.color import linear_to_root, root_slope, root_to_linear
from rawsr_jax.ops.noise import noise_variance
from rawsr_jax.ops.priors import color_prior
from rawsr_jax.ops.steering import steering_filters, steering_shares, structure_tensor, window_mean
from rawsr_jax.runtime.hints import settle
from rawsr_jax.sampling import Sampling

# Noise variance over the prior's. Each place gets a blend of the two filters nearest to its own ratio.
_RATIOS = np.array([4e-3, 5e-2, 0.625])
_DETAIL_TO_PRIOR = 14.0  # the prior's variance, over that of the detail that it gives
_LEAST_DETAIL = 0.15  # of the noise variance
_CHROMA = 0.1  # the variance of colour in the prior, over that of brightness
_SQUEEZE = 0.95  # of the prior, along a perfectly straight edge
_SECANT = 0.7  # the squeeze at which the filter's slope is taken
_EDGE_RATIO = 1e-3  # at which the squeeze is solved: an edge stands far above the noise
_FAINT_EDGE = (6e-5, 12.0)  # squared gradient under which direction counts half: a constant, and times the noise
_CLEAR_OF_NOISE = 3.0  # deviations of the read noise by which values are lifted before their root is taken
_RANK = 6  # for each sample in a step. The further singular values are next to nothing


class SensorFilters(NamedTuple):
    """The solution for the most noise, and how it changes with each lower ratio and each of the prior's squeezes.

    A truncated SVD factors the changes, which halves the work.
    """

    smooth: Array  # (K, K, samples, outputs)
    changes: Array  # (K, K, samples, changes * rank)
    patterns: Array  # (rank, outputs) right singular vectors


def sensor_window(sampling: Sampling) -> tuple[tuple[int, int], int]:
    """The step and reach of a sensor's filters: its pattern, and enough of those to see 4 pixels each way."""
    return sampling.period, -(-4 // min(sampling.period))


def sensor_filters(sampling: Sampling) -> SensorFilters:
    """The sliding-window solutions that `restore_bayes` blends. They depend on the pattern and the optics alone."""
    step, reach = sensor_window(sampling)

    def solved(ratio: Array | float, *squeezes: Array) -> Array:
        prior = color_prior(sampling.channels, _CHROMA, *squeezes)
        return window_filter(prior, sampling, ratio, step=step, reach=reach, free_mean=True).weights

    plain = jax.vmap(solved)(jnp.asarray(_RATIOS))
    changes = plain[:-1] - plain[-1]
    if step == (2, 2):  # one direction does not hold across a larger pattern
        steering = steering_filters(functools.partial(solved, _EDGE_RATIO), _SECANT)
        changes = jnp.concatenate([changes, steering * _SQUEEZE / _SECANT])
    size, _, samples, outputs = plain[-1].shape
    patterns = jnp.linalg.svd(changes.reshape(-1, outputs), full_matrices=False)[2][: _RANK * samples]
    changes = jnp.einsum("fyxso,po->yxsfp", changes, patterns, precision="highest")
    return SensorFilters(plain[-1], changes.reshape(size, size, samples, -1), patterns)


def restore_bayes(values: Array, gains: Array, noise: Array, sampling: Sampling, filters: SensorFilters) -> Array:
    """(H, W, 1) mosaic or (H, W, C) values to (2H, 2W, C) times `gains`, less the filters' reach on each side."""
    step, reach = sensor_window(sampling)
    # A curve that bends within the noise's own spread would darken shadows, and the noisiest colour the most.
    color_gains, lift = gains, _CLEAR_OF_NOISE * jnp.sqrt(noise[1]) * gains.max()
    if sampling.cell:
        gains = jnp.tile(gains[np.array(sampling.cell)], np.array(values.shape[:2]) // step)[..., None]
    values, gains = settle([values, gains])
    (root,) = settle([linear_to_root(values * gains + lift)])
    variance = noise_variance(values, noise) * (gains * root_slope(root)) ** 2
    (noisy, *shares), packed = settle(_shares(root, variance, step, reach)), space_to_depth(root, *step)[None]
    smooth, changes = (convolve_packed(packed, weights)[0] for weights in (filters.smooth, filters.changes))
    parts = jnp.split(changes, changes.shape[-1] // len(filters.patterns), -1)
    detail = sum(share[..., None] * part for share, part in zip(shares, parts))
    estimate = smooth + jnp.matmul(detail, filters.patterns, precision="highest")
    linear, gains = root_to_linear(estimate) - lift, jnp.repeat(color_gains, 4 * step[0] * step[1])
    # The square of a mean root lacks the variance of the noise that was averaged away.
    linear += (
        noisy[..., None] * noise_variance(linear, noise * jnp.stack([gains, gains**2], -1)) * root_slope(estimate) ** 2
    )
    return depth_to_space(linear, 2 * step[0], 2 * step[1])


def _shares(root: Array, variance: Array, step: tuple[int, int], reach: int) -> list[Array]:
    """How much of each change each window takes, by its noise over its detail and by its structure tensor.

    The first is instead how much of the stated noise the window really has, up to all of it.
    """
    rows, columns = (slice(n // 2, n // 2 - n) for n in step)
    dy, dx = root[step[0] :, columns] - root[: -step[0], columns], root[rows, step[1] :] - root[rows, : -step[1]]
    taps = [np.repeat([math.comb(2 * reach - 1, i) for i in range(2 * reach)], size).tolist() for size in step]
    window = functools.partial(window_mean, taps=taps, step=step)  # binomial, over `2 * reach` steps each way
    tensor, variance = structure_tensor(dy, dx, window), window(settle([variance[rows, columns].mean(-1)])[0])
    energy = tensor[0]
    detail = jnp.maximum(energy / 4 - variance, _LEAST_DETAIL * variance) * 2 / min(step) + 1e-12
    position = jnp.log(variance / (_DETAIL_TO_PRIOR * detail) / _RATIOS[0] + 1e-9) / np.log(_RATIOS[1] / _RATIOS[0])
    position = jnp.clip(position, 0, len(_RATIOS) - 1)
    by_noise = [jnp.maximum(1 - jnp.abs(position - i), 0) for i in range(len(_RATIOS) - 1)]
    noisy = jnp.minimum(energy / (2 * variance + 1e-20), 1)  # noise alone gives twice what this needs
    return [noisy, *by_noise, *steering_shares(tensor, _FAINT_EDGE[0] + _FAINT_EDGE[1] * variance)]
