"""What every model takes, and what it declares so that one pipeline can run them all."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from rawsr_jax import ops
from rawsr_jax.errors import InputError
from rawsr_jax.sampling import BAYER, Sampling

_LEAST_SIDE = 32  # raw pixels to which a smaller capture is padded


class Softening(NamedTuple):
    """How the blur grows across a capture, from `Shot.blur` where `share` is 0 to `blur` where it is 1."""

    blur: Array  # (B, 7)
    share: Array  # (B, H / 2, W / 2), rounded up


class Shot(NamedTuple):
    """A batch of captures. A model reads the fields that it needs."""

    mosaic: Array  # (B, H, W) in the model's pattern, or (B, H, W, C) without one. 0..1, without white balance
    gains: Array  # (B, C) white balance times exposure
    noise: Array  # (B, 2) noise level, as in `ops.noise`
    blur: Array | None = None  # (B, 7) `ops.blur_shape`; None has the model estimate it
    reference: Array | None = None  # (B, H, W, 3) sRGB aligned with the mosaic, for a model that needs it
    softening: Softening | None = None  # None if the blur is the same all over


class Upscaler(nn.Module):
    """Maps a `Shot` to (B, 2H, 2W, C). The fields of a subclass are its settings, and must be JSON values."""

    linear_output: ClassVar[bool] = False
    """True for camera RGB times `Shot.gains`, which a look then renders. False for finished sRGB."""

    estimates_blur: ClassVar[bool] = False
    """True if the model has a `probe` method, and reads `Shot.blur`."""

    growable: ClassVar[tuple[str, ...]] = ()
    """Settings that may be raised when fine-tuning: what they add starts at zero, and renames nothing."""

    widenable: ClassVar[tuple[str, ...]] = ()
    """Numbers of channels that may be multiplied by a whole number when fine-tuning."""

    stride: ClassVar[int] = 2
    """Moving the input by this many raw pixels moves the output and changes nothing else."""

    @property
    def side_multiple(self) -> int:
        """A call pads a capture's sides to multiples of this."""
        return self.stride

    @property
    def sampling(self) -> Sampling:
        """The sensor that the model is for, and that training simulates."""
        return BAYER

    def takes(self, sampling: Sampling) -> bool:
        """Whether the model restores that sensor's captures, whatever their optics."""
        return (sampling.cell, sampling.channels) == (self.sampling.cell, self.sampling.channels)

    @property
    def needs_mosaic(self) -> bool:
        """Whether the model reads `Shot.mosaic`."""
        return True

    @property
    def needs_reference(self) -> bool:
        """Whether the model reads `Shot.reference`."""
        return False

    @property
    def halo(self) -> int:
        """How many raw pixels the receptive field reaches to each side."""
        raise NotImplementedError

    def for_crop(self, crop: int) -> Upscaler:
        """The model to train on crops of that side, should its output depend on how much it sees."""
        return self

    def interior(self, shot: Shot) -> Array:
        """The output for a tile. A model may save work by leaving out a border of up to its halo."""
        return self(shot)


def any_size(call: Callable[[Any, Shot], Array]) -> Callable[[Any, Shot], Array]:
    """Have a model's call refuse a shot that it cannot take, pad the rest, and crop the result."""

    @functools.wraps(call)
    def checked_call(model: Upscaler, shot: Shot) -> Array:
        height, width = checked_size(model, shot)
        return call(model, padded(model, shot))[:, : 2 * height, : 2 * width]

    return checked_call


def checked_size(model: Upscaler, shot: Shot) -> tuple[int, int]:
    """A shot's height and width. An `InputError` names the field that the model cannot take."""
    name, sampling = "mosaic" if model.needs_mosaic else "reference", model.sampling
    values, pixel = getattr(shot, name), sampling.pixel_shape if model.needs_mosaic else (3,)
    shape: tuple[int, ...] = getattr(values, "shape", ())
    if shape[3:] == (1,) and model.takes(ops.sensor_sampling(None, 1)):
        pixel = (1,)
    if len(shape) < 3 or shape[3:] != pixel or not jnp.issubdtype(values.dtype, jnp.floating):
        layout, found = ", ".join(["B", "H", "W", *map(str, pixel)]), values is not None and jnp.result_type(values)
        raise InputError(
            f"this model is for a {sampling.title}: Shot.{name} must be ({layout}) floats, not {shape} {found or None}"
        )
    batch, height, width = shape[:3]
    if height < sampling.period[0] or width < sampling.period[1]:
        raise InputError(f"Shot.{name} is {height}x{width}, which is smaller than its pattern")
    wanted = {"gains": (batch, *(pixel or (sampling.channels,))), "noise": (batch, 2)}
    wanted |= {"reference": (batch, height, width, 3)} if model.needs_reference else {}
    for field, expected in wanted.items():
        if (given := getattr(getattr(shot, field), "shape", None)) != expected:
            raise InputError(f"Shot.{field} must be an array of {expected}, not {given}")
    return height, width


def padded(model: Upscaler, shot: Shot) -> Shot:
    """A shot that is mirrored at its far edges, to a multiple of the model's `side_multiple`."""
    size = checked_size(model, shot)
    extra = [max(n, _LEAST_SIDE) - n + -max(n, _LEAST_SIDE) % model.side_multiple for n in size]
    if not any(extra):
        return shot
    pad = functools.partial(ops.pad_mosaic, before=0, after=extra, period=model.sampling.period, row_axis=1)
    mosaic, reference = jax.tree.map(pad, (shot.mosaic, shot.reference))
    softening = shot.softening
    if softening:
        widths = [(0, (n + more) // 2 - now) for n, more, now in zip(size, extra, softening.share.shape[1:])]
        softening = softening._replace(share=jnp.pad(softening.share, [(0, 0), *widths], "edge"))
    return shot._replace(mosaic=mosaic, reference=reference, softening=softening)


def blank_shot(size: int = 64, sampling: Sampling = BAYER) -> Shot:
    """One black capture, to give a model its shapes."""
    mosaic, reference = (jnp.zeros((1, size, size, *pixel)) for pixel in (sampling.pixel_shape, (3,)))
    return Shot(mosaic, jnp.ones((1, sampling.channels)), jnp.zeros((1, 2)), jnp.zeros((1, ops.BLUR_TERMS)), reference)
