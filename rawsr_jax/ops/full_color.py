"""What happens to a capture that is stored without a mosaic. A `history` is an index in `HISTORIES`."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rawsr_jax.ops.ahd import demosaic_ahd
from rawsr_jax.ops.blur import binomial
from rawsr_jax.ops.cfa import rgb_to_mosaic
from rawsr_jax.ops.conditions import HISTORIES
from rawsr_jax.ops.jpeg import jpeg_round_trip
from rawsr_jax.ops.noise import noise_variance

MERGED, DEMOSAICED, REDUCED, MONOCHROME = range(len(HISTORIES))
_LOSSY = 0.2  # share of captures in colour that are stored as a lossy DNG


def with_resampling(key: Array, kernel: Array, radius: Array, history: Array) -> Array:
    """A (K, K, 3) kernel as a history leaves it.

    Half of the reduced captures went through a filter with negative lobes, such as Lanczos's, which gives back up to
    all the contrast that a disk of `radius` took. A monochrome sensor has one blur.
    """
    lobe = jnp.maximum(jax.random.uniform(key, minval=-1), 0) * (radius**2 / 4 + 0.1) / 8 * (history == REDUCED)
    for axis in (0, 1):
        kernel += lobe * (2 * kernel - jnp.roll(kernel, 2, axis) - jnp.roll(kernel, -2, axis))
    return jnp.where(history == MONOCHROME, kernel[..., 1:2], kernel)


def as_stored(key: Array, signal: Array, noise: Array, history: Array) -> Array:
    """(H, W, 3) clean sensor values, with the noise, the demosaicing and the compression of a history."""
    noise_key, choice_key, shift_key = jax.random.split(key, 3)
    spread, luck, quality = jax.random.uniform(choice_key, (3,))
    white = jax.random.normal(noise_key, signal.shape)
    # Merging resamples each frame of a burst, which makes neighbours' noise alike. Its variance is kept.
    share = jnp.maximum(2 * spread - 1, 0) * (history == MERGED)
    variance = (1 - share) ** 2 + share * (1 - share) / 2 + (share * 3 / 8) ** 2
    grain = (white + share * (binomial(white, same=True) - white)) / jnp.sqrt(variance)
    sensed = values = jnp.minimum(signal + grain * jnp.sqrt(noise_variance(signal, noise) + 1e-20), 1)

    means = signal.mean((0, 1)) + 1e-3
    balance = jnp.maximum(means.min() / means, 0.3)  # the grey world's, and at most 1
    demosaiced = demosaic_ahd(rgb_to_mosaic(values * balance).clip(0, 1), np.eye(3)) / balance
    values = jnp.where(history == DEMOSAICED, demosaiced, values)

    shift = jax.random.randint(shift_key, (2,), 0, 8)  # a picture's crop does not start on a JPEG block
    encoded = jnp.roll(jnp.sqrt(jnp.maximum(values, 0)), shift, (0, 1))
    decoded = jpeg_round_trip(encoded, 88 + (11 * quality).astype(int), subsampling=(1, 1))
    values = jnp.where(luck < _LOSSY, jnp.roll(decoded, -shift, (0, 1)) ** 2, values)
    return jnp.where(history == MONOCHROME, sensed[..., 1:2], values)
