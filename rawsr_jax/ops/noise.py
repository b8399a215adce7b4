"""Sensor noise. A noise level is (2,): the shot and read terms of variance = shot * value + read (equation 2)."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.fft import dctn

from rawsr_jax.ops.color import linear_to_root, root_slope

_LEVELS = 16  # of brightness, at which noise is measured
_FLATTEST = 48  # one block in so many at each level is taken as free of texture
_MEDIAN_POWER, _SPARSE = 0.455, 0.55  # a Gaussian's median power over its mean; a share of that beyond chance
_NEAR = 0.25  # share of the variance. Real raws with plain areas keep most levels within half of this
_WHITE = 0.75  # least power at high over middle frequencies for noise. Texture has a half or less


def noise_variance(signal: Array, noise: Array) -> Array:
    """The variance at each value of `signal`, which is in sensor units of 0..1."""
    return noise[..., 0] * jnp.maximum(signal, 0) + noise[..., 1]


def root_noise(balanced: Array, gain: Array, noise: Array) -> Array:
    """The standard deviation, in `linear_to_root`'s units, at sensor values that have been multiplied by `gain`."""
    return jnp.sqrt(noise_variance(balanced / gain, noise)) * gain * root_slope(linear_to_root(balanced))


def add_noise(key: Array, signal: Array, noise: Array) -> Array:
    """Add heteroscedastic Gaussian noise. Values below zero stay, as they do above a real black level."""
    return signal + jax.random.normal(key, signal.shape) * jnp.sqrt(noise_variance(signal, noise) + 1e-20)


def estimate_noise(blocks: Array) -> Array:
    """The noise level in (N, 8, 8) blocks of one colour each, in sensor units. N should be some thousands.

    At each brightness the blocks are ranked by their middle frequencies, and the flattest are measured by their highest
    ones, whose noise is independent of that ranking (after Ponomarenko et al.).
    """
    signal, variance, usable, white = _flattest(blocks)
    # Lossy compression erases the highest frequencies at some levels. Where most are white, the rest are left out.
    usable &= white | ~noise_is_plain(blocks)
    shot, read = jnp.meshgrid(jnp.logspace(-8, -1, 113), jnp.logspace(-13, -2, 89), indexing="ij")
    candidates = jnp.stack([shot.ravel(), read.ravel()], -1)
    excess = jnp.log((variance + 1e-12) / noise_variance(signal, candidates[:, None]))
    # Texture can only add variance, so a level above the line costs little. Where the levels leave the two terms open,
    # a weak pull picks a ratio that cameras have, and with no level at all, the least noise.
    misfit = jnp.where(excess > 0, jnp.log1p((8 * excess) ** 2) / 64, excess**2)
    pull = 1e-3 * jnp.log(candidates[:, 1] / candidates[:, 0] / 3e-3) ** 2 + 1e-4 * jnp.log(candidates[:, 0])
    return candidates[jnp.argmin((misfit * usable).sum(1) + pull)]


def noise_is_plain(blocks: Array) -> Array:
    """Whether `estimate_noise` finds white noise at most levels. If not, it may take texture for noise."""
    _, _, usable, white = _flattest(blocks)
    return 2 * (white & usable).sum() >= usable.sum()


def noise_is_floor(blocks: Array, noise: Array) -> Array:
    """Whether most levels of brightness bear out a noise level. Texture does not follow brightness so closely."""
    signal, variance, usable, _ = _flattest(blocks)
    near = jnp.abs(variance / noise_variance(signal, noise) - 1) < _NEAR
    return 2 * (near & usable).sum() > usable.sum()


def _flattest(blocks: Array) -> tuple[Array, Array, Array, Array]:
    """At each level, the flattest blocks' mean and noise variance, and whether they are unclipped, and white."""
    power, order = dctn(blocks, axes=(1, 2), norm="ortho") ** 2, np.indices((8, 8)).sum(0)
    middle, high = ((power * band).sum((1, 2)) / band.sum() for band in ((order >= 2) & (order < 8), order >= 8))
    # Clipping at either end hides noise.
    clipped = (blocks.max((1, 2)) >= 1) | ((blocks == 0).mean((1, 2)) > 0.25)

    means = blocks.mean((1, 2))
    levels = jnp.argsort(means)[: len(blocks) // _LEVELS * _LEVELS].reshape(_LEVELS, -1)
    ranks = jnp.argsort(jnp.where(clipped, jnp.inf, middle)[levels], axis=1)
    flattest = jnp.take_along_axis(levels, ranks[:, : max(levels.shape[1] // _FLATTEST, 1)], 1)
    signal, variance = means[flattest].mean(1), high[flattest].mean(1)
    # A fine weave or ruling aliases to a few frequencies, where noise fills them all.
    by_median = jnp.median(power[flattest][..., order >= 8], (1, 2)) / _MEDIAN_POWER
    sparse = by_median < _SPARSE * variance
    white = (variance > _WHITE * middle[flattest].mean(1)) & ~sparse
    return signal, jnp.where(sparse, by_median, variance), ~clipped[flattest].any(1), white
