"""The capture simulation (section 3.1). Drawing a degradation is apart from applying it."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rawsr_jax.ops.ahd import demosaic_ahd
from rawsr_jax.ops.blur import convolve, disk_kernel, downsample, motion_kernel
from rawsr_jax.ops.cfa import balance_mosaic, bayer_masks, rgb_to_mosaic
from rawsr_jax.ops.color import Camera, linear_to_srgb, render_planes, srgb_to_linear
from rawsr_jax.ops.jpeg import jpeg_round_trip
from rawsr_jax.ops.look import Look, apply_look_to_image
from rawsr_jax.ops.noise import add_noise, noise_variance
from rawsr_jax.ops.optics import LENS_REACH, Lens, lens_transfer, through_lens

_DISK_REACH = 10  # of the widest disk and shake together
_MOST_FLAWS = np.array([0.025, 0.25, 1e-3])


@dataclass(frozen=True)
class Condition:
    """Ranges from which one kind of capture is drawn. Lengths are in high-resolution pixels."""

    radius: tuple[float, float]  # of the defocus disk, at most 5
    motion: tuple[float, float]  # largest extent of the shake, at most 11; 1 is none
    shot: tuple[float, float]  # the paper's sigma 1
    read: tuple[float, float]  # the paper's sigma 2
    flawed: float = 0.0  # share of captures with unequal greens, banding and bad pixels
    weight: float = 1.0  # in a mixture
    lens: Lens | None = None  # what blurs besides the disk and the shake


_BLIND = Condition(radius=(1, 5), motion=(3, 11), shot=(0, 1e-2), read=(0, 1e-3))
CONDITIONS: dict[str, tuple[Condition, ...]] = {
    "blind": (_BLIND,),
    "non_blind": (Condition((5, 5), (1, 1), _BLIND.shot, _BLIND.read),),
    "real": (
        Condition((0, 1.3), (1, 1), (2e-3, 1.4e-2), (0, 8e-4), flawed=0.7, weight=0.36, lens=Lens()),  # base ISO
        Condition((0, 2.5), (1, 5), (4e-3, 3e-2), (0, 2e-3), flawed=0.7, weight=0.08, lens=Lens()),  # in a hurry
        Condition((0, 1.3), (1, 1), (2.5e-2, 7e-2), (1e-3, 1.3e-2), flawed=0.8, weight=0.12, lens=Lens()),  # high ISO
        Condition((0, 2.5), (1, 5), (4e-2, 1.1e-1), (2e-3, 2e-2), flawed=0.8, weight=0.03, lens=Lens()),  # the highest
        # Disks alone: a frame that was binned or sharpened in the camera, and the paper's range.
        Condition((0.5, 1.6), (1, 1), (1e-3, 1e-2), (0, 5e-4), flawed=0.1, weight=0.16),
        Condition((0.7, 2.3), (1, 1), (1.5e-2, 5e-2), (5e-4, 5e-3), flawed=0.1, weight=0.08),
        replace(_BLIND, weight=0.17),
    ),
}


class Degradation(NamedTuple):
    """One capture's (K, K, 3) blur for each colour, its (2,) noise level, and any flaws of its sensor.

    The (3,) flaws are the excess gain of the lower green sites, the rows' offsets as a share of the read noise, and the
    share of sites that are hot or dead.
    """

    kernel: Array
    noise: Array
    flaws: Array | None = None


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
    return Degradation(kernel, jnp.stack([shot, read]) ** 2, flaws)


def capture(
    key: Array,
    camera_rgb: Array,
    degradation: Degradation,
    *,
    order: str = "RGGB",
    mode: str = "same",
    pipeline: Pipeline = Pipeline(),  # noqa: B008
) -> Array:
    """Equation 1: (H, W, 3) linear sensor values to an (H / 2, W / 2) mosaic that saturates at 1.

    With `mode="valid"` the image carries `blur_margin` more pixels on each side, which the result lacks.
    """
    scene = linear_to_srgb(camera_rgb) if pipeline.after_gamma else camera_rgb
    if pipeline.bicubic:
        margin = len(degradation.kernel) // 4
        inner = slice(margin, -margin) if mode == "valid" else slice(None)
        small = downsample(scene, method="bicubic")[inner, inner]
    else:
        small = downsample(convolve(scene, degradation.kernel, mode=mode))
    mosaic, noise = rgb_to_mosaic(small, order), degradation.noise
    if pipeline.uniform_noise:
        noise = jnp.stack([0, noise_variance(jnp.asarray(0.18), noise)])
    mosaic = add_noise(key, mosaic, noise)
    if degradation.flaws is not None:
        mosaic = _with_flaws(jax.random.fold_in(key, 1), mosaic, degradation.flaws, noise, order)
    mosaic = jnp.minimum(mosaic, 1)
    return srgb_to_linear(mosaic) if pipeline.after_gamma else mosaic


def develop(
    mosaic: Array, camera: Camera, *, order: str = "RGGB", look: Look | None = None, quality: int | None = 95
) -> Array:
    """The camera's own picture of an (H, W) mosaic, as (H, W, 3) sRGB: AHD, rendering, any look, and JPEG."""
    rgb = demosaic_ahd(jnp.clip(balance_mosaic(mosaic, camera.gains, order), 0, 1), camera.matrix, order)
    srgb = jnp.stack(render_planes(jnp.unstack(rgb, axis=-1), camera.matrix), -1)
    srgb = srgb if look is None else apply_look_to_image(srgb, look)
    return srgb if quality is None else jpeg_round_trip(srgb, quality)


def _with_flaws(key: Array, mosaic: Array, flaws: Array, noise: Array, order: str) -> Array:
    row_key, site_key = jax.random.split(key)
    (height, width), (green, banding, bad) = mosaic.shape, flaws
    lower_green = bayer_masks(height, width, order)[..., 1] & (jnp.arange(height)[:, None] % 2 == 1)
    mosaic *= 1 + green * lower_green
    mosaic += banding * jnp.sqrt(noise[1]) * jax.random.normal(row_key, (height, 1))
    # Of the bad sites, half are dead. The others gain from a little to more than white.
    luck = (1 - jax.random.uniform(site_key, mosaic.shape)) / (bad + 1e-12)
    return jnp.where(luck < 1, jnp.where(luck < 0.5, 0, mosaic + 8 * (luck - 0.5) ** 2), mosaic)
