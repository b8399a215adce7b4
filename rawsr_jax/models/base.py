"""What every model takes, and what it declares so that one engine can run them all."""

from typing import ClassVar, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from rawsr_jax.ops import BLUR_TERMS


class Softening(NamedTuple):
    """How the blur grows across a capture, from `Shot.blur` where `share` is 0 to `blur` where it is 1."""

    blur: Array  # (B, 7)
    share: Array  # (B, H / 2, W / 2)


class Shot(NamedTuple):
    """A batch of captures. A model reads the fields that it needs."""

    mosaic: Array  # (B, H, W) RGGB, in sensor units of 0..1, without white balance
    gains: Array  # (B, 3) white balance times exposure
    noise: Array  # (B, 2) noise level, as in `ops.noise`
    blur: Array | None = None  # (B, 7) `ops.blur_shape`, for a model that estimates it
    reference: Array | None = None  # (B, H, W, 3) sRGB aligned with the mosaic, for a model that needs it
    softening: Softening | None = None  # None if the blur is the same all over


class Upscaler(nn.Module):
    """Maps a `Shot` to (B, 2H, 2W, 3). The fields of a subclass are its settings, and must be JSON values."""

    linear_output: ClassVar[bool] = False
    """True for camera RGB times `Shot.gains`, which a look then renders. False for finished sRGB."""

    estimates_blur: ClassVar[bool] = False
    """True if the model has a `probe` method, and reads `Shot.blur`."""

    growable: ClassVar[tuple[str, ...]] = ()
    """Settings that may be raised when fine-tuning: what they add starts at zero, and renames nothing."""

    stride: ClassVar[int] = 2
    """Moving the input by this many raw pixels moves the output and changes nothing else."""

    @property
    def needs_reference(self) -> bool:
        """Whether the model reads `Shot.reference`."""
        return False

    @property
    def halo(self) -> int:
        """How many raw pixels the receptive field reaches to each side."""
        raise NotImplementedError

    def interior(self, shot: Shot) -> Array:
        """The output for a tile. A model may save work by leaving out a border of up to its halo."""
        return self(shot)


def blank_shot(size: int = 64) -> Shot:
    """One black capture, to give a model its shapes."""
    zeros = jnp.zeros((1, size, size, 3))
    return Shot(zeros[..., 0], jnp.ones((1, 3)), jnp.zeros((1, 2)), jnp.zeros((1, BLUR_TERMS)), zeros)


def centre_crop(images: Array, height: int, width: int) -> Array:
    """The middle of (B, H, W, C)."""
    top, left = (images.shape[1] - height) // 2, (images.shape[2] - width) // 2
    return images[:, top : top + height, left : left + width]
