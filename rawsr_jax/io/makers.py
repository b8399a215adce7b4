"""Facts that camera makers keep in their own ways: the colour space, and the lens."""

import io

import numpy as np
from PIL import TiffTags
from PIL.ExifTags import Base

from rawsr_jax.io.directories import Directory, read_directory

_NIKON_SPACE, _NIKON_LENS = 0x1E, 0x84


def marks_adobe_rgb(exif: Directory, interop: Directory) -> bool:
    """EXIF has no value for it, so makers say "uncalibrated", or 2, or use their own note."""
    if 1 in interop:
        return interop[1][1] == b"R03"
    return exif.get(Base.ColorSpace, (0, 1))[1] in (2, 0xFFFF) or _nikon_note(exif).get(_NIKON_SPACE, (0, 1))[1] == 2


def lens_range(main: Directory, exif: Directory) -> Directory:
    """The lens's focal lengths and apertures, for files that keep them outside EXIF."""
    kind, limits = main.get(Base.LensInfo) or _nikon_note(exif).get(_NIKON_LENS, (0, ()))
    return {Base.LensSpecification: (kind, limits)} if kind == TiffTags.RATIONAL and np.size(limits) == 4 else {}


def with_lens_name(exif: Directory) -> Directory:
    """A lens without a name is called by its range, as in "18-55mm f/3.5-5.6"."""
    kind, limits = exif.get(Base.LensSpecification, (0, ()))
    if Base.LensModel in exif or kind != TiffTags.RATIONAL or np.size(limits) != 4 or not float(limits[0]) > 0:
        return exif
    focal, aperture = (
        "-".join(dict.fromkeys(f"{n:.4g}" for n in map(float, limits[i : i + 2]) if n > 0)) for i in (0, 2)
    )
    return {**exif, Base.LensModel: (TiffTags.ASCII, f"{focal}mm f/{aperture}".removesuffix(" f/").encode())}


def _nikon_note(exif: Directory) -> Directory:
    note = exif.get(Base.MakerNote, (0, b""))[1]
    return read_directory(io.BytesIO(note[10:])) if isinstance(note, bytes) and note.startswith(b"Nikon\0\2") else {}
