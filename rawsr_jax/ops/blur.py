"""Blur kernels, convolution and downsampling. Lengths are in high-resolution pixels."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

_SUBSAMPLES = 8
_WALK_STEPS = 64


def disk_kernel(radius: ArrayLike, *, size: int = 11, shift: ArrayLike = 0.0) -> Array:
    """(size, size) defocus kernel: the share of a disk that covers each pixel. `shift` moves it by (y, x)."""
    axis = (jnp.arange(size * _SUBSAMPLES) + 0.5) / _SUBSAMPLES - size / 2
    dy, dx = jnp.broadcast_to(jnp.asarray(shift), (2,))
    distance = jnp.sqrt((axis[:, None] - dy) ** 2 + (axis - dx) ** 2 + 1e-12)
    # A soft rim makes the kernel differentiable in its radius, and keeps a tiny disk from vanishing.
    cover = jnp.clip((jnp.maximum(radius, 1 / _SUBSAMPLES) - distance) * _SUBSAMPLES + 0.5, 0, 1)
    kernel = cover.reshape(size, _SUBSAMPLES, size, _SUBSAMPLES).sum((1, 3))
    return kernel / kernel.sum()


def motion_kernel(key: Array, extent: ArrayLike, *, size: int = 11) -> Array:
    """(size, size) camera shake: a random walk with momentum, centred on its centroid, at most `extent` across."""
    start_key, walk_key, length_key = jax.random.split(key, 3)
    velocity = 4 * jax.random.normal(start_key, (2,)) + jax.random.normal(walk_key, (_WALK_STEPS, 2)).cumsum(0)
    path = velocity.cumsum(0) - velocity.cumsum(0).mean(0)
    reach = (jnp.clip(extent, 1, size) - 1) / 2 * jax.random.uniform(length_key, minval=0.25)
    path *= reach / jnp.abs(path).max()
    shares = jnp.maximum(1 - jnp.abs(path[..., None] - (jnp.arange(size) - size // 2)), 0)
    return (shares[:, 0, :, None] * shares[:, 1, None, :]).mean(0)


def convolve(image: Array, kernel: Array, *, mode: str = "same") -> Array:
    """Convolve (H, W, C) with an odd (K, L) or (K, L, C) kernel, through the FFT.

    "same" mirrors the border, "valid" drops it, and "full" takes the outside as zero.
    """
    from jax.scipy.signal import fftconvolve  # slow to import, and upscaling does not need it

    if mode not in ("same", "valid", "full"):
        raise ValueError(f"mode must be same, valid or full, not {mode!r}")
    if mode == "same":
        image = jnp.pad(image, [(n // 2, n // 2) for n in (*kernel.shape[:2], 0)], "symmetric")
    planes, taps = jnp.moveaxis(image, -1, 0), jnp.moveaxis(jnp.atleast_3d(kernel), -1, 0)
    taps = jnp.broadcast_to(taps, (len(planes), *taps.shape[1:]))
    results = jax.vmap(lambda a, b: fftconvolve(a, b, "full" if mode == "full" else "valid"))(planes, taps)
    return jnp.moveaxis(results, 0, -1)


def binomial(image: Array, *, axes: tuple[int, int] = (0, 1), same: bool = False) -> Array:
    """Smooth by 1-2-1 along two axes. The result lacks a pixel on each side, unless `same` repeats the border."""
    if same:
        image = jnp.pad(image, [(int(axis in axes),) * 2 for axis in range(image.ndim)], "edge")
    for axis in axes:
        a, b, c = (jax.lax.slice_in_dim(image, n, image.shape[axis] - 2 + n, axis=axis) for n in range(3))
        image = a + 2 * b + c
    return image / 16


def downsample(image: Array, ratio: int = 2, *, method: str = "area") -> Array:
    """(H, W, C) to (H / ratio, W / ratio, C): by each cell's mean ("area"), its first "point", or "bicubic"."""
    height, width = image.shape[0] // ratio, image.shape[1] // ratio
    image = image[: height * ratio, : width * ratio]
    if method == "area":
        return jnp.asarray(sum(image[y::ratio, x::ratio] for y in range(ratio) for x in range(ratio))) / ratio**2
    if method == "point":
        return image[::ratio, ::ratio]
    return jax.image.resize(image, (height, width, *image.shape[2:]), method)
