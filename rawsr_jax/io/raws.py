"""From a raw file to an upright frame: its levels, shading, colour, crop and orientation."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from rawsr_jax.errors import InputError
from rawsr_jax.frame import SHADING_NODES, Box, Frame
from rawsr_jax.io import opcodes
from rawsr_jax.io.dng_reader import read_dng
from rawsr_jax.io.files import IMAGE_SUFFIXES
from rawsr_jax.io.images import upright
from rawsr_jax.io.libraw import read_with_libraw
from rawsr_jax.io.profiles import SRGB
from rawsr_jax.io.stored import Stored, rendering_matrix
from rawsr_jax.measure.saturation import clipping_levels
from rawsr_jax.sampling import as_cell

# How much of each sRGB primary the filters of a usual camera pass, once balanced. It stands in for an unknown one.
_USUAL_FILTERS = np.array([[0.63, 0.32, 0.05], [0.10, 0.68, 0.22], [0.03, 0.30, 0.67]])
_ZERO_ROWS = 0.25  # of a stripped file
_ASPECT_CROP = 0.05  # share of a side that a maker's crop must cut to be the photographer's choice, and not a margin


@dataclass(frozen=True, eq=False)
class Raw:
    """A raw file's frame, and all else that a result takes from it."""

    frame: Frame
    stored: Stored
    as_shot: bool  # whether the frame's gains are the camera's, and not daylight
    xyz_to_camera: np.ndarray | None  # (C, 3) under D65; None if the frame's matrix is only a stand-in
    unapplied: tuple[opcodes.Opcode, ...]
    shown: Box  # the part of the frame's counts that the camera's own picture shows


def read_raw(path: Path, *, uncropped: bool = False) -> Raw:
    """Open a raw; an `InputError` gives the cause if that fails. `uncropped` keeps what an aspect ratio has cut off."""
    if path.suffix.lower() in IMAGE_SUFFIXES - {".tif", ".tiff"}:
        raise InputError("it is not a raw file; `rawsr interpolate` enlarges ordinary images")
    if not path.stat().st_size:
        raise InputError("the file is empty")
    stored = read_dng(path) or read_with_libraw(path)
    counts, orientation, channels = stored.counts, stored.orientation, len(stored.span)
    _check_plausible(counts, stored.black, stored.span)
    crop = _without_aspect(stored.crop, *counts.shape[:2]) if uncropped and not stored.tags else stored.crop

    usual = (_USUAL_FILTERS @ np.linalg.inv(SRGB.to_xyz))[[0, 1, 2, 1][:channels]]
    with np.errstate(all="ignore"):
        colors = usual if stored.xyz_to_camera is None else stored.xyz_to_camera
        if not (np.isfinite(colors).all() and (colors @ SRGB.to_xyz).sum(1).min() > 0):
            raise InputError("its colour matrix is impossible: the file is damaged")
    matrix, daylight = rendering_matrix(colors)
    gains = daylight if stored.as_shot is None else stored.as_shot

    full = clipping_levels(counts, stored.cell, stored.black, stored.span)
    nodes = np.linspace(0, 1, SHADING_NODES)
    y, x = (crop.y + nodes * crop.height) / counts.shape[0], (crop.x + nodes * crop.width) / counts.shape[1]
    shading, unapplied = opcodes.shading(stored.opcodes, y, x, counts.shape[:2], stored.cell, channels)
    stretch = (max(1 / stored.aspect, 1), max(stored.aspect, 1))[:: -1 if orientation > 4 else 1]
    frame = Frame(
        counts=upright(counts, orientation),
        cell=stored.cell and as_cell(_upright_pattern(np.array(stored.cell), counts.shape, orientation)),
        black=_upright_pattern(stored.black, counts.shape, orientation).astype(np.float32),
        span=stored.span * full,
        gains=gains / gains.min(),
        matrix=matrix,
        crop=upright_box(crop, counts.shape, orientation),
        stretch=(stretch[0], stretch[1]),
        noise=stored.noise and (stored.noise[0] / full.mean(), stored.noise[1] / full.mean() ** 2),
        shading=np.ascontiguousarray(upright(shading * full, orientation), np.float32),
    )
    shown, as_shot = upright_box(stored.crop, counts.shape, orientation), stored.as_shot is not None or channels == 1
    return Raw(frame, stored, as_shot, stored.xyz_to_camera, unapplied, shown)


def with_matrix(raw: Raw, matrix: np.ndarray) -> Raw:
    """A raw of a camera that was not known, with a (3, 3) matrix from its white-balanced values to linear sRGB."""
    xyz_to_camera = np.linalg.inv(SRGB.to_xyz @ matrix) / raw.frame.gains[:, None]
    return replace(raw, frame=replace(raw.frame, matrix=matrix), xyz_to_camera=xyz_to_camera)


def upright_box(box: Box, shape: tuple[int, ...], orientation: int) -> Box:
    """A box of a stored image of `shape`, once that is turned upright."""
    (x, y, width, height), (rows, columns) = box, shape[:2]
    if orientation > 4:
        x, y, width, height, rows, columns = y, x, height, width, columns, rows
    x = columns - x - width if orientation in (2, 3, 6, 7) else x
    return Box(x, rows - y - height if orientation in (3, 4, 7, 8) else y, width, height)


def _check_plausible(counts: np.ndarray, black: np.ndarray, span: np.ndarray) -> None:
    """Some stripped files unpack without complaint, to zeros or to random bits."""
    rows = counts[:: max(len(counts) // 128, 1), :, 0].astype(float)
    steps = [np.abs(rows[:, n:] - rows[:, :-n]) for n in (2, 12)]
    usual = [float(np.median(step)) for step in steps]
    random = min(usual) > 0.25 * (span.max() + black.max())
    if not span.min() > 0 or random or np.mean(~rows.any(1)) > (_ZERO_ROWS if black.min() > 0 else 0.99):
        raise InputError("it holds no picture: its image data has been stripped or is damaged")


def _without_aspect(crop: Box, height: int, width: int) -> Box:
    """The crop, widened along a side that it cuts deeply to the margin that it leaves along the other."""
    cuts = (1 - crop.width / width, 1 - crop.height / height)
    if max(cuts) < _ASPECT_CROP or min(cuts) >= _ASPECT_CROP:
        return crop
    margin = min(crop.x, crop.y, width - crop.x - crop.width, height - crop.y - crop.height)
    if cuts[0] > cuts[1]:
        return crop._replace(x=margin, width=width - 2 * margin)
    return crop._replace(y=margin, height=height - 2 * margin)


def _upright_pattern(pattern: np.ndarray, shape: tuple[int, ...], orientation: int) -> np.ndarray:
    """A repeating pattern, as it reads from the upright image's origin."""
    (rows, columns), turned = pattern.shape[:2], pattern.shape[:2][:: -1 if orientation > 4 else 1]
    y, x = np.arange(rows + shape[0] % rows) % rows, np.arange(columns + shape[1] % columns) % columns
    return upright(pattern[y][:, x], orientation)[: turned[0], : turned[1]]
