"""The tags by which an editor shows a DNG result as it shows the original: colour, brightness, tone map and crop."""

import struct
from fractions import Fraction

import numpy as np
import tifffile
from PIL.ExifTags import Base

from rawsr_jax.errors import InputError
from rawsr_jax.frame import Box
from rawsr_jax.io.dng_tags import code, numbers
from rawsr_jax.io.images import upright
from rawsr_jax.io.metadata import Metadata
from rawsr_jax.io.profiles import COLOR_SPACES, ColorSpace
from rawsr_jax.io.raws import Raw

Tag = tuple[int, int | str, int, object, bool]
_WIDE = COLOR_SPACES["prophoto"]
STAND_IN = ColorSpace("linear ProPhoto RGB", _WIDE.primaries, _WIDE.white, 1.0)
"""The camera space of a DNG from a sensor with one or four colours, which few editors would open as they are."""

TONE_MAP, TONE_MAP_2 = 52525, 52544  # ProfileGainTableMap, in the raw's directory; and its successor, in the first
_USER_CROP, _D65 = 51125, 21
OF_THE_RAW = (TONE_MAP, _USER_CROP)
_TONE = set(map(code, ("BaselineExposureOffset", "ProfileToneCurve", "DefaultBlackRender")))
_NAMES = set(map(code, ("ProfileName", "ProfileCopyright")))
_COLOR = set(map(code, (  # noqa: SIM905
    "UniqueCameraModel ColorMatrix1 ColorMatrix2 CameraCalibration1 CameraCalibration2 CalibrationIlluminant1 "
    "CalibrationIlluminant2 ForwardMatrix1 ForwardMatrix2 AnalogBalance LinearResponseLimit CameraCalibrationSignature "
    "ProfileCalibrationSignature ProfileHueSatMapDims ProfileHueSatMapData1 ProfileHueSatMapData2 "
    "ProfileHueSatMapEncoding ProfileEmbedPolicy ProfileLookTableDims ProfileLookTableData ProfileLookTableEncoding"
).split()))  # fmt: skip
# Linear values before and after the tone curve that Adobe's programs apply when a profile has none.
_ADOBE_CURVE = ((0, 0.02, 0.05, 0.1, 0.18, 0.3, 0.5, 1), (0, 0.021, 0.077, 0.195, 0.388, 0.597, 0.805, 1))
_STOPS = (-0.5, 2.5)  # the range of makers' own biases
_MOST_STOPS = 16  # beyond any HDR merge's


def stated_exposure(raw: Raw) -> float:
    """The stops by which a DNG asks to be brightened; 0 for any other raw."""
    return float(np.nan_to_num(numbers(raw.stored.tags, "BaselineExposure", 0)[0]).clip(-_MOST_STOPS, _MOST_STOPS))


def baseline_exposure(raw: Raw, neutral: float = 0, shown: float = 0) -> float:
    """A DNG's own, else what takes the `neutral` rendering's median to the reference's, both in linear light."""
    stops = stated_exposure(raw)
    if not raw.stored.tags and shown and neutral > 0:
        stops = np.clip(np.log2(np.interp(shown, *_ADOBE_CURVE[::-1]) / neutral), *_STOPS)
    return float(stops + np.log2(raw.frame.headroom) * (raw.frame.channels == 3))


def basic_color_tags(name: str, xyz_to_camera: np.ndarray, gains: np.ndarray) -> dict[int, Tag]:
    """The least that a DNG needs."""
    tags: list[Tag] = [
        (Base.UniqueCameraModel, "s", 0, name.encode(), True),
        (Base.ColorMatrix1, "2i", 9, _rationals(xyz_to_camera), True),
        (Base.CalibrationIlluminant1, "H", 1, _D65, True),
        (Base.AsShotNeutral, "2I", 3, _rationals(1 / gains), True),
    ]
    return {tag[0]: tag for tag in tags}


def color_tags(raw: Raw, source: Metadata, stops: float, *, stripped: bool) -> list[Tag]:
    """The source DNG's own description where there is one, else LibRaw's."""
    make, model, stated = source.text(Base.Make), source.text(Base.Model), raw.stored.tags
    name, carried = model if make.lower().partition(" ")[0] in model.lower() else f"{make} {model}", set(_TONE)
    if raw.frame.channels == 3 and raw.xyz_to_camera is not None:
        tags = basic_color_tags(name or "rawsr-jax", raw.xyz_to_camera, raw.frame.gains)
        if raw.stored.xyz_to_camera is not None:
            carried |= _COLOR | (set() if stripped else _NAMES)
            if raw.as_shot and numbers(stated, "AsShotNeutral").any():
                carried.add(Base.AsShotNeutral)
            elif raw.as_shot and Base.AsShotWhiteXY in stated:
                del tags[Base.AsShotNeutral]
                carried.add(Base.AsShotWhiteXY)
    else:
        tags = basic_color_tags("rawsr-jax", np.linalg.inv(STAND_IN.to_xyz), np.ones(3))
    tags[Base.BaselineExposure] = (Base.BaselineExposure, "2i", 1, _rationals(np.array(stops)), True)
    return list((tags | {number: _copied(stated[number]) for number in carried & stated.keys()}).values())


def placed_tags(raw: Raw, region: Box) -> list[Tag]:
    """The tone maps and the in-camera crop, turned and moved to a `region` of the picture."""
    crop, (down, across) = raw.frame.crop, raw.frame.stretch
    left, top, width, height = (round(n / stretch) for n, stretch in zip(region, (across, down) * 2))
    region = Box(crop.x + left, crop.y + top, max(width, 1), max(height, 1))
    tags: dict[int, Tag] = {}
    for number in {TONE_MAP, TONE_MAP_2} & raw.stored.tags.keys():
        table = _moved_tone_map(raw.stored.tags[number], raw, region)
        tags[number] = (number, tifffile.DATATYPE.UNDEFINED, len(table), table, True)
    edges = np.resize(numbers(raw.stored.tags, _USER_CROP, (0, 0, 1, 1)), (2, 2))  # y and x of two corners
    corners = np.sort(_upright_fractions(edges, raw.stored.orientation), 0) * raw.shown[:1:-1] + raw.shown[1::-1]
    fractions = ((corners - region[1::-1]) / region[:1:-1]).clip(0, 1)
    if region == raw.frame.crop and (fractions[0] < fractions[1]).all() and (fractions != [[0], [1]]).any():
        tags[_USER_CROP] = (_USER_CROP, "2I", 4, _rationals(fractions), True)
    return list(tags.values())


def _moved_tone_map(tag: tifffile.TiffTag, raw: Raw, region: Box) -> bytes:
    layout, order = "2I4dI5f" + "I3f" * (tag.code == TONE_MAP_2), tag.parent.tiff.byteorder
    try:
        rows, columns, *header = struct.unpack_from(order + layout, tag.value)
        kind = ("u1", "u2", "f2", "f4")[header[10] if tag.code == TONE_MAP_2 else 3]
        table = np.frombuffer(tag.value, order + kind, rows * columns * header[4], struct.calcsize(order + layout))
        table = upright(table.reshape(rows, columns, -1), raw.stored.orientation)
    except struct.error, ValueError, IndexError, TypeError, OverflowError:
        raise InputError("its DNG tone map is damaged") from None
    extent = np.multiply(header[:2], (rows - 1, columns - 1))
    end = extent + header[2:4]
    ends = np.array([header[2:4], end])
    ends = np.sort(_upright_fractions(ends, raw.stored.orientation), 0) * raw.frame.counts.shape[:2]
    first, last = (ends - region[1::-1]) / region[:1:-1]
    spacing = np.where(last > first, (last - first) / np.maximum(np.array(table.shape[:2]) - 1, 1), 1)
    head = struct.pack("<" + layout, *table.shape[:2], *spacing, *first, *header[4:])
    return head + table.astype("<" + kind).tobytes()


def _upright_fractions(places: np.ndarray, orientation: int) -> np.ndarray:
    """(N, 2) y and x as fractions of the stored image, as fractions of the upright one."""
    places = places[:, ::-1] if orientation > 4 else places
    return np.where([orientation in (3, 4, 7, 8), orientation in (2, 3, 6, 7)], 1 - places, places)


def _copied(tag: tifffile.TiffTag) -> Tag:
    return tag.code, tag.dtype, tag.count, tag.value.encode() if isinstance(tag.value, str) else tag.value, True


def _rationals(values: np.ndarray) -> list[int]:
    return [
        part for value in values.ravel() for part in Fraction(float(value)).limit_denominator(10**6).as_integer_ratio()
    ]
