"""The two controls: how much blur is undone, and how much noise is removed."""

from dataclasses import dataclass

import numpy as np
from jax import Array

from rawsr_jax.errors import UsageError
from rawsr_jax.measure.blur import BlurField

_PIXEL = 0.25  # the variance that a sensor pixel's own width has in `ops.blur_shape`
_NOISE_REACH = 1.5  # deviations at which a model's change of a plain enlargement is taken half for denoising


@dataclass(frozen=True)
class Controls:
    """At 1, each does as much as was measured."""

    strength: float = 1.0
    denoise: float = 1.0

    def __post_init__(self) -> None:
        for name, most in (("strength", 2), ("denoise", 1)):
            if not 0 <= getattr(self, name) <= most:
                raise UsageError(f"{name} must be from 0 to {most}, not {getattr(self, name)}")


def scaled_blur(blur: BlurField, strength: float) -> BlurField:
    """The blur with `strength` times the variance, as if the light had passed that many such lenses."""

    def scaled(shape: np.ndarray) -> np.ndarray:
        variance = _PIXEL + strength * max(np.exp(2 * shape[0]) - _PIXEL, 0)
        return np.array([np.log(variance) / 2, *shape[1:] * min(strength, 1)], np.float32)

    return blur if strength == 1 else blur._replace(sharpest=scaled(blur.sharpest), softest=scaled(blur.softest))


def blur_spread(blur: BlurField) -> np.float32:
    """The variance of the sharpest blur in raw pixels, without the pixel's own."""
    return np.float32((np.exp(2 * blur.sharpest[0]) - _PIXEL) / 4)


def blended(restored: Array, plain: Array, sigma: Array, strength: Array) -> Array:
    """For a model that is not told the blur: scale what it changed by more than the noise's `sigma` can explain."""
    change = restored - plain
    return restored + (strength - 1) * change**3 / (change**2 + (_NOISE_REACH * sigma) ** 2 + 1e-12)
