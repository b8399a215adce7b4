"""Writing a linear DNG: demosaiced camera RGB that a raw editor develops as it would the original."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import tifffile
from isal import isal_zlib
from PIL.ExifTags import Base

from rawsr_jax.distortion import Distortion
from rawsr_jax.frame import Box
from rawsr_jax.io import dng_color, opcodes
from rawsr_jax.io.dng_color import Tag
from rawsr_jax.io.dng_tags import numbers
from rawsr_jax.io.profiles import SRGB
from rawsr_jax.io.raws import Raw
from rawsr_jax.io.writers import BIG_TIFF_BYTES, STRIP_ROWS, Canvas, in_strips, in_threads, tiff_writer
from rawsr_jax.sampling import RGGB, Cell

_OPCODE_LIST_3, _CFA_PATTERN = 51022, 33422
_TILE = (STRIP_ROWS, 512)  # low, since a row of tiles is gathered before it is written
_LIBRAW_PIXELS = 2**28  # past which its buffer is over the 2 GiB that it allows itself


def sample_type(raw: Raw) -> str:
    """A floating-point source, such as an HDR merge, has shadows that 16 bits would lose."""
    return "float32" if numbers(raw.stored.tags, "SampleFormat", 1)[0] == tifffile.SAMPLEFORMAT.IEEEFP else "uint16"


def size_notes(canvas: Canvas) -> list[str]:
    """A warning if editors that are built on LibRaw will not open the result."""
    too_large = canvas.nbytes > BIG_TIFF_BYTES or canvas.shape[0] * canvas.shape[1] > _LIBRAW_PIXELS
    return ["too large for editors that use LibRaw; --scale or --crop makes it smaller"] if too_large else []


def stated_distortion(raw: Raw) -> Distortion | None:
    """The source's own correction of green, if it has one that bends."""
    size = raw.frame.size
    warps = (op for op in _moved(raw, Box(0, 0, size[1], size[0])) if op and op.kind == opcodes.WARP_RECTILINEAR)
    lenses = (opcodes.warp_to_distortion(op, size) for op in warps)
    return next((lens for lens in lenses if lens.bends()), None)


def lens_opcodes(raw: Raw, region: Box, found: Distortion | None) -> tuple[list[opcodes.Opcode], list[str]]:
    """The source's lens corrections, moved to `region` of its picture; and notes on what became of them.

    A distortion that was `found` in the reference stands in for the source's warps, unless one of those bends.
    """
    pairs, notes = list(zip(raw.unapplied, _moved(raw, region))), []
    if found and not any(op.kind == opcodes.WARP_FISHEYE for op in raw.unapplied):
        warp = opcodes.distortion_to_warp(found)
        pairs = [pair for pair in pairs if pair[0].kind != warp.kind]
        pairs.append((warp, opcodes.move_opcode(warp, found.size, 1, region)))
    elif not raw.stored.tags:
        notes.append("any lens corrections in the maker's own data are not kept")
    kept, lost = [new for _, new in pairs if new], sorted({op.kind for op, new in pairs if new is None})
    if any(op.kind == opcodes.WARP_RECTILINEAR for op in kept) and (found or stated_distortion(raw)):
        notes.append("an opcode tells editors to straighten it")
    return kept, notes + [f"DNG opcodes {', '.join(map(str, lost))} could not be kept"] * bool(lost)


def _moved(raw: Raw, region: Box) -> list[opcodes.Opcode | None]:
    frame = raw.frame
    stored = frame.counts.shape[1::-1] if raw.stored.orientation > 4 else frame.counts.shape[:2]
    region = region._replace(x=region.x + frame.crop.x, y=region.y + frame.crop.y)
    return [
        opcodes.move_opcode(op, (stored[0], stored[1]), raw.stored.orientation, region)
        if frame.stretch == (1, 1)
        else None
        for op in raw.unapplied
    ]


def write_dng(
    path: Path,
    canvas: Canvas,
    bands: Iterable[np.ndarray],
    preview: np.ndarray,
    tags: list[Tag],
    lens: list[opcodes.Opcode],
) -> None:
    """Write bands of camera RGB, with a (h, w, 3) uint8 sRGB preview and `dng_color`'s tags."""
    floating = canvas.dtype == "float32"
    raw_tags = [tag for tag in tags if tag[0] in dng_color.OF_THE_RAW]
    raw_tags.append((Base.WhiteLevel, "I", 3, (1 if floating else 65535,) * 3, True))
    if lens:
        packed = opcodes.pack_opcodes(lens)
        raw_tags.append((_OPCODE_LIST_3, 7, len(packed), packed, True))
    minor = max({dng_color.TONE_MAP: 6, dng_color.TONE_MAP_2: 7}.get(tag[0], 4) for tag in tags)
    versions: list[Tag] = [
        (Base.DNGVersion, "B", 4, (1, minor, 0, 0), True),
        (Base.DNGBackwardVersion, "B", 4, (1, 4 if floating else 3 if lens else 1, 0, 0), True),
    ]
    with tiff_writer(path, canvas) as (writer, options):
        options["extratags"] += versions + [tag for tag in tags if tag[0] not in dng_color.OF_THE_RAW]
        writer.write(preview, photometric="rgb", subfiletype=1, subifds=1, rowsperstrip=len(preview), **options)
        data: Any
        rows, columns = _tile_shape(canvas)
        layout: dict[str, Any] = {"tile": (rows, columns)}
        strips = in_strips(bands, rows, writer.filehandle)
        tiles = _tiles(strips, rows, columns)
        if floating:  # editors read floats only as deflated tiles
            data = in_threads(_deflated_floats, tiles, 16)
            layout |= {"compression": "adobe_deflate", "predictor": 3}
        elif canvas.compress:
            data = in_threads(_lossless_jpeg, tiles, 16)
            layout |= {"compression": "jpeg", "compressionargs": {"lossless": True}, "bitspersample": 16}
        else:
            data = (strip.tobytes() for strip in strips)
            layout = {"rowsperstrip": rows}
        writer.write(
            data,
            shape=canvas.shape,
            dtype=canvas.dtype,
            photometric="linear_raw",
            planarconfig="contig",
            metadata=None,
            software=False,
            extratags=[(Base.NewSubfileType, "I", 1, 0, True), *raw_tags],
            **layout,
            # Or tifffile takes two of the three samples for extras, and Adobe's reader refuses the file.
            extrasamples=False,  # type: ignore[arg-type]
        )


def write_simulated_dng(
    path: Path, mosaic: np.ndarray, matrix: np.ndarray, gains: np.ndarray, preview: np.ndarray, cell: Cell | None = RGGB
) -> None:
    """Sensor values in 0..1 as a 14-bit DNG, with `ops.Camera`'s matrix and gains, and a uint8 sRGB preview."""
    black, white = 512, 16383
    first: list[Tag] = [
        (Base.DNGVersion, "B", 4, (1, 4, 0, 0), True),
        (Base.Orientation, "H", 1, 1, True),
        (Base.Make, "s", 0, "rawsr-jax", True),
        (Base.Model, "s", 0, "Simulated", True),
        *dng_color.basic_color_tags("rawsr-jax Simulated", np.linalg.inv(SRGB.to_xyz @ matrix * gains), gains).values(),
    ]
    levels: list[Tag] = [
        (Base.NewSubfileType, "I", 1, 0, True),
        (Base.BlackLevel, "H", 1, black, True),
        (Base.WhiteLevel, "H", 1, white, True),
    ]
    layout: dict[str, Any] = {"photometric": "linear_raw", "planarconfig": "contig", "extrasamples": False}
    if cell:
        levels.append((Base.CFARepeatPatternDim, "H", 2, np.shape(cell), True))
        levels.append((_CFA_PATTERN, "B", np.size(cell), np.ravel(cell).tolist(), True))
        layout = {"photometric": "cfa"}
    with tifffile.TiffWriter(path) as writer:
        jpeg = {"compression": "jpeg", "compressionargs": {"level": 95}, "rowsperstrip": len(preview)}
        writer.write(preview, photometric="rgb", subfiletype=1, subifds=1, metadata=None, extratags=first, **jpeg)  # type: ignore[arg-type]
        counts = np.clip(mosaic * (white - black) + (black + 0.5), 0, white).astype(np.uint16)
        writer.write(counts, metadata=None, extratags=levels, **layout)


def _tile_shape(canvas: Canvas) -> list[int]:
    """Sides that divide by 16, as TIFF asks, and lie within the picture: LibRaw misreads a tile that is larger."""
    return [min(most, max(side // 16, 1) * 16) for most, side in zip(_TILE, canvas.shape)]


def _tiles(strips: Iterable[np.ndarray], rows: int, columns: int) -> Iterator[np.ndarray]:
    for strip in strips:
        for left in range(0, strip.shape[1], columns):
            tile = strip[:, left : left + columns]
            yield np.pad(tile, ((0, rows - len(tile)), (0, columns - tile.shape[1]), (0, 0)), "edge")


def _deflated_floats(tile: np.ndarray) -> bytes:
    return isal_zlib.compress(imagecodecs.floatpred_encode(tile, axis=1).data, 1)


def _lossless_jpeg(tile: np.ndarray) -> bytes:
    spaces: dict[str, Any] = {"colorspace": "rgb", "outcolorspace": "rgb"}
    return bytes(imagecodecs.jpeg8_encode(tile, lossless=True, predictor=1, bitspersample=16, **spaces))
