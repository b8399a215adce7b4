"""Scores for one (H, W, C) image in 0..1."""

import jax.numpy as jnp
import numpy as np
from jax import Array

CONVENTION = "PSNR and SSIM (Gaussian window, sigma 1.5) on sRGB in 0..1, no border removed, averaged per image"


def psnr(image: Array, truth: Array) -> Array:
    """Peak signal-to-noise ratio in dB, over all pixels and channels."""
    return -10 * jnp.log10(jnp.mean((image - truth) ** 2))


def normalized_mse(image: Array, truth: Array) -> Array:
    """Squared error over the truth's energy (the interpolation paper's equation 4)."""
    return jnp.sum((image - truth) ** 2) / jnp.sum(truth**2)


def ssim(image: Array, truth: Array) -> Array:
    """Structural similarity (Wang et al. 2004) over every whole 11x11 Gaussian window, averaged over channels."""
    mean_a, mean_b = _window_mean(image), _window_mean(truth)
    variances = _window_mean(image**2 + truth**2) - mean_a**2 - mean_b**2
    covariance = _window_mean(image * truth) - mean_a * mean_b
    luminance = (2 * mean_a * mean_b + 0.01**2) / (mean_a**2 + mean_b**2 + 0.01**2)
    return jnp.mean(luminance * (2 * covariance + 0.03**2) / (variances + 0.03**2))


def _window_mean(image: Array) -> Array:
    taps = np.exp(-(np.arange(-5, 6) ** 2) / (2 * 1.5**2))
    for _ in range(2):
        rows = len(image) - 10
        image = jnp.asarray(sum(tap * image[i : i + rows] for i, tap in enumerate(taps / taps.sum()))).swapaxes(0, 1)
    return image
