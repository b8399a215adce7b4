"""The capture simulation (section 3.1). Drawing a degradation is apart from applying it."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rawsr_jax.ops.ahd import demosaic_ahd
from rawsr_jax.ops.blur import convolve, disk_kernel, downsample, motion_kernel
from rawsr_jax.ops.cfa import balance_mosaic, rgb_to_mosaic, site_colors
from rawsr_jax.ops.color import Camera, linear_to_srgb, render_planes, srgb_to_linear
from rawsr_jax.ops.conditions import HISTORIES, Condition, FullColor
from rawsr_jax.ops.full_color import as_stored, with_resampling
from rawsr_jax.ops.jpeg import jpeg_round_trip
from rawsr_jax.ops.look import Look, apply_look_to_image
from rawsr_jax.ops.noise import add_noise, noise_variance
from rawsr_jax.ops.optics import LENS_REACH, Lens, lens_transfer, through_lens
from rawsr_jax.sampling import BAYER, Cell, Sampling

_DISK_REACH = 10  # of the widest disk and shake together
_MOST_FLAWS = np.array([0.025, 0.25, 1e-3])


class Degradation(NamedTuple):
    """One capture's (K, K, 3) blur for each colour, its (2,) noise level, and any flaws of its sensor.

    The (3,) flaws are the excess gain of one kind of green site, the rows' offsets as a share of the read noise, and
    the share of sites that are hot or dead. `history` is the index in `HISTORIES` of a `FullColor`'s.
    """

    kernel: Array
    noise: Array
    flaws: Array | None = None
    history: Array | None = None


@dataclass(frozen=True)
class Pipeline:
    """The paper's pipeline by default. Each switch takes one of the shortcuts that section 4.4 compares it with."""

    bicubic: bool = False  # no blur, and bicubic downsampling
    uniform_noise: bool = False  # the variance of middle grey everywhere
    after_gamma: bool = False  # degrade values that have been through the sRGB curve


def blur_margin(conditions: Sequence[Condition]) -> int:
    """High-resolution pixels that the kernels of `conditions` reach to each side."""
    return LENS_REACH if any(c.lens for c in conditions) else _DISK_REACH


def draw_degradation(key: Array, conditions: Sequence[Condition]) -> Degradation:
    """Pick one of `conditions` by weight, then each value uniformly from its range."""
    pick_key, value_key, motion_key, flaw_key = jax.random.split(key, 4)
    weights = np.array([c.weight for c in conditions])
    pick = jax.random.choice(pick_key, len(conditions), p=jnp.asarray(weights / weights.sum()))
    ranges = jnp.array([(c.radius, c.motion, c.shot, c.read, (c.flawed - 1, c.flawed)) for c in conditions], float)
    radius, motion, shot, read, luck = jax.random.uniform(
        value_key, (5,), minval=ranges[pick, :, 0], maxval=ranges[pick, :, 1]
    )
    blur = convolve(disk_kernel(radius)[..., None], motion_kernel(motion_key, motion), mode="full")
    kernel, flaws = jnp.repeat(blur, 3, -1), None
    if any(c.lens for c in conditions):
        lenses = jnp.array([astuple(c.lens or Lens()) for c in conditions], float)
        transfer = lens_transfer(jax.random.fold_in(flaw_key, 1), lenses[pick])
        has_lens = jnp.array([c.lens is not None for c in conditions])[pick]
        kernel = through_lens(blur[..., 0], jnp.where(has_lens, transfer, jnp.ones_like(transfer)))
    if any(c.flawed for c in conditions):
        amounts = jax.random.uniform(flaw_key, (3,), minval=np.array([-1, 0, 0]))
        flaws = (luck > 0) * _MOST_FLAWS * amounts * jnp.abs(amounts)  # most are slight
    history = None
    if any(isinstance(c, FullColor) for c in conditions):
        history = jnp.array([HISTORIES.index(getattr(c, "history", "merged")) for c in conditions])[pick]
        kernel = with_resampling(jax.random.fold_in(flaw_key, 2), kernel, radius, history)
    return Degradation(kernel, jnp.stack([shot, read]) ** 2, flaws, history)


def capture(
    key: Array,
    camera_rgb: Array,
    degradation: Degradation,
    *,
    sampling: Sampling = BAYER,
    mode: str = "same",
    pipeline: Pipeline = Pipeline(),  # noqa: B008
) -> Array:
    """Equation 1: (H, W, 3) linear sensor values to an (H / 2, W / 2) mosaic that saturates at 1.

    A `sampling` without a pattern keeps all three colours. The optics are the degradation's, and not the sampling's.
    With `mode="valid"` the image carries `blur_margin` more pixels on each side, which the result lacks.
    """
    scene = linear_to_srgb(camera_rgb) if pipeline.after_gamma else camera_rgb
    if pipeline.bicubic:
        margin = len(degradation.kernel) // 4
        inner = slice(margin, -margin) if mode == "valid" else slice(None)
        small = downsample(scene, sampling.ratio, method="bicubic")[inner, inner]
    else:
        small = downsample(convolve(scene, degradation.kernel, mode=mode), sampling.ratio)
    noise = degradation.noise
    if pipeline.uniform_noise:
        noise = jnp.stack([0, noise_variance(jnp.asarray(0.18), noise)])
    if sampling.cell:
        values = add_noise(key, rgb_to_mosaic(small, sampling.cell), noise)
        if degradation.flaws is not None:
            values = _with_flaws(jax.random.fold_in(key, 1), values, degradation.flaws, noise, sampling.cell)
    elif degradation.history is None:
        values = add_noise(key, small, noise)
    else:
        values = as_stored(key, small, noise, degradation.history)
    values = jnp.minimum(values, 1)
    return srgb_to_linear(values) if pipeline.after_gamma else values


def develop(
    mosaic: Array, camera: Camera, *, order: str = "RGGB", look: Look | None = None, quality: int | None = 95
) -> Array:
    """The camera's own picture of an (H, W) mosaic, as (H, W, 3) sRGB: AHD, rendering, any look, and JPEG."""
    rgb = demosaic_ahd(jnp.clip(balance_mosaic(mosaic, camera.gains, order), 0, 1), camera.matrix, order)
    srgb = jnp.stack(render_planes(jnp.unstack(rgb, axis=-1), camera.matrix), -1)
    srgb = srgb if look is None else apply_look_to_image(srgb, look)
    return srgb if quality is None else jpeg_round_trip(srgb, quality)


def _with_flaws(key: Array, mosaic: Array, flaws: Array, noise: Array, cell: Cell) -> Array:
    row_key, site_key = jax.random.split(key)
    height, (green, banding, bad), greens = len(mosaic), flaws, np.array(cell) == 1
    # Light leaks in from the sites beside. So Bayer's lower greens differ, and in X-Trans those that stand alone.
    odd = np.array([[0], [1]]) if len(cell) == 2 else ~(np.roll(greens, 1, 1) | np.roll(greens, -1, 1))
    mosaic *= 1 + green * site_colors(greens & odd, mosaic.shape)
    mosaic += banding * jnp.sqrt(noise[1]) * jax.random.normal(row_key, (height, 1))
    # Of the bad sites, half are dead. The others gain from a little to more than white.
    luck = (1 - jax.random.uniform(site_key, mosaic.shape)) / (bad + 1e-12)
    return jnp.where(luck < 1, jnp.where(luck < 0.5, 0, mosaic + 8 * (luck - 0.5) ** 2), mosaic)
