"""Reading the makers' own raw formats, through LibRaw."""

import contextlib
import io
from pathlib import Path
from typing import Any

import numpy as np
import rawpy

from rawsr_jax.errors import InputError
from rawsr_jax.frame import Box
from rawsr_jax.io.files import IMAGE_SUFFIXES
from rawsr_jax.io.images import check_size
from rawsr_jax.io.profiles import SRGB
from rawsr_jax.io.stored import Stored
from rawsr_jax.sampling import Cell, repeating_cell

_FLIP_TO_ORIENTATION = (1, 2, 4, 3, 5, 8, 6, 7)
_LINEAR: dict[str, Any] = {"output_color": rawpy.ColorSpace.raw, "gamma": (1, 1), "output_bps": 16, "user_flip": 0}
_LINEAR |= {"no_auto_bright": True, "adjust_maximum_thr": 0}


def read_with_libraw(path: Path) -> Stored:
    """Open any raw that LibRaw can develop. An `InputError` gives the cause if it cannot."""
    data = path.read_bytes()  # rawpy cannot open a name that is not UTF-8
    try:
        with rawpy.RawPy() as raw:
            raw.open_buffer(io.BytesIO(data))
            check_size(raw.sizes.height, raw.sizes.width)
            preview = read_preview(data)[0]
            raw.unpack()
            return _read(raw, preview, phase_one=b"IIII" in data[:32] or b"MMMM" in data[:32])
    except rawpy.LibRawError as error:
        raise InputError(_likely_cause(path, error)) from error


def _read(raw: Any, preview: bytes | np.ndarray | None, *, phase_one: bool) -> Stored:
    sizes, channels, xyz_to_camera = raw.sizes, raw.num_colors, _xyz_to_camera(raw)
    facts = {**raw.other._asdict(), **{f"lens_{key}": value for key, value in raw.lens._asdict().items()}}
    gains = np.array(raw.camera_whitebalance[:channels], float)
    sensor, aspect, crop = _sensor(raw), sizes.pixel_aspect, _maker_crop(sizes)
    if sensor is None or phase_one:
        counts, cell, black, white = (
            _developed(raw, sensor and sensor[1]),
            sensor and sensor[1],
            np.zeros((1, 1, 1)),
            65535.0,
        )
        if sensor is None:
            aspect, crop = 1.0, Box(0, 0, counts.shape[1], counts.shape[0])
    else:
        counts, cell, black, white = sensor
    if gains.min() > 0 and _balanced_already(raw):
        xyz_to_camera, gains = (
            None if xyz_to_camera is None else xyz_to_camera * (gains / gains.max())[:, None],
            0 * gains + 1,
        )
    span, as_shot = np.full(channels, white - black.max()), gains if gains.min() > 0 else None
    orientation = _FLIP_TO_ORIENTATION[sizes.flip & 7]
    return Stored(counts, cell, black, span, as_shot, xyz_to_camera, crop, aspect, orientation, preview, facts)


def _sensor(raw: Any) -> tuple[np.ndarray, Cell | None, np.ndarray, float] | None:
    """Stored counts, pattern, black and white; or None where only LibRaw knows the layout, as for a diagonal sensor."""
    sizes, channels, counts = raw.sizes, raw.num_colors, raw.raw_image_visible
    if counts.shape[:2] != (sizes.height, sizes.width):
        return None
    blacks, white = np.array(raw.black_level_per_channel, np.float32), float(raw.white_level)
    if counts.ndim == 3 or channels == 1:
        return np.atleast_3d(counts)[..., :channels].copy(), None, blacks[:channels].reshape(1, 1, -1), white
    sites = repeating_cell(
        np.array([[raw.raw_color(y + sizes.top_margin, x + sizes.left_margin) for x in range(32)] for y in range(32)])
    )
    if sites is None:
        return None
    cell = tuple(tuple(1 if site == channels == 3 else site for site in row) for row in sites)  # the second green is 3
    return counts[..., None].copy(), cell, blacks[np.array(sites)][..., None], white


def _developed(raw: Any, cell: Cell | None) -> np.ndarray:
    """LibRaw's demosaicing into square pixels, as linear camera values; with a `cell`, only each site's own value.

    Phase One's black level and calibration are applied only here, and LibRaw reports neither.
    """
    if cell is None:
        return raw.postprocess(user_wb=[1, 1, 1, 1], **_LINEAR)
    rgb = raw.postprocess(user_wb=[1, 1, 1, 1], demosaic_algorithm=rawpy.DemosaicAlgorithm.LINEAR, **_LINEAR)
    mosaic = np.empty((*rgb.shape[:2], 1), rgb.dtype)
    for (y, x), color in np.ndenumerate(cell):
        sites = np.s_[y :: len(cell), x :: len(cell[0])]
        mosaic[sites] = rgb[sites][..., color, None]
    return mosaic


def _balanced_already(raw: Any) -> bool:
    """True for small raws and multiple exposures. rawpy does not say so, but LibRaw then develops with equal gains."""
    raw.dcraw_process(rawpy.Params(use_camera_wb=True, half_size=True, **_LINEAR))
    return bool(np.ptp(raw.auto_whitebalance[: raw.num_colors]) == 0)


def _xyz_to_camera(raw: Any) -> np.ndarray | None:
    """From LibRaw's table, else from the matrix to sRGB that the file states. They map in opposite directions."""
    channels = raw.num_colors
    xyz_to_camera, matrix = raw.rgb_xyz_matrix[:channels].astype(float), raw.color_matrix[:, :channels].astype(float)
    if channels == 1:
        return SRGB.to_xyz[1:2]
    if xyz_to_camera.any() or not matrix.any():
        return xyz_to_camera if xyz_to_camera.any() else None
    daylight = np.array(raw.daylight_whitebalance[:channels])
    return np.linalg.pinv(SRGB.to_xyz @ matrix) / np.where(daylight > 0, daylight, 1)[:, None]


def _maker_crop(sizes: Any) -> Box:
    width, height = sizes.crop_width, sizes.crop_height
    if not (0 < width <= sizes.width + 1 and 0 < height <= sizes.height + 1):
        return Box(0, 0, sizes.width, sizes.height)
    width, height = min(width, sizes.width), min(height, sizes.height)
    x = min(max(sizes.crop_left_margin - sizes.left_margin, 0), sizes.width - width)
    return Box(x, min(max(sizes.crop_top_margin - sizes.top_margin, 0), sizes.height - height), width, height)


def read_preview(data: bytes) -> tuple[bytes | np.ndarray | None, int]:
    """A raw's JPEG or bitmap, and its orientation. It has its own handle: LibRaw gives up after a damaged preview."""
    with contextlib.suppress(rawpy.LibRawError, NotImplementedError), rawpy.RawPy() as raw:
        raw.open_buffer(io.BytesIO(data))
        orientation, thumbnail = _FLIP_TO_ORIENTATION[raw.sizes.flip & 7], raw.extract_thumb().data
        return thumbnail if isinstance(thumbnail, bytes) else thumbnail.copy(), orientation
    return None, 1


def _likely_cause(path: Path, error: Exception) -> str:
    suffix = path.suffix.lower()
    if suffix in IMAGE_SUFFIXES:
        return "it is not a raw file; `rawsr interpolate` enlarges ordinary images"
    if suffix == ".gpr":
        return "LibRaw cannot decode GoPro's VC-5 compression; convert it to an uncompressed DNG"
    if isinstance(error, rawpy.LibRawTooBigError):
        return "the sizes in its header are impossible: the file is stripped or damaged"
    if not isinstance(error, rawpy.LibRawFileUnsupportedError):
        return "its image data ends early or is corrupt: the file is truncated or damaged"
    if suffix == ".nef":
        return "LibRaw cannot decode it: it is damaged, or has Nikon's High Efficiency compression; convert it to DNG"
    return "LibRaw does not know it as a raw: it is damaged, not a raw, or from a camera that is too new"
