"""The numbers in a DNG's tags, and the colour that they describe (DNG specification, chapter 6)."""

from collections.abc import Mapping

import numpy as np
import tifffile
from numpy.typing import ArrayLike

from rawsr_jax.errors import InputError
from rawsr_jax.io.profiles import SRGB

Tags = Mapping[int, tifffile.TiffTag]
_RATIONALS = (tifffile.DATATYPE.RATIONAL, tifffile.DATATYPE.SRATIONAL)
_D65 = 6500
_MCCAMY = (449, 3525, 6823.3, 5520.33)  # his cubic from a chromaticity to its temperature
# Kelvin for EXIF's light sources. Any other is taken as 5500.
_TEMPERATURES = {2: 4150, 3: 2850, 10: 6500, 11: 7500, 12: 6400, 13: 5050, 14: 4150, 15: 3525, 16: 2925, 17: 2850,
                 19: 6500, 21: 6500, 22: 7500, 23: 5000, 24: 3200}  # fmt: skip


def code(name: str) -> int:
    """A tag's number."""
    return int(tifffile.TIFF.TAGS[name])


def numbers(tags: Tags, tag: str | int, default: ArrayLike = ()) -> np.ndarray:
    """A tag's values as a flat array of floats, or the default if it is absent."""
    found = tags.get(code(tag) if isinstance(tag, str) else tag)
    if found is None:
        return np.ravel(default).astype(float)
    if isinstance(found.value, str) or not np.size(found.value):
        raise InputError(f"its tag {found.name} holds no numbers: the file is damaged")
    values = np.ravel(list(found.value) if isinstance(found.value, bytes) else found.value).astype(float)
    if not np.isfinite(values).all():
        raise InputError(f"its tag {found.name} is not finite: the file is damaged")
    return values[::2] / np.where(values[1::2] == 0, np.inf, values[1::2]) if found.dtype in _RATIONALS else values


def xyz_to_camera(tags: Tags, channels: int, temperature: float | None = None) -> np.ndarray | None:
    """(C, 3) under light of that temperature, or as calibrated nearest to D65. None if the tags give none."""
    if channels == 1:
        return SRGB.to_xyz[1:2]
    balance, known = numbers(tags, "AnalogBalance", np.ones(channels))[:, None], {}
    for n in (1, 2):
        if (matrix := numbers(tags, f"ColorMatrix{n}")).any():
            calibration = numbers(tags, f"CameraCalibration{n}", np.eye(channels)).reshape(channels, channels)
            kelvin = _TEMPERATURES.get(int(numbers(tags, f"CalibrationIlluminant{n}", 0)[0]), 5500)
            known[kelvin] = balance * calibration @ matrix.reshape(channels, 3)
    if temperature is None or len(known) < 2:
        return known[min(known, key=lambda kelvin: abs(kelvin - _D65))] if known else None
    warm, cool = sorted(known)
    share = np.interp(1 / temperature, [1 / cool, 1 / warm], [0, 1])
    return share * known[warm] + (1 - share) * known[cool]


def white_balance(tags: Tags, channels: int) -> np.ndarray | None:
    """(C,) gains as shot, from the neutral or else from the white's chromaticity. None if neither is usable."""
    neutral, white = numbers(tags, "AsShotNeutral"), numbers(tags, "AsShotWhiteXY")
    if not (neutral.size and neutral.min() > 0) and len(white) == 2 and white[1] > 0.19:
        slope = (white[0] - 0.332) / (0.1858 - white[1])
        matrix = xyz_to_camera(tags, channels, max(float(np.polyval(_MCCAMY, slope)), 1000))
        neutral = neutral if matrix is None else matrix @ [*white, 1 - white.sum()]
    return 1 / neutral if len(neutral) == channels and neutral.min() > 0 else None
