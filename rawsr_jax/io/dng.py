"""Writing a linear DNG: demosaiced camera RGB that a raw editor develops as it would the original."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
from PIL.ExifTags import Base

from rawsr_jax.frame import Box
from rawsr_jax.io import opcodes
from rawsr_jax.io.metadata import Metadata
from rawsr_jax.io.profiles import COLOR_SPACES, SRGB, ColorSpace
from rawsr_jax.io.raws import Raw
from rawsr_jax.io.writers import STRIP_ROWS, Canvas, in_strips, tiff_writer

_WIDE = COLOR_SPACES["prophoto"]
STAND_IN = ColorSpace("linear ProPhoto RGB", _WIDE.primaries, _WIDE.white, 1.0)
"""The camera space of a DNG from a sensor with one or four colours, which few editors would open as they are."""

_CARRIED = {tifffile.TIFF.TAGS[name] for name in (  # noqa: SIM905
    "UniqueCameraModel ColorMatrix1 ColorMatrix2 CameraCalibration1 CameraCalibration2 CalibrationIlluminant1 "
    "CalibrationIlluminant2 ForwardMatrix1 ForwardMatrix2 AnalogBalance BaselineExposure BaselineExposureOffset "
    "LinearResponseLimit CameraCalibrationSignature ProfileCalibrationSignature ProfileName ProfileHueSatMapDims "
    "ProfileHueSatMapData1 ProfileHueSatMapData2 ProfileHueSatMapEncoding ProfileToneCurve ProfileEmbedPolicy "
    "ProfileCopyright ProfileLookTableDims ProfileLookTableData ProfileLookTableEncoding DefaultBlackRender"
).split()}  # fmt: skip
_AS_SHOT = (Base.AsShotNeutral, Base.AsShotWhiteXY)
_OPCODE_LIST_3, _D65, _TILE = 51022, 21, 256
Tag = tuple[int, int | str, int, object, bool]


def lens_opcodes(raw: Raw, region: Box) -> tuple[list[opcodes.Opcode], list[str]]:
    """The source's lens corrections, moved to `region` of its picture; and a note on any that are lost."""
    frame = raw.frame
    stored = frame.counts.shape[1::-1] if raw.orientation > 4 else frame.counts.shape[:2]
    region = region._replace(x=region.x + frame.crop.x, y=region.y + frame.crop.y)
    movable = frame.stretch == (1, 1)
    moved = [
        opcodes.move_opcode(op, (stored[0], stored[1]), raw.orientation, region) if movable else None
        for op in raw.unapplied
    ]
    lost = sorted({op.kind for op, new in zip(raw.unapplied, moved) if new is None})
    notes = [f"DNG opcodes {', '.join(map(str, lost))} could not be kept"] if lost else []
    if not raw.dng_tags:
        notes.append("any lens corrections in the maker's own data are not kept")
    return [op for op in moved if op], notes


def write_dng(
    path: Path,
    canvas: Canvas,
    bands: Iterable[np.ndarray],
    raw: Raw,
    source: Metadata,
    preview: np.ndarray,
    lens: list[opcodes.Opcode],
) -> None:
    """Write uint16 bands of camera RGB, with a (h, w, 3) uint8 sRGB preview. `source` is the unstripped metadata."""
    raw_tags: list[Tag] = [(Base.WhiteLevel, "I", 3, (65535,) * 3, True)]
    if lens:
        packed = opcodes.pack_opcodes(lens)
        raw_tags.append((_OPCODE_LIST_3, 7, len(packed), packed, True))
    versions: list[Tag] = [
        (Base.DNGVersion, "B", 4, (1, 4, 0, 0), True),
        (Base.DNGBackwardVersion, "B", 4, (1, 3 if lens else 1, 0, 0), True),
    ]
    with tiff_writer(path, canvas) as (writer, options):
        options["extratags"] += versions + _color_tags(raw, source)
        writer.write(preview, photometric="rgb", subfiletype=1, subifds=1, rowsperstrip=len(preview), **options)
        if canvas.compress:
            data = _lossless_tiles(in_strips(bands, _TILE, writer))
            layout = {
                "tile": (_TILE, _TILE),
                "compression": "jpeg",
                "compressionargs": {"lossless": True},
                "bitspersample": 16,
            }
        else:
            data = (strip.tobytes() for strip in in_strips(bands, STRIP_ROWS, writer))
            layout = {"rowsperstrip": STRIP_ROWS}
        writer.write(
            data,
            shape=canvas.shape,
            dtype="uint16",
            photometric="linear_raw",
            extrasamples=False,  # or tifffile takes two of the three for extras, and Adobe's reader refuses the file
            planarconfig="contig",
            metadata=None,
            software=False,
            extratags=[(Base.NewSubfileType, "I", 1, 0, True), *raw_tags],
            **layout,  # type: ignore[arg-type]
        )


def write_simulated_dng(
    path: Path, mosaic: np.ndarray, matrix: np.ndarray, gains: np.ndarray, preview: np.ndarray
) -> None:
    """An RGGB mosaic in 0..1 as a 14-bit DNG, with `ops.Camera`'s matrix and gains, and a uint8 sRGB preview."""
    black, white = 512, 16383
    first: list[Tag] = [
        (Base.DNGVersion, "B", 4, (1, 4, 0, 0), True),
        (Base.Make, "s", 0, "rawsr-jax", True),
        (Base.Model, "s", 0, "Simulated", True),
        *_basic_color_tags("rawsr-jax Simulated", np.linalg.inv(SRGB.to_xyz @ matrix * gains), gains).values(),
    ]
    levels: list[Tag] = [
        (Base.CFARepeatPatternDim, "H", 2, (2, 2), True),
        (33422, "B", 4, (0, 1, 1, 2), True),  # CFAPattern
        (Base.BlackLevel, "H", 1, black, True),
        (Base.WhiteLevel, "H", 1, white, True),
    ]
    with tifffile.TiffWriter(path) as writer:
        jpeg = {"compression": "jpeg", "compressionargs": {"level": 95}, "rowsperstrip": len(preview)}
        writer.write(preview, photometric="rgb", subfiletype=1, subifds=1, metadata=None, extratags=first, **jpeg)  # type: ignore[arg-type]
        counts = np.clip(mosaic * (white - black) + (black + 0.5), 0, white).astype(np.uint16)
        writer.write(counts, photometric="cfa", metadata=None, extratags=levels)


def _basic_color_tags(name: str, xyz_to_camera: np.ndarray, gains: np.ndarray) -> dict[int, Tag]:
    tags: list[Tag] = [
        (Base.UniqueCameraModel, "s", 0, name.encode(), True),
        (Base.ColorMatrix1, "2i", 9, _rationals(xyz_to_camera), True),
        (Base.CalibrationIlluminant1, "H", 1, _D65, True),
        (Base.AsShotNeutral, "2I", 3, _rationals(1 / gains), True),
    ]
    return {tag[0]: tag for tag in tags}


def _color_tags(raw: Raw, source: Metadata) -> list[Tag]:
    """The source DNG's own colour description where there is one, else LibRaw's."""
    make, model, own = source.text(Base.Make), source.text(Base.Model), raw.frame.channels == 3
    name = model if make.lower().partition(" ")[0] in model.lower() else f"{make} {model}"
    matrix, gains = (raw.xyz_to_camera, raw.frame.gains) if own else (np.linalg.inv(STAND_IN.to_xyz), np.ones(3))
    tags = _basic_color_tags(name if own and name else "rawsr-jax", matrix, gains)
    if own and Base.ColorMatrix1 in raw.dng_tags:
        carried = _CARRIED | set(_AS_SHOT if raw.as_shot else ())
        if raw.as_shot and Base.AsShotWhiteXY in raw.dng_tags:
            del tags[Base.AsShotNeutral]
        for code in carried & raw.dng_tags.keys():
            tag = raw.dng_tags[code]
            tags[code] = (
                code,
                tag.dtype,
                tag.count,
                tag.value.encode() if isinstance(tag.value, str) else tag.value,
                True,
            )
    return list(tags.values())


def _lossless_tiles(rows: Iterable[np.ndarray]) -> Iterator[bytes]:
    for row in rows:
        padded = np.pad(row, ((0, _TILE - len(row)), (0, -row.shape[1] % _TILE), (0, 0)), "edge")
        for tile in np.split(padded, padded.shape[1] // _TILE, 1):
            options = {
                "lossless": True,
                "predictor": 1,
                "bitspersample": 16,
                "colorspace": "rgb",
                "outcolorspace": "rgb",
            }
            yield bytes(imagecodecs.jpeg8_encode(np.ascontiguousarray(tile), **options))  # type: ignore[arg-type]


def _rationals(values: np.ndarray) -> list[int]:
    return [
        part for value in values.ravel() for part in Fraction(float(value)).limit_denominator(10**6).as_integer_ratio()
    ]
