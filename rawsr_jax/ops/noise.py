"""Sensor noise. A noise level is (2,): the shot and read terms of variance = shot * value + read (equation 2)."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rawsr_jax.ops.jpeg import block_dct

_LEVELS = 16  # of brightness, at which noise is measured
_FLATTEST = 48  # one block in so many at each level is taken as free of texture


def noise_variance(signal: Array, noise: Array) -> Array:
    """The variance at each value of `signal`, which is in sensor units of 0..1."""
    return noise[..., 0] * jnp.maximum(signal, 0) + noise[..., 1]


def add_noise(key: Array, signal: Array, noise: Array) -> Array:
    """Add heteroscedastic Gaussian noise. Values below zero stay, as they do above a real black level."""
    return signal + jax.random.normal(key, signal.shape) * jnp.sqrt(noise_variance(signal, noise) + 1e-20)


def estimate_noise(blocks: Array) -> Array:
    """The noise level in (N, 8, 8) blocks of one colour each, in sensor units. N should be some thousands.

    At each brightness the blocks are ranked by their middle frequencies, and the flattest are measured by their highest
    ones, whose noise is independent of that ranking (after Ponomarenko et al.).
    """
    power, order = block_dct(blocks) ** 2, np.indices((8, 8)).sum(0)
    middle, high = ((power * band).sum((1, 2)) / band.sum() for band in ((order >= 2) & (order < 8), order >= 8))
    # Clipping at either end hides noise.
    clipped = (blocks.max((1, 2)) >= 1) | ((blocks == 0).mean((1, 2)) > 0.25)

    means = blocks.mean((1, 2))
    levels = jnp.argsort(means)[: len(blocks) // _LEVELS * _LEVELS].reshape(_LEVELS, -1)
    ranks = jnp.argsort(jnp.where(clipped, jnp.inf, middle)[levels], axis=1)
    flattest = jnp.take_along_axis(levels, ranks[:, : max(levels.shape[1] // _FLATTEST, 1)], 1)
    signal, variance, usable = means[flattest].mean(1), high[flattest].mean(1), ~clipped[flattest].any(1)

    shot, read = jnp.meshgrid(jnp.logspace(-8, -1, 113), jnp.logspace(-11, -2, 73), indexing="ij")
    candidates = jnp.stack([shot.ravel(), read.ravel()], -1)
    excess = jnp.log((variance + 1e-12) / noise_variance(signal, candidates[:, None]))
    # Texture can only add variance, so a level above the line costs little. Where the levels leave the two terms open,
    # a weak pull picks a ratio that cameras have, and with no level at all, the least noise.
    misfit = jnp.where(excess > 0, jnp.log1p((8 * excess) ** 2) / 64, excess**2)
    pull = 1e-3 * jnp.log(candidates[:, 1] / candidates[:, 0] / 3e-3) ** 2 + 1e-4 * jnp.log(candidates[:, 0])
    return candidates[jnp.argmin((misfit * usable).sum(1) + pull)]


def remove_hot_pixels(mosaic: Array, noise: Array, period: tuple[int, int] = (2, 2)) -> Array:
    """Replace sites that shine alone. A star survives, because the lens spreads it over the sites beside it.

    The (H, W) mosaic repeats after `period`; the result lacks one more than that on each side.
    """
    rows, columns = period
    value = mosaic[rows:-rows, columns:-columns]
    up, down = mosaic[: -2 * rows, columns:-columns], mosaic[2 * rows :, columns:-columns]
    left, right = mosaic[rows:-rows, : -2 * columns], mosaic[rows:-rows, 2 * columns :]
    highest = jnp.maximum(jnp.maximum(up, down), jnp.maximum(left, right))
    background = (up + down + left + right) / 4
    rise = value - background
    beside = jnp.maximum(jnp.maximum(rise[:-2, 1:-1], rise[2:, 1:-1]), jnp.maximum(rise[1:-1, :-2], rise[1:-1, 2:]))
    value, highest, background, rise = (x[1:-1, 1:-1] for x in (value, highest, background, rise))
    sigma = jnp.sqrt(noise_variance(background, noise))
    hot = (value > 2 * highest + 8 * sigma + 0.01) & (beside < 0.02 * rise + 4 * sigma)
    return jnp.where(hot, background, value)
