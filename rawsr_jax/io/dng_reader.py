"""Reading a DNG by its own tags (DNG specification, chapters 4 and 5), with tifffile and imagecodecs."""

import contextlib
from pathlib import Path

import numpy as np
import tifffile

from rawsr_jax.errors import InputError
from rawsr_jax.frame import Box
from rawsr_jax.io import dng_tags, opcodes
from rawsr_jax.io.dng_tags import Tags, numbers
from rawsr_jax.io.images import check_size
from rawsr_jax.io.stored import Stored
from rawsr_jax.sampling import Cell, repeating_cell

_RAW_PHOTOMETRICS = (tifffile.PHOTOMETRIC.CFA, tifffile.PHOTOMETRIC.LINEAR_RAW)
_PREVIEW_PHOTOMETRICS = (tifffile.PHOTOMETRIC.RGB, tifffile.PHOTOMETRIC.YCBCR)
_PATTERN_SIZE, _PATTERN, _ROW_FIELDS, _COLUMN_FIELDS, _PREVIEW_SPACE = 33421, 33422, 50975, 52547, 50970
_OPCODE_LISTS = {1: 51008, 2: 51009, 3: 51022}
_VC5 = 9
_LARGEST_PREVIEW = 64_000_000


def read_dng(path: Path) -> Stored | None:
    """None if the file is no DNG, or has a layout of sites that only LibRaw knows."""
    try:
        tiff = tifffile.TiffFile(path)
    except Exception:  # not a TIFF, or too damaged to tell
        return None
    with tiff, np.errstate(all="raise", under="ignore"):
        try:
            return _read(tiff) if len(tiff.pages) and tiff.pages.first.is_dng else None
        except InputError:
            raise
        except Exception as error:  # a wrong tag can make anything fail, and each codec has errors of its own
            raise InputError("its tags or its image data make no sense: the file is damaged or stripped") from error


def _read(tiff: tifffile.TiffFile) -> Stored | None:
    first = tiff.pages.first
    pages = [first, *(page.aspage() for page in first.pages or ())]
    page = next(page for page in pages if page.photometric in _RAW_PHOTOMETRICS and not page.subfiletype)
    check_size(page.imagelength, page.imagewidth)
    tags = {tag.code: tag for source in (first, page) for tag in source.tags if tag.value is not None}
    cell, channels = None, page.samplesperpixel
    if page.photometric == tifffile.PHOTOMETRIC.CFA:
        cell = _cell(tags)
        if cell is None:
            return None
        channels = len(np.unique(cell))
    if channels not in (1, 3, 4) or (cell and page.samplesperpixel > 1):
        raise InputError(f"it has {channels} colours, and only 1, 3 or 4 can be rendered")

    listed = [
        op for n, code in _OPCODE_LISTS.items() if code in tags for op in opcodes.parse_opcodes(n, tags[code].value)
    ]
    curves = [op for op in listed if op.stage == 2 and op.kind in (opcodes.MAP_TABLE, opcodes.MAP_POLYNOMIAL)]
    counts, black, span = _linear(_pixels(page, tags), tags)
    if curves:  # a lossy DNG holds its values under a curve
        counts, black, span = (
            opcodes.apply_curves(curves, counts, black, span),
            np.zeros((1, 1, 1)),
            np.array([65535.0]),
        )

    scale, orientation = numbers(tags, "DefaultScale", (1, 1)), int(first.tags.valueof("Orientation", 1))
    aspect = float(scale[0] / scale[1])
    if not 1 / 4 <= aspect <= 4:
        raise InputError("its pixels' shape is impossible: the file is damaged")
    preview, preview_tags = _preview(pages)
    return Stored(
        counts,
        cell,
        black,
        np.broadcast_to(span, channels),
        dng_tags.white_balance(tags, channels),
        dng_tags.xyz_to_camera(tags, channels),
        _crop(tags, *counts.shape[:2]),
        1.0 if abs(aspect - 1) < 0.005 else aspect,
        orientation if 1 <= orientation <= 8 else 1,
        preview,
        tags={**{code: tag for code, tag in tags.items() if code != _PREVIEW_SPACE}, **preview_tags},
        opcodes=tuple(op for op in listed if op not in curves),
        noise=_noise_profile(tags),
    )


def _cell(tags: Tags) -> Cell | None:
    planes = numbers(tags, "CFAPlaneColor", (0, 1, 2)).tolist()
    shape = numbers(tags, _PATTERN_SIZE).astype(int)
    pattern = np.reshape([planes.index(color) for color in numbers(tags, _PATTERN)], shape)
    if len(np.unique(pattern)) != len(planes):
        raise InputError("its pattern of colours lacks one of them: the file is damaged")
    return repeating_cell(np.tile(pattern, 32 // shape + 2)) if numbers(tags, "CFALayout", 1)[0] == 1 else None


def _pixels(page: tifffile.TiffPage, tags: Tags) -> np.ndarray:
    """The (H, W, samples) active area, as stored."""
    if page.compression == _VC5:
        raise InputError("it has GoPro's VC-5 compression; convert it to an uncompressed DNG")
    ends = np.add(page.dataoffsets, page.databytecounts)
    if len(ends) < np.prod(page.chunked) or ends.max() > page.parent.filehandle.size or not min(page.databytecounts):
        raise InputError("its image data is missing or ends early: the file is stripped or truncated")
    check_size(page.tilelength, page.tilewidth)
    if page.samplesperpixel > 4:
        raise InputError(f"it has {page.samplesperpixel} samples a pixel: the file is damaged")
    planes, _, height, width, samples = page.shaped
    values = np.moveaxis(page.asarray().reshape(planes, height, width, samples), 0, 2).reshape(height, width, -1)
    for axis, tag in enumerate((_ROW_FIELDS, _COLUMN_FIELDS)):
        if (fields := int(numbers(tags, tag, 1)[0])) > 1:  # every n-th line is stored first, then those after each
            order = np.argsort(np.arange(values.shape[axis]) % fields, kind="stable")
            values = values.take(np.argsort(order), axis)
    top, left, bottom, right = numbers(tags, "ActiveArea", (0, 0, height, width)).astype(int)
    values = values[top:bottom, left:right]
    if min(values.shape[:2]) < 16:
        raise InputError("it holds no picture: its image is under 16 pixels a side")
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise InputError("it holds values that are not finite")
    return values.astype(np.float32, copy=False) if values.dtype.kind == "f" else values


def _linear(values: np.ndarray, tags: Tags) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Counts in proportion to the light, their repeating black, and each sample's span from that to white."""
    (height, width, samples), bits = values.shape, int(numbers(tags, "BitsPerSample")[0])
    white = numbers(tags, "WhiteLevel", 1 if values.dtype.kind == "f" else 2**bits - 1)
    if (table := numbers(tags, "LinearizationTable")).size and values.dtype.kind == "u":
        values = np.pad(table.astype(np.uint16), (0, 2**16), "edge")[values]
    rows, columns = numbers(tags, "BlackLevelRepeatDim", (1, 1)).astype(int)
    black = numbers(tags, "BlackLevel", 0)
    black = black.reshape(1, 1, 1) if black.size == 1 else black.reshape(rows, columns, -1)
    down, across = (
        numbers(tags, "BlackLevelDeltaV", np.zeros(height)),
        numbers(tags, "BlackLevelDeltaH", np.zeros(width)),
    )
    span = white - black.max((0, 1)) - down.max() - across.max()
    if down.any() or across.any():
        values = values - np.float32(down).reshape(height, 1, 1) - np.float32(across).reshape(width, 1)
    np.broadcast_to(black, (*black.shape[:2], samples))  # fails if the tag has another number of samples
    return values, black.astype(np.float32), span


def _crop(tags: Tags, height: int, width: int) -> Box:
    size = np.rint(numbers(tags, "DefaultCropSize", (width, height)))
    size = np.minimum(size, (width, height)) if size.min() >= 16 else np.array([width, height])
    origin = np.clip(np.rint(numbers(tags, "DefaultCropOrigin", (0, 0))), 0, (width, height) - size)
    return Box(*map(int, (*origin, *size)))


def _noise_profile(tags: Tags) -> tuple[float, float] | None:
    values = numbers(tags, "NoiseProfile")
    if not values.size or values.size % 2 or not (np.abs(values) < 1).all() or values[::2].mean() <= 0:
        return None
    return float(values[::2].mean()), float(max(values[1::2].mean(), 0))


def _preview(pages: list[tifffile.TiffPage]) -> tuple[bytes | np.ndarray | None, dict[int, tifffile.TiffTag]]:
    """The largest colour preview that can be read, and the tag that gives its colour space."""
    previews = [page for page in pages if page.subfiletype == 1 and page.photometric in _PREVIEW_PHOTOMETRICS]
    for page in sorted(previews, key=lambda page: -page.size):
        with contextlib.suppress(Exception):  # a damaged preview must not cost the raw
            if page.size <= 3 * _LARGEST_PREVIEW and page.axes == "YXS" and page.dtype in (np.uint8, np.uint16):
                tags = {_PREVIEW_SPACE: page.tags[_PREVIEW_SPACE]} if _PREVIEW_SPACE in page.tags else {}
                if page.compression != tifffile.COMPRESSION.JPEG or len(page.dataoffsets) > 1 or page.jpegtables:
                    return page.asarray()[..., :3], tags
                file = page.parent.filehandle
                file.seek(page.dataoffsets[0])
                return file.read(min(page.databytecounts[0], file.size)), tags
    return None, {}
