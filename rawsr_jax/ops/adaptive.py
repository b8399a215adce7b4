"""The `bayes` raw engine: the Bayesian solve with the mosaic in its sampling matrix, adapted to the local noise."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rawsr_jax.ops.bayes import Sampling, convolve_packed, window_filter
from rawsr_jax.ops.cfa import depth_to_space, space_to_depth
from rawsr_jax.ops.color import linear_to_root, root_slope, root_to_linear
from rawsr_jax.ops.noise import noise_variance
from rawsr_jax.ops.priors import color_prior

# Noise variance over the prior's. Each place gets a blend of the two filters nearest to its own ratio.
_RATIOS = np.array([4e-3, 5e-2, 0.625])
_DETAIL_TO_PRIOR = 14.0  # the prior's variance, over that of the detail that it gives
_LEAST_DETAIL = 0.15  # of the noise variance


def sensor_window(sampling: Sampling) -> tuple[tuple[int, int], int]:
    """The step and reach of a sensor's filters: its pattern, and enough of those to see 4 pixels each way."""
    step = (len(sampling.cell), len(sampling.cell[0])) if sampling.cell else (2, 2)
    return step, -(-4 // min(step))


def sensor_filters(sampling: Sampling) -> Array:
    """A bank of sliding-window solutions for `restore_bayes`. It depends on the pattern alone."""
    step, reach = sensor_window(sampling)
    prior = color_prior(sampling.channels)
    return jax.vmap(lambda r: window_filter(prior, sampling, r, step=step, reach=reach, free_mean=True))(
        _RATIOS
    ).weights


def restore_bayes(values: Array, gains: Array, noise: Array, sampling: Sampling, filters: Array) -> Array:
    """(H, W, 1) mosaic or (H, W, C) values to (2H, 2W, C) times `gains`, less the filters' reach on each side.

    Noise grows with the signal and detail varies, so their ratio is measured in each window.
    """
    step, reach = sensor_window(sampling)
    colors = np.ravel(sampling.cell) if sampling.cell else np.arange(sampling.channels).repeat(step[0] * step[1])
    packed, gains = space_to_depth(values, *step), gains[colors]
    root = linear_to_root(packed * gains)
    variance = (noise_variance(packed, noise) * (gains * root_slope(root)) ** 2).mean(-1)[:-1, :-1]
    corner = root[:-1, :-1]
    energy = ((root[1:, :-1] - corner) ** 2 + (root[:-1, 1:] - corner) ** 2).mean(-1) / 4
    variance, energy = _window_mean(variance, 2 * reach), _window_mean(energy, 2 * reach)
    detail = jnp.maximum(energy - variance, _LEAST_DETAIL * variance) * 2 / min(step) + 1e-12
    position = jnp.log(variance / (_DETAIL_TO_PRIOR * detail) / _RATIOS[0] + 1e-9) / np.log(_RATIOS[1] / _RATIOS[0])
    position = jnp.clip(position, 0, len(_RATIOS) - 1)[..., None]
    estimate = sum(
        jnp.maximum(1 - jnp.abs(position - i), 0) * convolve_packed(root[None], filters[i])[0]
        for i in range(len(_RATIOS))
    )
    return depth_to_space(root_to_linear(jnp.asarray(estimate)), 2 * step[0], 2 * step[1])


def _window_mean(plane: Array, size: int) -> Array:
    rows, columns = plane.shape[0] - size + 1, plane.shape[1] - size + 1
    plane = jnp.asarray(sum(plane[i : i + rows] for i in range(size)))
    return jnp.asarray(sum(plane[:, i : i + columns] for i in range(size))) / size**2
