"""Output colour spaces and their ICC profiles."""

import functools
from dataclasses import dataclass

import imagecodecs
import numpy as np

from rawsr_jax.errors import InputError

_D65, _D50 = (0.3127, 0.3290), (0.3457, 0.3585)
_BRADFORD = np.array([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]])


@dataclass(frozen=True)
class ColorSpace:
    """RGB primaries and white as CIE xy, and a gamma; None stands for the sRGB curve."""

    title: str
    primaries: tuple[float, ...]
    white: tuple[float, float]
    gamma: float | None

    @functools.cached_property
    def to_xyz(self) -> np.ndarray:
        """(3, 3) linear RGB to XYZ, adapted to D65."""
        primaries, white = _xyz(np.reshape(self.primaries, (3, 2))).T, _xyz(np.array(self.white))
        cones = (_BRADFORD @ _xyz(np.array(_D65))) / (_BRADFORD @ white)
        return np.linalg.inv(_BRADFORD) * cones @ _BRADFORD @ (primaries * np.linalg.solve(primaries, white))

    @functools.cached_property
    def icc(self) -> bytes:
        """The profile to embed."""
        if self.title in ("sRGB", "Adobe RGB"):
            return imagecodecs.cms_profile("srgb" if self.title == "sRGB" else "adobergb")
        shape = {"whitepoint": self.white, "primaries": self.primaries}
        if self.gamma:
            return imagecodecs.cms_profile("rgb", gamma=self.gamma, **shape)  # type: ignore[arg-type]
        encoded = np.linspace(0, 1, 1024)
        curve = np.where(encoded <= 0.04045, encoded / 12.92, ((encoded + 0.055) / 1.055) ** 2.4)
        return imagecodecs.cms_profile("rgb", transferfunction=np.rint(curve * 65535).astype(np.uint16), **shape)  # type: ignore[arg-type]

    def matrix_from(self, other: ColorSpace) -> np.ndarray:
        """(3, 3) linear RGB in `other` to linear RGB in this space."""
        return np.linalg.solve(self.to_xyz, other.to_xyz)


COLOR_SPACES = {
    "srgb": ColorSpace("sRGB", (0.64, 0.33, 0.30, 0.60, 0.15, 0.06), _D65, None),
    "p3": ColorSpace("Display P3", (0.68, 0.32, 0.265, 0.69, 0.15, 0.06), _D65, None),
    "adobe": ColorSpace("Adobe RGB", (0.64, 0.33, 0.21, 0.71, 0.15, 0.06), _D65, 563 / 256),
    "prophoto": ColorSpace("ProPhoto RGB", (0.7347, 0.2653, 0.1596, 0.8404, 0.0366, 0.0001), _D50, 1.8),
}
SRGB = COLOR_SPACES["srgb"]


def convert(pixels: np.ndarray, icc: bytes, space: ColorSpace) -> np.ndarray:
    """(H, W, C) pixels that `icc` describes, as (H, W, 3) float32 in `space`, clipped to 0..1."""
    kind = {1: "gray", 3: "rgb", 4: "cmyk"}[pixels.shape[-1]]
    try:
        converted = imagecodecs.cms_transform(
            np.ascontiguousarray(pixels[..., 0] if kind == "gray" else pixels),
            icc,
            space.icc,
            colorspace=kind,
            planar=False,
            outcolorspace="rgb",
            outdtype=np.float32,
            intent=imagecodecs.CMS.INTENT.RELATIVE_COLORIMETRIC,
        )
    except imagecodecs.CmsError:
        raise InputError("its colour profile is damaged, or is for another kind of image") from None
    return np.clip(converted, 0, 1)


def identify(icc: bytes) -> ColorSpace:
    """The smallest of `COLOR_SPACES` that holds an RGB profile's gamut, judged by what it does and not by its name."""
    corners = np.eye(3, dtype=np.float32)[None]
    wide = COLOR_SPACES["prophoto"]
    linear = convert(corners, icc, wide)[0].T ** wide.gamma
    return next((s for s in COLOR_SPACES.values() if (s.matrix_from(wide) @ linear).min() > -0.01), wide)


def _xyz(xy: np.ndarray) -> np.ndarray:
    return np.concatenate([xy, 1 - xy.sum(-1, keepdims=True)], -1) / xy[..., 1:]
