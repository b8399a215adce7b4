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
    rows, columns = kernel.shape[0] - 1, kernel.shape[1] - 1
    if mode == "same":
        image = jnp.pad(image, ((rows // 2,) * 2, (columns // 2,) * 2, (0, 0)), "symmetric")
    elif mode == "full":
        image = jnp.pad(image, ((rows, rows), (columns, columns), (0, 0)))
    elif mode != "valid":
        raise ValueError(f"mode must be same, valid or full, not {mode!r}")
    shape = image.shape[:2]
    planes, taps = jnp.moveaxis(image, -1, 0), jnp.moveaxis(jnp.atleast_3d(kernel), -1, 0)
    wrapped = jnp.fft.irfft2(jnp.fft.rfft2(planes) * jnp.fft.rfft2(taps, shape), shape)
    return jnp.moveaxis(wrapped[:, rows:, columns:], 0, -1)


def downsample(image: Array, ratio: int = 2, *, method: str = "area") -> Array:
    """(H, W, C) to (H / ratio, W / ratio, C): by each cell's mean ("area"), its first "point", or "bicubic"."""
    height, width = image.shape[0] // ratio, image.shape[1] // ratio
    image = image[: height * ratio, : width * ratio]
    if method == "area":
        return jnp.asarray(sum(image[y::ratio, x::ratio] for y in range(ratio) for x in range(ratio))) / ratio**2
    if method == "point":
        return image[::ratio, ::ratio]
    return jax.image.resize(image, (height, width, *image.shape[2:]), method)
