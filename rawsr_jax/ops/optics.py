"""A real lens, as a product of transfer functions. Lengths and frequencies go by high-resolution pixels."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

LENS_REACH = 16
"""Pixels that a lens's kernel reaches to each side."""

BLUR_TERMS = 7
"""How many numbers `blur_shape` gives."""

_WAVELENGTHS = np.array([600, 535, 465]) / 535  # of red, green and blue, over green's
_OTHER_THAN_GREEN = np.array([1, 0, 1])


@dataclass(frozen=True)
class Lens:
    """Ranges from which a lens is drawn. The defaults span a fine prime on a bare sensor to an old compact camera."""

    diffraction: tuple[float, float] = (0.3, 2.2)  # the wavelength times the f-number
    aberration: tuple[float, float] = (0.0, 0.9)  # standard deviation of the core's own spread
    skirt: tuple[float, float] = (0.0, 0.28)  # share of light that spherical aberration and coma lay around the core
    scatter: tuple[float, float] = (0.0, 0.14)  # share of light in the long tail
    split: tuple[float, float] = (1.1, 2.0)  # of an anti-aliasing filter's four spots
    filtered: tuple[float, float] = (0.5, 0.5)  # share of cameras with that filter
    color_focus: tuple[float, float] = (0.0, 1.0)  # typical further spread of red and of blue
    color_shift: tuple[float, float] = (0.0, 0.5)  # typical distance of each from green, along an axis


def lens_transfer(key: Array, ranges: Array) -> Array:
    """(3, 33, 17) `rfft2` of each colour's kernel about the origin, for the (8, 2) fields of a `Lens`."""
    value_key, shape_key, color_key, lean_key = jax.random.split(key, 4)
    diffraction, aberration, skirt, scatter, split, filtered, color_focus, color_shift = jax.random.uniform(
        value_key, (len(ranges),), minval=ranges[:, 0], maxval=ranges[:, 1]
    )
    luck, power, skirt_width, tail_width = jax.random.uniform(
        shape_key, (4,), minval=np.array([0, 0.7, 1.3, 2.0]), maxval=np.array([1, 1.1, 3.2, 4.8])
    )
    focus, glow, down, across = jax.random.normal(color_key, (4, 3, 1, 1)) * _OTHER_THAN_GREEN[:, None, None]
    stretch, coma = jax.random.normal(lean_key, (2, 2))
    fy, fx = np.meshgrid(np.fft.fftfreq(2 * LENS_REACH + 1), np.fft.rfftfreq(2 * LENS_REACH + 1), indexing="ij")
    square = 2 * np.pi**2 * (fx * fx + fy * fy)  # exp(-square * s^2) is a Gaussian of deviation s

    # A round aperture passes the share by which it overlaps a copy of itself, moved in proportion to the frequency.
    apart = jnp.minimum(np.hypot(fy, fx) * _WAVELENGTHS[:, None, None] * diffraction, 1)
    airy = (jnp.arccos(apart) - apart * jnp.sqrt(1 - apart * apart)) * 2 / np.pi
    # Astigmatism stretches the core. Away from green, a colour mostly focuses worse, and now and then better.
    lean = 0.6 * jnp.tanh(0.6 * stretch)
    stretched = square + 2 * np.pi**2 * (lean[0] * (fx * fx - fy * fy) + lean[1] * 2 * fx * fy)
    variance = jnp.maximum(aberration**2 + (color_focus * focus) ** 2 * jnp.where(focus > -0.5, 1, -0.5), 0)
    core = jnp.exp(-((stretched * variance) ** power))
    share = jnp.minimum(skirt * jnp.exp(0.6 * color_focus * glow), 0.6)

    def moved(dy: Array, dx: Array) -> Array:
        return jnp.exp(-2j * np.pi * (fy * dy + fx * dx))

    # Coma puts the skirt to one side. The centroid stays, since nothing in a picture could tell that it had moved.
    aside = 0.35 * skirt_width * coma
    spot = ((1 - share) + share * jnp.exp(-stretched * skirt_width**2) * moved(*aside)) * core
    spot *= moved(color_shift * down - share * aside[0], color_shift * across - share * aside[1])
    split *= luck < filtered
    birefringence = jnp.cos(np.pi * split * fy) * jnp.cos(np.pi * split * fx)
    tail = (1 + 2 * square * tail_width**2) ** -1.5  # of light that falls off exponentially
    return airy * spot * birefringence * (1 - scatter + scatter * tail)


def through_lens(kernel: Array, transfer: Array) -> Array:
    """A (K, K) kernel and a `lens_transfer` together, as a (33, 33, 3) kernel."""
    padded = jnp.pad(kernel, LENS_REACH - len(kernel) // 2)
    planes = jnp.maximum(jnp.fft.irfft2(jnp.fft.rfft2(padded) * transfer, padded.shape), 0)
    return jnp.moveaxis(planes / planes.sum((1, 2), keepdims=True), 0, -1)


def blur_shape(kernel: Array) -> Array:
    """(7,) summary of a (K, K, 3) kernel, by the Gaussians that pass as much contrast as it does.

    The first is the log of green's width at 0.1 cycles, and the next two are its stretch along the axes and the
    diagonals. Then come how much wider it is at 0.04 (its tail), how much more contrast it has at 0.2 than that width
    gives, and how much wider red and blue are. The sensor pixel's width is included, so a point has a finite size.
    """
    frequencies, angles = np.array([0.04, 0.1, 0.2]), np.arange(4) * np.pi / 4
    y, x = np.indices(kernel.shape[:2])
    waves = np.exp(
        2j
        * np.pi
        * np.multiply.outer(frequencies, np.multiply.outer(np.cos(angles), x) + np.multiply.outer(np.sin(angles), y))
    )
    contrast = jnp.abs(jnp.einsum("fayx,yxc->fac", waves, kernel, precision="highest"))
    variance = -jnp.log(jnp.maximum(contrast, 0.08)) / (2 * np.pi**2 * frequencies[:, None, None] ** 2)
    widths, green = jnp.log(variance.mean(1) + 0.25) / 2, variance[1, :, 1]
    stretch = (green[:2] - green[2:]) / (2 * green.mean() + 0.5)
    fine = contrast[2, :, 1].mean() - jnp.exp(-2 * np.pi**2 * frequencies[2] ** 2 * green.mean())
    tail, red, blue = jnp.stack([widths[0, 1], widths[1, 0], widths[1, 2]]) - widths[1, 1]
    return jnp.stack([widths[1, 1], *stretch, tail, 2 * fine, red, blue])
