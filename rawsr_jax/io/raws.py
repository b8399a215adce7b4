"""Reading raw files through LibRaw: levels, pattern, colour, crop and orientation."""

import contextlib
import io
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import rawpy
import tifffile

from rawsr_jax.errors import InputError
from rawsr_jax.frame import Box, Cell, Frame
from rawsr_jax.io import levels, opcodes
from rawsr_jax.io.files import IMAGE_SUFFIXES
from rawsr_jax.io.images import check_size, upright
from rawsr_jax.io.profiles import SRGB

_FLIP_TO_ORIENTATION = (1, 2, 4, 3, 5, 8, 6, 7)
_LONGEST_PERIOD = 8
_RAW_PHOTOMETRICS = (tifffile.PHOTOMETRIC.CFA, tifffile.PHOTOMETRIC.LINEAR_RAW)
_ACTIVE_AREA, _NOISE_PROFILE, _COMPRESSION, _JPEG_XL = 50829, 51041, 259, 52546
_CROP_ORIGIN, _CROP_SIZE = 50719, 50720
_OPCODE_LISTS = {1: 51008, 2: 51009, 3: 51022}


@dataclass(frozen=True, eq=False)
class Raw:
    """A raw file's frame, and all else that a result takes from it."""

    frame: Frame
    orientation: int
    as_shot: bool  # whether the frame's gains are the camera's, and not daylight
    xyz_to_camera: np.ndarray  # (C, 3) under D65
    preview: bytes | np.ndarray | None  # a JPEG or a bitmap, as stored
    facts: dict[str, Any]  # LibRaw's reading of the date, exposure, lens and author
    dng_tags: dict[int, tifffile.TiffTag] = field(default_factory=dict)
    unapplied: tuple[opcodes.Opcode, ...] = ()


def read_raw(path: Path) -> Raw:
    """Open any raw that LibRaw can develop. An `InputError` gives the cause if it cannot."""
    if path.suffix.lower() in IMAGE_SUFFIXES - {".tif", ".tiff"}:
        raise InputError("it is not a raw file; `rawsr interpolate` enlarges ordinary images")
    if not path.stat().st_size:
        raise InputError("the file is empty")
    tags = _dng_tags(path)
    try:
        with rawpy.RawPy() as raw:
            raw.open_file(str(path))
            check_size(raw.sizes.height, raw.sizes.width)
            preview = _preview(path)
            raw.unpack()
            return _read(raw, tags, preview)
    except rawpy.LibRawError as error:
        raise InputError(_likely_cause(path, error, tags)) from error


def _read(raw: Any, tags: dict[int, tifffile.TiffTag], preview: bytes | np.ndarray | None) -> Raw:
    sizes, channels = raw.sizes, raw.num_colors
    orientation = _FLIP_TO_ORIENTATION[sizes.flip & 7]
    as_shot = min(raw.camera_whitebalance[:channels]) > 0
    gains = np.array((raw.camera_whitebalance if as_shot else raw.daylight_whitebalance)[:channels], float)
    gains = gains / gains.min() if gains.min() > 0 else np.ones(channels)
    xyz_to_camera, matrix = _matrices(raw)
    facts = {**raw.other._asdict(), **{f"lens_{key}": value for key, value in raw.lens._asdict().items()}}

    sensor = _sensor(raw)
    if sensor is None:
        counts, cell, black, white, aspect = _developed(raw), None, np.zeros((1, 1, channels), np.float32), 65535.0, 1.0
        crop = Box(0, 0, counts.shape[1], counts.shape[0])
    else:
        (counts, cell, black, white), aspect, crop = sensor, sizes.pixel_aspect, _maker_crop(sizes, tags)
    levels.check_plausible(counts, black, white)
    if cell and channels == 3:
        levels.mend_early_saturation(counts, cell, float(black.max()), white, gains)

    listed = [
        op for n, code in _OPCODE_LISTS.items() if code in tags for op in opcodes.parse_opcodes(n, tags[code].value)
    ]
    maps, shading = [op for op in listed if op.kind == opcodes.GAIN_MAP and op.stage > 1], 1.0
    if maps:
        spare_bits = 16 - int(white).bit_length()  # used, so that rounding the scaled values adds no noise
        np.left_shift(np.minimum(counts, int(white), out=counts), spare_bits, out=counts)
        black, white = black * 2**spare_bits, white * 2**spare_bits
        top, left = _active_origin(tags)
        inset = (max(sizes.top_margin - top, 0), max(sizes.left_margin - left, 0))
        shading = float(np.mean([opcodes.apply_gain_map(op, counts, cell, black, white, inset) for op in maps]))
    lossy = _COMPRESSION in tags and tags[_COMPRESSION].value == tifffile.COMPRESSION.JPEG_LOSSY
    left_over = tuple(op for op in listed if op not in maps and not (lossy and op.kind == opcodes.MAP_POLYNOMIAL))

    stretch = (max(1 / aspect, 1), max(aspect, 1))[:: -1 if orientation > 4 else 1]
    frame = Frame(
        counts=upright(counts, orientation),
        cell=cell and _as_cell(_upright_pattern(np.array(cell), counts.shape, orientation)),
        black=_upright_pattern(black, counts.shape, orientation),
        span=white - float(black.max()),
        gains=gains,
        matrix=matrix,
        crop=_upright_box(crop, counts.shape, orientation),
        stretch=(stretch[0], stretch[1]),
        noise=_noise_profile(tags, shading),
    )
    return Raw(frame, orientation, as_shot or channels == 1, xyz_to_camera, preview, facts, tags, left_over)


def _sensor(raw: Any) -> tuple[np.ndarray, Cell | None, np.ndarray, float] | None:
    """Stored counts, pattern, black and white; or None where only LibRaw knows the layout, as for a diagonal sensor."""
    sizes, channels, counts = raw.sizes, raw.num_colors, raw.raw_image_visible
    if counts.shape[:2] != (sizes.height, sizes.width):
        return None
    blacks, white = np.array(raw.black_level_per_channel, np.float32), float(raw.white_level)
    stated = [w for w in (raw.camera_white_level_per_channel or ()) if (white + blacks.max()) / 2 < w <= white]
    white = float(min(stated, default=white))
    if counts.ndim == 3 or channels == 1:
        return np.atleast_3d(counts)[..., :channels].copy(), None, blacks[:channels].reshape(1, 1, -1), white
    sites = np.array(
        [[raw.raw_color(y + sizes.top_margin, x + sizes.left_margin) for x in range(32)] for y in range(32)]
    )
    lengths = range(2, _LONGEST_PERIOD + 1, 2)
    rows, columns = (next((n for n in lengths if (s[n:] == s[:-n]).all()), None) for s in (sites, sites.T))
    if rows is None or columns is None:
        return None
    sites = sites[:rows, :columns]
    colors = np.where(sites == 3, 1, sites) if channels == 3 else sites  # LibRaw numbers the second green 3
    return counts[..., None].copy(), _as_cell(colors), blacks[sites][..., None], white


def _developed(raw: Any) -> np.ndarray:
    """LibRaw's own demosaicing into square pixels, as linear camera values."""
    options = {"user_wb": [1, 1, 1, 1], "no_auto_bright": True, "adjust_maximum_thr": 0, "user_flip": 0}
    return raw.postprocess(output_color=rawpy.ColorSpace.raw, gamma=(1, 1), output_bps=16, **options)


def _matrices(raw: Any) -> tuple[np.ndarray, np.ndarray]:
    """XYZ to camera, and white-balanced camera to linear sRGB. A file may state either, or neither."""
    channels = raw.num_colors
    xyz_to_camera, matrix = raw.rgb_xyz_matrix[:channels].astype(float), raw.color_matrix[:, :channels].astype(float)
    if channels == 1:
        return SRGB.to_xyz[1:2], np.ones((3, 1))
    if not matrix.any():
        from_srgb = xyz_to_camera @ SRGB.to_xyz if xyz_to_camera.any() else np.eye(3)[[0, 1, 2, 1][:channels]]
        matrix = np.linalg.pinv(from_srgb / from_srgb.sum(1, keepdims=True))
    if not xyz_to_camera.any():
        daylight = np.array(raw.daylight_whitebalance[:channels])
        xyz_to_camera = np.linalg.pinv(SRGB.to_xyz @ matrix) / np.where(daylight > 0, daylight, 1)[:, None]
    return xyz_to_camera, matrix


def _maker_crop(sizes: Any, tags: dict[int, tifffile.TiffTag]) -> Box:
    left, top, width, height = sizes.crop_left_margin, sizes.crop_top_margin, sizes.crop_width, sizes.crop_height
    if _CROP_ORIGIN in tags and _CROP_SIZE in tags:  # LibRaw's copy loses a pixel where the origin is odd
        (left, top), (width, height) = _whole_numbers(tags[_CROP_ORIGIN]), _whole_numbers(tags[_CROP_SIZE])
        top, left = np.add((top, left), _active_origin(tags)).tolist()
    if not (0 < width <= sizes.width + 1 and 0 < height <= sizes.height + 1):
        return Box(0, 0, sizes.width, sizes.height)
    width, height = min(width, sizes.width), min(height, sizes.height)
    x = min(max(left - sizes.left_margin, 0), sizes.width - width)
    return Box(x, min(max(top - sizes.top_margin, 0), sizes.height - height), width, height)


def _whole_numbers(tag: tifffile.TiffTag) -> list[int]:
    values = np.reshape(tag.value, (tag.count, -1))  # a rational is two numbers
    return [round(row[0] / max(row[1:].sum(), 1)) for row in values]


def _active_origin(tags: dict[int, tifffile.TiffTag]) -> tuple[int, int]:
    return tags[_ACTIVE_AREA].value[:2] if _ACTIVE_AREA in tags else (0, 0)


def _noise_profile(tags: dict[int, tifffile.TiffTag], gain: float) -> tuple[float, float] | None:
    values = np.ravel(tags[_NOISE_PROFILE].value if _NOISE_PROFILE in tags else ())
    if not values.size or values.size % 2 or not (0 < values[::2].mean() < 1 and np.isfinite(values).all()):
        return None
    return float(values[::2].mean() * gain), float(max(values[1::2].mean(), 0) * gain**2)


def _upright_pattern(pattern: np.ndarray, shape: tuple[int, ...], orientation: int) -> np.ndarray:
    """A repeating pattern, as it reads from the upright image's origin."""
    (rows, columns), turned = pattern.shape[:2], pattern.shape[:2][:: -1 if orientation > 4 else 1]
    y, x = np.arange(rows + shape[0] % rows) % rows, np.arange(columns + shape[1] % columns) % columns
    return upright(pattern[y][:, x], orientation)[: turned[0], : turned[1]]


def _upright_box(box: Box, shape: tuple[int, ...], orientation: int) -> Box:
    (x, y, width, height), (rows, columns) = box, shape[:2]
    if orientation > 4:
        x, y, width, height, rows, columns = y, x, height, width, columns, rows
    x = columns - x - width if orientation in (2, 3, 6, 7) else x
    return Box(x, rows - y - height if orientation in (3, 4, 7, 8) else y, width, height)


def _as_cell(colors: np.ndarray) -> Cell:
    return tuple(map(tuple, colors.tolist()))


def _preview(path: Path) -> bytes | np.ndarray | None:
    """On a handle of its own, since LibRaw gives up on a whole file after a damaged preview."""
    with contextlib.suppress(rawpy.LibRawError, NotImplementedError), rawpy.RawPy() as raw:
        raw.open_file(str(path))
        data = raw.extract_thumb().data
        return data if isinstance(data, bytes) else data.copy()
    return None


def _dng_tags(path: Path) -> dict[int, tifffile.TiffTag]:
    """The tags of a DNG's first directory and of its raw image, with their values read. Empty for other files."""
    with (
        contextlib.suppress(tifffile.TiffFileError, IndexError, io.UnsupportedOperation),
        tifffile.TiffFile(path) as tiff,
    ):
        first = tiff.pages.first
        if first.is_dng:
            pages = [first, *(page.aspage() for page in first.pages or ())]
            raws = [page for page in pages if page.photometric in _RAW_PHOTOMETRICS and not page.subfiletype]
            for page in raws[:1]:  # LibRaw would return whatever its memory held
                ends = np.add(page.dataoffsets, page.databytecounts)
                if len(ends) < np.prod(page.chunked) or ends.max() > tiff.filehandle.size:
                    check_size(page.imagelength, page.imagewidth)
                    raise InputError("its image data is missing or ends early: the file is stripped or truncated")
            return {tag.code: tag for page in (first, *raws[:1]) for tag in page.tags if tag.value is not None}
    return {}


def _likely_cause(path: Path, error: Exception, tags: dict[int, tifffile.TiffTag]) -> str:
    suffix = path.suffix.lower()
    if suffix in IMAGE_SUFFIXES:
        return "it is not a raw file; `rawsr interpolate` enlarges ordinary images"
    if suffix == ".gpr":
        return "LibRaw cannot decode GoPro's VC-5 compression; convert it to an uncompressed DNG"
    if _COMPRESSION in tags and tags[_COMPRESSION].value == _JPEG_XL:
        return "LibRaw cannot decode this DNG's JPEG XL compression; save it for DNG 1.4 or earlier"
    if isinstance(error, rawpy.LibRawTooBigError):
        return "the sizes in its header are impossible: the file is stripped or damaged"
    if not isinstance(error, rawpy.LibRawFileUnsupportedError):
        return "its image data ends early or is corrupt: the file is truncated or damaged"
    if suffix == ".nef":
        return "LibRaw cannot decode it: it is damaged, or has Nikon's High Efficiency compression; convert it to DNG"
    return "LibRaw does not know it as a raw: it is damaged, not a raw, or from a camera that is too new"
