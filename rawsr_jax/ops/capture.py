"""The capture simulation (section 3.1). Drawing a degradation is apart from applying it."""

from collections.abc import Sequence
from dataclasses import dataclass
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

BLUR_MARGIN = 10
"""High-resolution pixels that the widest kernel reaches to each side."""


@dataclass(frozen=True)
class Condition:
    """Ranges from which one kind of capture is drawn. Lengths are in high-resolution pixels."""

    radius: tuple[float, float]  # of the defocus disk, at most 5
    motion: tuple[float, float]  # largest extent of the shake, at most 11; 1 is none
    shot: tuple[float, float]  # the paper's sigma 1
    read: tuple[float, float]  # the paper's sigma 2
    flawed: float = 0.0  # share of captures with colour fringing and unequal greens
    weight: float = 1.0  # in a mixture


_BLIND = Condition(radius=(1, 5), motion=(3, 11), shot=(0, 1e-2), read=(0, 1e-3))
CONDITIONS: dict[str, tuple[Condition, ...]] = {
    "blind": (_BLIND,),
    "non_blind": (Condition((5, 5), (1, 1), _BLIND.shot, _BLIND.read),),
    "real": (
        Condition(_BLIND.radius, _BLIND.motion, _BLIND.shot, _BLIND.read, weight=0.22),
        Condition((0.5, 1.6), (1, 1), (1e-3, 1.2e-2), (0, 6e-4), flawed=0.2, weight=0.42),  # in focus, base ISO
        Condition((1.0, 2.8), (1, 4), (4e-3, 2.5e-2), (0, 2e-3), flawed=0.85, weight=0.14),  # an everyday lens
        Condition((0.7, 2.3), (1, 1), (1.5e-2, 5e-2), (5e-4, 5e-3), flawed=0.15, weight=0.17),  # high ISO
        Condition((0.7, 3.0), (1, 5), (4e-2, 1e-1), (1e-3, 1.5e-2), flawed=0.3, weight=0.05),  # very high ISO
    ),
}


class Degradation(NamedTuple):
    """One capture's (21, 21, 3) blur for each colour, its (2,) noise level, and the gain of its lower green sites."""

    kernel: Array
    noise: Array
    green: Array


@dataclass(frozen=True)
class Pipeline:
    """The paper's pipeline by default. Each switch takes one of the shortcuts that section 4.4 compares it with."""

    bicubic: bool = False  # no blur, and bicubic downsampling
    uniform_noise: bool = False  # the variance of middle grey everywhere
    after_gamma: bool = False  # degrade values that have been through the sRGB curve


def draw_degradation(key: Array, conditions: Sequence[Condition]) -> Degradation:
    """Pick one of `conditions` by weight, then each value uniformly from its range."""
    pick_key, value_key, motion_key, flaw_key = jax.random.split(key, 4)
    weights = np.array([c.weight for c in conditions])
    pick = jax.random.choice(pick_key, len(conditions), p=jnp.asarray(weights / weights.sum()))
    ranges = jnp.array([(c.radius, c.motion, c.shot, c.read, (c.flawed - 1, c.flawed)) for c in conditions], float)
    radius, motion, shot, read, luck = jax.random.uniform(
        value_key, (5,), minval=ranges[pick, :, 0], maxval=ranges[pick, :, 1]
    )
    flaws = jax.random.normal(flaw_key, (3, 4)) * (luck > 0)

    def disk(flaw: Array) -> Array:
        """Red and blue may be shifted, focus elsewhere, and glow: what fringes the edge of a bright sky."""
        glow = jnp.clip(0.15 * flaw[3], 0, 0.4)
        core = disk_kernel(jnp.minimum(radius * jnp.exp(0.25 * flaw[2]), 5), shift=0.5 * flaw[:2])
        return (1 - glow) * core + glow * (disk_kernel(5) + disk_kernel(3)) / 2

    disks = jax.vmap(disk, out_axes=-1)(flaws * np.array([[1], [0], [1]]))
    kernel = convolve(disks, motion_kernel(motion_key, motion), mode="full")
    return Degradation(kernel, jnp.stack([shot, read]) ** 2, 1 + 0.01 * flaws[1, 0])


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

    With `mode="valid"` the image carries `BLUR_MARGIN` more pixels on each side, which the result lacks.
    """
    scene = linear_to_srgb(camera_rgb) if pipeline.after_gamma else camera_rgb
    if pipeline.bicubic:
        inner = slice(BLUR_MARGIN // 2, -BLUR_MARGIN // 2) if mode == "valid" else slice(None)
        small = downsample(scene, method="bicubic")[inner, inner]
    else:
        small = downsample(convolve(scene, degradation.kernel, mode=mode))
    lower_green = bayer_masks(small.shape[0], small.shape[1], order)[..., 1] & (
        jnp.arange(len(small))[:, None] % 2 == 1
    )
    mosaic = rgb_to_mosaic(small, order) * jnp.where(lower_green, degradation.green, 1)
    noise = degradation.noise
    if pipeline.uniform_noise:
        noise = jnp.stack([0, noise_variance(jnp.asarray(0.18), noise)])
    mosaic = jnp.minimum(add_noise(key, mosaic, noise), 1)
    return srgb_to_linear(mosaic) if pipeline.after_gamma else mosaic


def develop(
    mosaic: Array, camera: Camera, *, order: str = "RGGB", look: Look | None = None, quality: int | None = 95
) -> Array:
    """The camera's own picture of an (H, W) mosaic, as (H, W, 3) sRGB: AHD, rendering, any look, and JPEG."""
    rgb = demosaic_ahd(jnp.clip(balance_mosaic(mosaic, camera.gains, order), 0, 1), camera.matrix, order)
    srgb = jnp.stack(render_planes(jnp.unstack(rgb, axis=-1), camera.matrix), -1)
    srgb = srgb if look is None else apply_look_to_image(srgb, look)
    return srgb if quality is None else jpeg_round_trip(srgb, quality)
