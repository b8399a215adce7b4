"""`rawsr_jax.interpolate`: the Bayesian interpolator on a whole image."""

import functools
from typing import Any, NamedTuple

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from rawsr_jax import ops
from rawsr_jax.errors import InputError, UsageError
from rawsr_jax.interpolator.evidence import weigh_evidence
from rawsr_jax.interpolator.line_levels import split_lines
from rawsr_jax.interpolator.tile_program import Filters, slide, to_type
from rawsr_jax.interpolator.window_filters import Piece, Problem, adaptation, component_windows, surroundings

MAX_RESULT_PIXELS = 10**9
_BLOCK_PRIORS = {"markov": ops.markov_prior(), "gaussian": ops.gaussian_prior()}


class Interpolation(NamedTuple):
    """The enlarged `image`, what was chosen for it, and if asked for, each value's posterior standard deviation."""

    image: np.ndarray
    prior: str
    noise: float
    std: np.ndarray | None = None


def check_options(scale: int, prior: str, noise: float | None, sampling: str, block: int | None) -> None:
    """Raise `UsageError` for an option of `interpolate` that is out of range."""
    if not (isinstance(scale, int | np.integer) and 1 <= scale <= 16):
        raise UsageError(f"the scale must be a whole number from 1 to 16, not {scale!r}")
    if prior not in ("auto", *_BLOCK_PRIORS) or sampling not in ("area", "point"):
        raise UsageError("the prior must be auto, markov or gaussian, and the sampling area or point")
    if noise is not None and (isinstance(noise, str) or not 0 <= noise < np.inf):
        raise UsageError(f"the noise must be auto or a standard deviation from 0, not {noise!r}")
    if block is not None and (prior == "auto" or not 1 <= block <= min(32, 128 // scale)):
        raise UsageError(f"blocks need the markov or gaussian prior, and a size from 1 to {min(32, 128 // scale)}")


def interpolate(
    image: ArrayLike,
    scale: int = 2,
    *,
    prior: str = "auto",
    noise: Any = "auto",
    sampling: str = "area",
    block: int | None = None,
    uncertainty: bool = False,
) -> Interpolation:
    """Enlarge (H, W) or (H, W, C) uint8, uint16 or float values by a whole `scale`, to the same type.

    `noise` is "auto", or a standard deviation in the image's own units. `block` solves separate blocks of that many
    input pixels, as the paper does, and not a sliding window.
    """
    sigma = None if noise == "auto" else noise
    check_options(scale, prior, sigma, sampling, block)
    if uncertainty and block:
        raise UsageError("uncertainty is given for the sliding window, not for blocks")
    given = _checked(np.asarray(image), scale)
    samples, scheme = np.atleast_3d(given), ops.plain_sampling(int(scale), sampling)
    evidence, some = weigh_evidence(samples, scheme, sigma), samples[:: max(len(samples) // 256, 1)].astype(float)
    mean = some.mean((0, 1))
    basis, scales = (evidence.basis, evidence.scales) if prior == "auto" else (np.eye(len(mean)), some.var((0, 1)))
    ratios = np.minimum(evidence.sigma**2 / np.maximum(scales, 1e-30), 1e4)
    name = f"power law {evidence.exponent:g} along edges" if prior == "auto" else prior
    shape = (len(given) * scale, given.shape[1] * scale, *given.shape[2:])

    with jax.enable_x64():  # the solves are small, and the Gaussian prior's is ill-conditioned
        if block:
            planes = [
                _blocks(samples[..., c] - mean[c], r, prior, scheme, block) + mean[c] for c, r in enumerate(ratios)
            ]
            joined = to_type(jnp.stack(planes, -1), given.dtype.name)
            return Interpolation(np.array(joined).reshape(shape), name, evidence.sigma)
        local, lines = split_lines(samples, mean, ratios, scheme) if prior == "gaussian" else (samples, None)
        problem = Problem.of(prior, evidence, scheme)
        posteriors = component_windows(problem, ratios, scales)
        adapted = adaptation(problem, evidence, ratios[0]) if prior == "auto" else None
        filters = Filters(mean, basis, tuple(p.weights for p in posteriors), adapted)
        pieces = [Piece(0, 0, local), *surroundings(local, mean, basis, problem, ratios, filters.reach)]
    result = slide(pieces, lines, filters, scheme.ratio, given.dtype.name).reshape(shape)
    std = None
    if uncertainty:
        variances = np.array([p.variance for p in posteriors]) * scales[:, None]
        std = _deviation(samples, basis, variances, scheme.ratio, local=prior == "auto").reshape(shape)
    return Interpolation(result, name, evidence.sigma, std)


def _checked(image: np.ndarray, scale: int) -> np.ndarray:
    if image.ndim not in (2, 3) or not image.size or (image.ndim == 3 and image.shape[2] > 8):
        raise InputError(f"an image is (H, W) or (H, W, C) with up to 8 channels, not {image.shape}")
    if image.dtype.name not in ("uint8", "uint16", "float16", "float32", "float64"):
        raise InputError(f"an image is uint8, uint16 or float, not {image.dtype}")
    if len(image) * image.shape[1] * scale**2 > MAX_RESULT_PIXELS:
        raise InputError(f"the result would be over the limit of {MAX_RESULT_PIXELS // 10**6} MP")
    if image.dtype.kind == "f" and not np.isfinite(image).all():
        raise InputError("the image holds values that are not finite")
    return image


@functools.partial(jax.jit, static_argnums=(2, 3, 4))
def _blocks(plane: Array, ratio: float, prior: str, scheme: ops.Sampling, block: int) -> Array:
    return ops.interpolate_blocks(plane, _BLOCK_PRIORS[prior], scheme, ratio, block=block)


def _deviation(samples: np.ndarray, basis: np.ndarray, variances: np.ndarray, scale: int, *, local: bool) -> np.ndarray:
    """The posterior variance repeats with the window's step. With `local`, it follows the contrast of each place."""
    height, width, channels = samples.shape
    pattern = variances.T.reshape(2 * scale, 2 * scale, channels).astype(np.float32)
    variance = np.tile(pattern, (-(-height // 2), -(-width // 2), 1))[: height * scale, : width * scale]
    if local:
        components = samples.astype(np.float32) @ basis.T.astype(np.float32)
        energy = cv2.GaussianBlur(cv2.Laplacian(components, -1) ** 2, (0, 0), 1.2).reshape(components.shape)
        contrast = 0.05 + 0.95 * energy / (energy.mean((0, 1)) + 1e-30)
        variance *= cv2.resize(contrast, variance.shape[1::-1]).reshape(variance.shape)
    return np.sqrt(variance @ (basis**2).astype(np.float32))
