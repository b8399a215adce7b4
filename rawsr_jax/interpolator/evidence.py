"""Choosing an image's prior and noise from the image alone, by marginal likelihood."""

import functools
from typing import NamedTuple

import jax
import numpy as np

from rawsr_jax import ops

EXPONENTS = (0.8, 1.2, 1.6)
_BLOCK, _GRID = 8, 20  # pixels a side, and blocks along each side of the image
_SCALES = np.logspace(-9, -0.5, 18, dtype=np.float32)  # of the image's range, squared
_SIGMAS = np.append(0, np.logspace(-3, -0.3, 30)).astype(np.float32)  # of its range


class Evidence(NamedTuple):
    """Independent colour components, each a `power_prior` times its scale, under white noise."""

    basis: np.ndarray  # (C, C), a component in each row, the strongest first
    exponent: float
    scales: np.ndarray  # (C,)
    sigma: float
    extent: float  # the range of the values


def weigh_evidence(image: np.ndarray, sampling: ops.Sampling, sigma: float | None) -> Evidence:
    """Fit (H, W, C) samples; the noise too unless `sigma` gives it.

    Each block has a contrast of its own, which is summed out. Noise is then what even the calmest blocks have.
    """
    blocks, shows_noise = _blocks(image)
    (_, rows, columns, channels), extent = blocks.shape, float(np.ptp(blocks))
    if extent == 0 or rows * columns < 4:
        return Evidence(np.eye(channels), EXPONENTS[0], np.ones(channels), sigma or 0.0, extent or 1.0)
    most = shows_noise * _most_noise(blocks, extent) / extent
    blocks = (blocks - blocks.mean((1, 2), keepdims=True)).reshape(len(blocks), -1, channels) / extent
    strengths, basis = np.linalg.eigh(np.einsum("bnc,bnd->cd", blocks, blocks, optimize=True))
    basis, live = basis.T[::-1], strengths[::-1] > 1e-7 * strengths[-1]  # grey stored as RGB has one component
    components = np.moveaxis(blocks @ basis.T, -1, 0).astype(np.float32)
    sigmas = _SIGMAS[most >= _SIGMAS] if sigma is None else np.array([sigma / extent], np.float32)

    fits = []
    for exponent in EXPONENTS:
        values, vectors = _spectrum(sampling, exponent, rows, columns)
        power = (components @ vectors) ** 2
        variance = (_SCALES[:, None, None] * values + sigmas[:, None] ** 2).reshape(-1, len(values))
        log_density = -(power[live] @ (1 / variance).T + np.log(variance).sum(1)) / 2
        log_density = log_density.reshape(-1, len(_SCALES), len(sigmas))
        peak = log_density.max(1)
        likelihood = (peak + np.log(np.exp(np.maximum(log_density - peak[:, None], -30)).sum(1))).sum(0)
        fits.append((likelihood.max(), exponent, float(sigmas[likelihood.argmax()]), power.mean(1), values))
    _, exponent, found, power, values = max(fits, key=lambda fit: fit[0])
    # One filter serves the whole image, and the best is that of the mean contrast.
    candidates = np.logspace(-9, 0, 181)[:, None] * values + found**2
    scales = np.logspace(-9, 0, 181)[(power @ (1 / candidates).T + np.log(candidates).sum(1)).argmin(1)]
    return Evidence(basis, exponent, scales * extent**2, found * extent if sigma is None else sigma, extent)


def _most_noise(blocks: np.ndarray, extent: float) -> float:
    """Noise makes equal neighbours rare, where text, a code or a dither is full of them.

    With 256 levels, noise of s levels leaves at most 0.28 / s of them equal. Twice that s is allowed.
    """
    equal = np.median((blocks[:, :, 1:] == blocks[:, :, :-1]).mean((1, 2)), 0).min() if blocks.shape[2] > 1 else 1
    return float(0.56 / (equal + 1e-9) * max(extent / 255, 1.0 * (blocks == blocks.round()).all()))


def _blocks(image: np.ndarray) -> tuple[np.ndarray, bool]:
    """Blocks from all over the image, and whether they can show noise.

    Clipped ones would hide it, and are left out unless they are nearly all. Small ones cannot tell it from detail.
    """
    y, x = (
        np.unique(np.linspace(0, max(n - _BLOCK, 0), _GRID).astype(int))[:, None] + np.arange(min(n, _BLOCK))
        for n in image.shape[:2]
    )
    blocks = image[y[:, None, :, None], x[None, :, None, :]].astype(float)
    blocks = blocks.reshape(-1, *blocks.shape[2:])
    clipped = ((blocks == blocks.min()) | (blocks == blocks.max())).mean((1, 2)).max(-1) > 0.1
    return (blocks[~clipped], blocks.shape[1:3] == (_BLOCK, _BLOCK)) if clipped.mean() < 0.9 else (blocks, False)


@functools.cache
def _spectrum(sampling: ops.Sampling, exponent: float, rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues and eigenvectors of a block's covariance, less its mean."""
    centring = np.eye(rows * columns) - 1 / (rows * columns)
    with jax.enable_x64():
        covariance = np.asarray(_covariance(exponent, sampling, rows, columns))
    values, vectors = np.linalg.eigh(centring @ covariance @ centring)
    return values[1:].astype(np.float32), vectors[:, 1:].astype(np.float32)


@functools.partial(jax.jit, static_argnums=(1, 2, 3))
def _covariance(exponent: float, sampling: ops.Sampling, rows: int, columns: int) -> jax.Array:
    samples = sampling.samples(rows, columns)
    return ops.covariances(ops.power_prior(exponent), np.array(sampling.footprint), samples, samples)[0]
