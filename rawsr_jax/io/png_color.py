"""The colour space that a PNG states without a profile: its cICP, sRGB, gAMA and cHRM chunks, in that order."""

import struct
from collections.abc import Mapping

import imagecodecs
import numpy as np

from rawsr_jax.errors import InputError
from rawsr_jax.io.profiles import COLOR_SPACES, SRGB, ColorSpace

_NAMES = (b"cICP", b"sRGB", b"gAMA", b"cHRM", b"mDCV", b"cLLI")
# By their numbers in ITU-T H.273. Video's curves are shown with a gamma of 2.4 (BT.1886).
_PRIMARIES = {1: SRGB.primaries, 9: (0.708, 0.292, 0.17, 0.797, 0.131, 0.046), 12: COLOR_SPACES["p3"].primaries}
_GAMMAS = {1: 2.4, 4: 2.2, 5: 2.8, 6: 2.4, 8: 1.0, 13: None, 14: 2.4, 15: 2.4}


def color_chunks(data: bytes) -> dict[bytes, bytes]:
    """Those chunks of a PNG file that say what its values mean."""
    found, offset = {}, 8
    while (name := data[offset + 4 : offset + 8]) not in (b"IDAT", b""):
        length = int.from_bytes(data[offset : offset + 4])
        if name in _NAMES:
            found[name] = data[offset + 8 : offset + 8 + length]
        offset += length + 12
    return found


def as_profile(chunks: Mapping[bytes, bytes], icc: bytes | None, grey: bool) -> bytes | None:
    """The same meaning as an ICC profile, for formats that have no such chunks. `icc` is the PNG's own."""
    if b"cICP" in chunks:
        primaries, curve, _, full_range = chunks[b"cICP"].ljust(4, b"\0")[:4]
        if primaries not in _PRIMARIES or curve not in _GAMMAS or not full_range:
            if icc:
                return icc
            raise InputError("it has HDR or video colour, which only a PNG result can keep")
        space = ColorSpace("", _PRIMARIES[primaries], SRGB.white, _GAMMAS[curve])
    elif icc or b"sRGB" in chunks or not int.from_bytes(chunks.get(b"gAMA", b"")):
        return icc
    else:
        stated = len(chunks.get(b"cHRM", b"")) == 32 and struct.unpack(">8I", chunks[b"cHRM"])
        x, y, *others = (np.array(stated) / 1e5).tolist() if stated and all(stated) else SRGB.white + SRGB.primaries
        space = ColorSpace("", tuple(others), (x, y), 1e5 / int.from_bytes(chunks[b"gAMA"]))
    try:
        return imagecodecs.cms_profile("gray", whitepoint=space.white, gamma=space.gamma or 2.2) if grey else space.icc
    except imagecodecs.CmsError, ValueError:
        raise InputError("the chunks that give its colour space are damaged") from None
