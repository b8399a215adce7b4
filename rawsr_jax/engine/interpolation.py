"""`rawsr_jax.interpolate`: the Bayesian interpolator on a whole image, in tiles."""

import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from rawsr_jax import ops
from rawsr_jax.engine.evidence import weigh_evidence
from rawsr_jax.engine.lines import Lines, split_lines
from rawsr_jax.errors import InputError, UsageError

MAX_RESULT_PIXELS = 10**9
_PRIORS: dict[str, Callable[..., ops.Prior]] = {
    "auto": ops.power_prior,
    "markov": lambda _: ops.markov_prior(),
    "gaussian": lambda _: ops.gaussian_prior(floor=0),  # `engine.lines` solves for the floor
}
_BLOCK_PRIORS = {"markov": ops.markov_prior(), "gaussian": ops.gaussian_prior()}
_REACHES = (2, 4, 8)
# Doubling a window lowers the posterior variance by the expected squared change of the estimate. A window is wide
# enough when that is under this share of the variance.
_TOLERANCE = {"auto": 2e-2, "markov": 1e-5, "gaussian": 1e-5}
_SQUEEZE = 0.75  # of the prior, along a perfectly straight edge
_TILE_SIDE = 768  # output pixels


class Interpolation(NamedTuple):
    """The enlarged `image`, what was chosen for it, and if asked for, each value's posterior standard deviation."""

    image: np.ndarray
    prior: str
    noise: float
    std: np.ndarray | None = None


class _Filters(NamedTuple):
    """What a tile's program needs."""

    mean: Any  # (C,)
    basis: Any  # (C, C)
    weights: tuple[Any, ...]  # one for each component
    steering: Any  # how the first's weights change with the direction of an edge, or None
    floor: Any


def check_options(scale: int, prior: str, noise: float | None, sampling: str, block: int | None) -> None:
    """Raise `UsageError` for an option of `interpolate` that is out of range."""
    if not (isinstance(scale, int | np.integer) and 1 <= scale <= 16):
        raise UsageError(f"the scale must be a whole number from 1 to 16, not {scale!r}")
    if prior not in _PRIORS or sampling not in ("area", "point"):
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
            joined = _to_type(jnp.stack(planes, -1), given.dtype.name)
            return Interpolation(np.array(joined).reshape(shape), name, evidence.sigma)
        local, lines = split_lines(samples, mean, ratios, scheme) if prior == "gaussian" else (samples, None)
        # Under `auto`, a weak component is judged by what it adds to the strongest one's error.
        reach, first = _narrowest(prior, evidence.exponent, ratios[0], scheme, 0)
        others = first.variance.mean() * scales[0] / np.maximum(scales[1:], 1e-30) * (prior == "auto")
        rest = (_narrowest(prior, evidence.exponent, ratio, scheme, other) for ratio, other in zip(ratios[1:], others))
        reaches, posteriors = zip((reach, first), *rest)
        steering = _steering(evidence.exponent, ratios[0], scheme) if prior == "auto" else None
        edges = _edges(local, mean, basis, prior, evidence.exponent, ratios, scheme, reaches)
        floor = 2 * evidence.sigma**2 + (evidence.extent / 128) ** 2
        filters = _Filters(mean, basis, tuple(p.weights for p in posteriors), steering, floor)
        filters = jax.tree.map(lambda x: np.asarray(x, np.float32), filters)
    result = _tiled(local, edges, lines, jax.device_put(filters), scheme.ratio, samples.dtype.name).reshape(shape)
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


def _narrowest(
    prior: str, exponent: float, ratio: float, scheme: ops.Sampling, other_variance: float
) -> tuple[int, ops.Posterior]:
    wide = jax.device_get(_window(exponent, ratio, prior, scheme, _REACHES[0]))
    for reach in _REACHES[:-1]:
        narrow, wide = wide, jax.device_get(_window(exponent, ratio, prior, scheme, 2 * reach))
        gain = narrow.variance.mean() - wide.variance.mean()
        if gain <= _TOLERANCE[prior] * (wide.variance.mean() + other_variance) + 1e-12:
            return reach, narrow
    return _REACHES[-1], wide


@functools.partial(jax.jit, static_argnums=(2, 3, 4))
def _window(exponent: float, ratio: float, prior: str, scheme: ops.Sampling, reach: int) -> ops.Posterior:
    return ops.window_filter(
        _PRIORS[prior](exponent), scheme, ratio, step=ops.WINDOW_STEP, reach=reach, free_mean=prior == "auto"
    )


@functools.partial(jax.jit, static_argnums=2)
def _steering(exponent: float, ratio: float, scheme: ops.Sampling) -> Array:
    """The filter is taken as linear in the prior's two squeezes, so two more convolutions serve every direction."""

    def weights(squeezes: Array) -> Array:
        prior = ops.power_prior(exponent, squeezes[0], squeezes[1])
        return ops.window_filter(prior, scheme, ratio, step=ops.WINDOW_STEP, reach=1, free_mean=True).weights

    found = jax.vmap(weights)(_SQUEEZE * jnp.concatenate([jnp.eye(2), -jnp.eye(2)]))
    return (found[:2] - found[2:]) / 2


@functools.partial(jax.jit, static_argnums=(2, 3, 4, 5))
def _extension(
    exponent: float, ratio: float, prior: str, scheme: ops.Sampling, shape: tuple[int, int], reach: int
) -> Array:
    return ops.extension_weights(_PRIORS[prior](exponent), scheme, ratio, shape, reach=reach, free_mean=prior == "auto")


@functools.partial(jax.jit, static_argnums=(2, 3, 4))
def _blocks(plane: Array, ratio: float, prior: str, scheme: ops.Sampling, block: int) -> Array:
    return ops.interpolate_blocks(plane, _BLOCK_PRIORS[prior], scheme, ratio, block=block)


def _edges(
    samples: np.ndarray,
    mean: np.ndarray,
    basis: np.ndarray,
    prior: str,
    exponent: float,
    ratios: np.ndarray,
    scheme: ops.Sampling,
    reaches: tuple[int, ...],
) -> list[tuple[int, int, np.ndarray]]:
    """The predicted values around the image, as four pieces with their top and left."""
    (height, width), depth = samples.shape[:2], 2 * max(reaches) + 1
    rows, columns = min(height, 2 * depth - 1), min(width, 2 * depth - 1)

    def of_component(direction: np.ndarray, ratio: float) -> tuple[np.ndarray, ...]:
        extension = np.asarray(_extension(exponent, ratio, prior, scheme, (rows, columns), max(reaches)))
        return ops.border_strips(samples, extension, lambda rim: (rim - mean) @ direction)

    strips = list(map(of_component, basis, ratios))
    places = ((-depth, -depth), (height, -depth), (0, -depth), (0, width))
    return [(top, left, np.stack(side, -1) @ basis + mean) for (top, left), side in zip(places, zip(*strips))]


def _tiled(
    samples: np.ndarray,
    edges: list[tuple[int, int, np.ndarray]],
    lines: Lines | None,
    filters: _Filters,
    scale: int,
    dtype: str,
) -> np.ndarray:
    (height, width, channels), halo = samples.shape, max(len(weights) for weights in filters.weights) - 1
    result, tile = np.empty((height * scale, width * scale, channels), dtype), _TILE_SIDE // scale // 2 * 2

    def paint(corner: tuple[int, int]) -> None:
        top, left = corner
        window = np.zeros((tile + 2 * halo, tile + 2 * halo, channels), np.float32)
        for piece_top, piece_left, piece in [(0, 0, samples), *edges]:
            y, x = piece_top - top + halo, piece_left - left + halo
            part = piece[max(-y, 0) : max(len(window) - y, 0), max(-x, 0) : max(len(window) - x, 0)]
            window[max(y, 0) : max(y, 0) + part.shape[0], max(x, 0) : max(x, 0) + part.shape[1]] = part
        target = result[top * scale : (top + tile) * scale, left * scale : (left + tile) * scale]
        near = lines and lines.within(top * scale, left * scale, tile * scale)
        target[:] = np.asarray(_tile(window, near, filters, scale, dtype))[: target.shape[0], : target.shape[1]]

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(paint, [(top, left) for top in range(0, height, tile) for left in range(0, width, tile)]))
    return result


@functools.partial(jax.jit, static_argnums=(3, 4))
def _tile(window: Array, lines: Lines | None, filters: _Filters, scale: int, dtype: str) -> Array:
    components = ops.mix_planes([window[..., c] - filters.mean[c] for c in range(window.shape[-1])], filters.basis)
    components, halo = ops.settle(components), max(len(weights) for weights in filters.weights) - 1

    def near(plane: Array, reach: int) -> Array:
        inner = slice(halo - 2 * reach, len(plane) - halo + 2 * reach)
        return plane[inner, inner]

    def filtered(plane: Array, weights: Array) -> Array:
        return ops.convolve_packed(ops.space_to_depth(near(plane, len(weights) // 2)[None, ..., None], 2, 2), weights)[
            0
        ]

    planes = [filtered(plane, weights) for plane, weights in zip(components, filters.weights)]
    if filters.steering is not None:
        squeezes = ops.settle(list(ops.edge_directions(near(components[0], 1), filters.floor)))
        planes[0] += sum(
            s[..., None] * filtered(components[0], weights) for s, weights in zip(squeezes, filters.steering)
        )
    planes = [plane + filters.mean[c] for c, plane in enumerate(ops.mix_planes(planes, filters.basis.T))]
    if lines is not None:
        planes = list(map(jnp.add, planes, ops.rgb_to_planes(lines.rows[:, None] + lines.columns, 2 * scale)))
    planes = [_to_type(plane, dtype) for plane in planes]
    return ops.planes_to_rgb(ops.settle(planes), 2 * scale)


def _to_type(values: Array, dtype: str) -> Array:
    if dtype.startswith("uint"):
        return jnp.clip(values + 0.5, 0, np.iinfo(dtype).max).astype(dtype)
    return values.astype(jax.dtypes.canonicalize_dtype(dtype))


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
