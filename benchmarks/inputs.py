"""Inputs of any size for timing, made from the built-in procedural scenes."""

import functools
from pathlib import Path

import cv2
import numpy as np
import tifffile
from PIL.ExifTags import Base

from rawsr_jax import ops
from rawsr_jax.distortion import Distortion
from rawsr_jax.io.dng import write_simulated_dng
from rawsr_jax.pipeline.straighten import straightened
from rawsr_jax.training.scenes import procedural_scene

_SIDE = 396  # a whole number of every pattern
_MATRIX = np.array([[1.7, -0.6, -0.1], [-0.2, 1.6, -0.4], [0.0, -0.5, 1.5]])
_GAINS = np.array([2.0, 1.0, 1.5])


@functools.cache
def _scenes() -> np.ndarray:
    return np.stack([procedural_scene(np.random.default_rng(seed), _SIDE) for seed in range(8)])


def _patchwork(pieces: np.ndarray, megapixels: float, seed: int) -> np.ndarray:
    height = round((megapixels * 1e6 / 1.5) ** 0.5 / 4) * 4
    width = height * 3 // 2
    choices = np.random.default_rng(seed).integers(len(pieces), size=(-(-height // _SIDE), -(-width // _SIDE)))
    return np.concatenate([np.concatenate(pieces[row], 1)[:, :width] for row in choices])[:height]


def photograph(megapixels: float, seed: int = 0) -> np.ndarray:
    """(H, W, 3) uint8 sRGB, in the proportion 3:2."""
    return _patchwork(_scenes(), megapixels, seed)


def write_raw(path: Path, megapixels: float, seed: int = 0, sensor: str = "bayer", bent: bool = False) -> Path:
    """A DNG of `photograph` with noise, colour fringes and a brightened preview, which for `bent` is lens-corrected."""
    cell = ops.SENSORS[sensor].cell
    sensed = ops.srgb_to_linear(_scenes() / 255) @ np.linalg.inv(_MATRIX).T / _GAINS
    sensed[..., 0] = (sensed[..., 0] + np.roll(sensed[..., 0], 1, 2)) / 2  # red lies half a pixel from green
    mosaics = np.array(ops.rgb_to_mosaic(sensed, cell)) if cell else sensed
    mosaics += np.random.default_rng(seed).normal(size=mosaics.shape) * np.sqrt(5e-5 * mosaics + 1e-7)
    picture = photograph(megapixels, seed)
    zoom = min(1620 / picture.shape[1], 1)
    preview = cv2.resize(picture, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    if bent:
        preview = straightened(preview, Distortion((2, 3), np.array([1, -0.04, 0, 0])))
    path.parent.mkdir(parents=True, exist_ok=True)
    mosaic = _patchwork(mosaics.astype(np.float32), megapixels, seed)
    write_simulated_dng(path, mosaic, _MATRIX, _GAINS, (255 * (preview / 255) ** 0.85).astype(np.uint8), cell)
    return path


def write_floating(path: Path, source: Path) -> Path:
    """One of `write_raw`'s mosaics in floating point, as an HDR merge is stored. It has no preview."""
    with tifffile.TiffFile(source) as tiff:
        first, raw = tiff.pages.first, tiff.series[1].keyframe
        black, white = raw.tags[Base.BlackLevel].value, raw.tags[Base.WhiteLevel].value
        values = (raw.asarray().astype(np.float32) - black) / (white - black)
        color = (Base.DNGVersion, Base.UniqueCameraModel, Base.ColorMatrix1, Base.AsShotNeutral)
        kept = [first.tags[tag] for tag in color] + [raw.tags[Base.CFARepeatPatternDim], raw.tags["CFAPattern"]]
        tags = [(tag.code, tag.dtype, tag.count, tag.value, True) for tag in kept]
    tifffile.imwrite(path, values, photometric="cfa", metadata=None, extratags=tags)
    return path
