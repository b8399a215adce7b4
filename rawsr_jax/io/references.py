"""Finding the picture whose look a result should have."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from rawsr_jax.errors import InputError
from rawsr_jax.io.dng_tags import numbers
from rawsr_jax.io.images import Picture, read_image, upright
from rawsr_jax.io.metadata import is_adobe_rgb
from rawsr_jax.io.profiles import COLOR_SPACES, ColorSpace
from rawsr_jax.io.raws import Raw
from rawsr_jax.io.results import camera_jpegs

_SIZE = 1536  # a look needs no more pixels a side
_ADOBE_PREVIEW = 3


class Reference(NamedTuple):
    """(H, W, 3) float32 encoded in `space`, and the words that name it to the user."""

    pixels: np.ndarray
    space: ColorSpace
    name: str


def read_reference(path: Path) -> Reference:
    """A JPEG, TIFF, PNG or WebP as a reference."""
    picture = read_image(path, _SIZE // 2)
    if not picture.icc and picture.mode == "rgb" and is_adobe_rgb(path):
        picture = replace(picture, icc=COLOR_SPACES["adobe"].icc)
    return _reduced(picture, path.name)


def automatic_references(path: Path, raw: Raw, adobe: bool, passed_over: list[str]) -> Iterator[Reference]:
    """A JPEG of the same name, then the embedded preview. Unreadable ones are noted in `passed_over`.

    A preview without a profile is in Adobe RGB if a DNG's tag, or else the raw's EXIF (`adobe`), says so.
    """
    for sidecar in camera_jpegs(path):
        try:
            yield read_reference(sidecar)
        except (InputError, OSError) as error:
            passed_over.append(f"passed over {sidecar.name}: {error}")
    # A bitmap without colour is only a sketch for file browsers, as Raspberry Pi's is: no camera stores a look so.
    stored = raw.stored.preview
    if stored is None or (
        isinstance(stored, np.ndarray) and raw.frame.channels > 1 and not np.ptp(np.atleast_3d(stored), axis=2).any()
    ):
        return
    try:
        picture = preview_picture(stored, raw.stored.orientation, _SIZE // 2)
    except InputError as error:
        passed_over.append(f"passed over the embedded preview: {error}")
        return
    adobe = numbers(raw.stored.tags, "PreviewColorSpace", _ADOBE_PREVIEW * adobe)[0] == _ADOBE_PREVIEW
    icc = picture.icc or (COLOR_SPACES["adobe"].icc if adobe and picture.mode == "rgb" else None)
    yield _reduced(replace(picture, icc=icc), "the embedded preview")


def preview_picture(stored: bytes | np.ndarray, orientation: int, least: int) -> Picture:
    """A raw's JPEG or bitmap, upright. A JPEG may be decoded at a reduced size of `least` pixels a side."""
    if isinstance(stored, bytes):
        picture = read_image(stored, least)
    else:
        picture = Picture(np.atleast_3d(stored), "rgb" if stored.shape[2:] == (3,) else "gray")
    return picture if picture.turned else replace(picture, pixels=upright(picture.pixels, orientation))


def _reduced(picture: Picture, name: str) -> Reference:
    height, width, channels = picture.pixels.shape
    scale = _SIZE / max(height, width)
    if scale < 1:
        size = (max(round(width * scale), 1), max(round(height * scale), 1))
        pixels = cv2.resize(np.ascontiguousarray(picture.pixels), size, interpolation=cv2.INTER_AREA)
        picture = Picture(pixels.reshape(*size[::-1], channels), picture.mode, picture.alpha, picture.icc)
    space = picture.space()
    return Reference(picture.rgb(space), space, name)
