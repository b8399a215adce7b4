"""EXIF: reading it from raws and images, and serialising it for a result. Pillow does both."""

import contextlib
import io
import re
import struct
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
from PIL import Image, IptcImagePlugin, TiffTags
from PIL.ExifTags import IFD, Base
from PIL.TiffImagePlugin import IFDRational, ImageFileDirectory_v2

from rawsr_jax.io import xmp
from rawsr_jax.io.files import JPEG_SUFFIXES, sidecars

Directory = dict[int, tuple[int, Any]]
"""Tag to TIFF type and value."""

_MAIN_TAGS = {Base.ImageDescription, Base.Make, Base.Model, Base.DateTime, Base.Artist, Base.Copyright, Base.Rating,
              Base.XPTitle, Base.XPComment, Base.XPAuthor, Base.XPKeywords, Base.XPSubject}  # fmt: skip
_EXPOSURE_TAGS = {Base.ExposureTime, Base.FNumber, Base.ISOSpeedRatings, Base.DateTimeOriginal, Base.FocalLength}
_RESOLUTION = {Base.XResolution, Base.YResolution, Base.ResolutionUnit}
# These describe the source's pixels, point into its file, or are Windows' padding.
_STALE = {Base.MakerNote, IFD.Interop, Base.CFAPattern, Base.SubjectLocation, 0x9214, Base.CompressedBitsPerPixel,
          Base.FocalPlaneXResolution, Base.FocalPlaneYResolution, Base.FocalPlaneResolutionUnit,
          0xEA1C, 0xEA1D}  # fmt: skip
_IPTC = {Base.Artist: 80, Base.Copyright: 116, Base.ImageDescription: 120}
_NIKON_SPACE, _NIKON_LENS = 0x1E, 0x84
_HEADER = b"II*\0\x08\0\0\0"


@dataclass(frozen=True)
class Metadata:
    """What a result keeps of its source."""

    main: Directory = field(default_factory=dict)
    exif: Directory = field(default_factory=dict)
    gps: Directory = field(default_factory=dict)
    properties: tuple[Element, ...] = ()  # of XMP
    adobe_rgb: bool = False  # the camera was set to it

    def text(self, tag: int) -> str:
        """A main tag's text, or nothing."""
        value = self.main.get(tag, (0, b""))[1]
        return value.decode(errors="replace").strip("\0 ") if isinstance(value, bytes) else ""

    def subdirectories(self, height: int, width: int, srgb: bool) -> dict[int, Directory]:
        """The EXIF and GPS directories that are not empty, for a result of that size."""
        updated: Directory = {
            Base.ExifImageWidth: (TiffTags.LONG, width),
            Base.ExifImageHeight: (TiffTags.LONG, height),
            Base.ColorSpace: (TiffTags.SHORT, 1 if srgb else 0xFFFF),
        }
        exif = self.exif and {Base.ExifVersion: (TiffTags.UNDEFINED, b"0232"), **self.exif, **updated}
        return {int(tag): directory for tag, directory in ((IFD.Exif, exif), (IFD.GPSInfo, self.gps)) if directory}

    def exif_block(self, height: int, width: int, srgb: bool) -> bytes:
        """EXIF as JPEG, PNG and WebP hold it; empty if there is none."""
        children = self.subdirectories(height, width, srgb)
        if not (self.main or children):
            return b""
        main = {**self.main, Base.Orientation: (TiffTags.SHORT, 1), **dict.fromkeys(children, (TiffTags.LONG, 0))}
        start, tail = len(_HEADER + serialise(main, len(_HEADER))), b""
        for tag, child in children.items():
            main[tag] = (TiffTags.LONG, start + len(tail))
            tail += serialise(child, start + len(tail))
        return _HEADER + serialise(main, len(_HEADER)) + tail


def serialise(directory: Directory, offset: int, *, big: bool = False) -> bytes:
    """A little-endian TIFF or BigTIFF directory that is to lie at `offset`."""
    ifd = ImageFileDirectory_v2(b"II+\0\x08\0\0\0" + bytes(8) if big else _HEADER, group=0)
    for tag, (kind, value) in directory.items():
        ifd.tagtype[tag] = kind
        ifd[tag] = value
    return ifd.tobytes(offset)


def xmp_sidecar(path: Path) -> list[Path]:
    """`STEM.EXT.xmp`, else `STEM.xmp`, else nothing."""
    return sidecars(path, (".xmp",), whole_name=True)[:1]


def raw_metadata(path: Path, preview: object, facts: Mapping[str, Any]) -> Metadata:
    """A raw's own EXIF, filled in from its JPEG preview's and from LibRaw's `facts`, with any XMP sidecar."""
    with path.open("rb") as file:
        head = file.read(2**20)
        if head[4:8] == b"ftyp":  # Canon's CR3 keeps each directory in a box of its own
            main, exif, gps = (_load(io.BytesIO(head.partition(box)[2])) for box in (b"CMT1", b"CMT2", b"CMT4"))
            packet = re.search(rb"<x:xmpmeta.*?</x:xmpmeta>", head, re.DOTALL)
            own = Metadata(main, _fresh(exif), gps, xmp.read_embedded(packet and packet[0]), _adobe_rgb(exif, {}))
        else:
            own = _from_tiff(io.BytesIO(head.partition(b"\0TTW")[2][4:]) if head[:4] == b"\0MRM" else file)
    shown = Metadata()
    if isinstance(preview, bytes):
        with contextlib.suppress(OSError):
            shown = _from_image(preview)
    known = _from_facts(facts, head + path.read_bytes()[-(2**16) :] if head[6:14] == b"HEAPCCDR" else b"")
    return Metadata(
        {**known.main, **_only(shown.main, _MAIN_TAGS), **_only(own.main, _MAIN_TAGS | _RESOLUTION)},
        _with_lens_name({**_fresh(known.exif), **shown.exif, **own.exif}),
        own.gps or shown.gps,
        _properties(path, own.properties or shown.properties),
        own.adobe_rgb or shown.adobe_rgb,
    )


def is_adobe_rgb(path: Path) -> bool:
    """Whether a camera has marked its JPEG as Adobe RGB, which it does without a profile."""
    if path.suffix.lower() not in JPEG_SUFFIXES:
        return False
    found = _from_image(path.read_bytes())
    return found.adobe_rgb and Base.Make in found.main


def image_metadata(path: Path) -> Metadata:
    """The EXIF and XMP of a PNG, JPEG, TIFF or WebP, with any XMP sidecar."""
    data = path.read_bytes()
    own = _from_tiff(io.BytesIO(data)) if data[:2] in (b"II", b"MM") else _from_image(data)
    return Metadata({**_from_iptc(data), **own.main}, own.exif, own.gps, _properties(path, own.properties))


def _from_iptc(data: bytes) -> Directory:
    """The credits in a JPEG's or a TIFF's IPTC record, as the EXIF tags that every format can hold."""
    with (
        contextlib.suppress(OSError, SyntaxError, ValueError, TypeError, LookupError),
        Image.open(io.BytesIO(data)) as image,
    ):
        record = IptcImagePlugin.getiptcinfo(image) or {}
        texts = {tag: record[2, number] for tag, number in _IPTC.items() if record.get((2, number))}
        texts = {tag: b"; ".join(text) if isinstance(text, list) else text for tag, text in texts.items()}
        return {int(tag): (TiffTags.ASCII, text) for tag, text in texts.items()}
    return {}


def _properties(path: Path, embedded: tuple[Element, ...]) -> tuple[Element, ...]:
    beside = [element for sidecar in xmp_sidecar(path) for element in xmp.read_sidecar(sidecar)]
    return tuple({element.tag: element for element in (*embedded, *beside)}.values())


def _from_image(data: bytes) -> Metadata:
    with Image.open(io.BytesIO(data)) as image:
        image.getexif()  # a PNG may keep it after the pixels
        found, info = _from_tiff(io.BytesIO(image.info.get("exif", b"").removeprefix(b"Exif\0\0"))), image.info
    stated = {
        Base.XResolution: (TiffTags.RATIONAL, IFDRational(round(info["dpi"][0]))),
        Base.YResolution: (TiffTags.RATIONAL, IFDRational(round(info["dpi"][1]))),
        Base.ResolutionUnit: (TiffTags.SHORT, 2),
    } if min(info.get("dpi", (0,))) >= 1 else {}  # fmt: skip
    named = {Base.Artist: "Author", Base.Copyright: "Copyright", Base.ImageDescription: "Description"}  # PNG's text
    stated |= {tag: (TiffTags.ASCII, info[key].encode()) for tag, key in named.items() if key in info}
    main = {**{int(tag): entry for tag, entry in stated.items()}, **found.main}
    return Metadata(main, found.exif, found.gps, xmp.read_embedded(info.get("xmp")), found.adobe_rgb)


def _from_tiff(file: Any) -> Metadata:
    main = _load(file)
    exif, gps = (_load(file, main[tag][1], tag) if tag in main else {} for tag in (IFD.Exif, IFD.GPSInfo))
    interop = _load(file, exif[IFD.Interop][1]) if IFD.Interop in exif else {}
    exif = {**{tag: entry for tag, entry in main.items() if tag in _EXPOSURE_TAGS}, **exif}  # TIFF/EP keeps them here
    properties = xmp.read_embedded(main.get(Base.XMLPacket, (0, None))[1])
    exif = {**_lens_range(main, exif), **exif}
    return Metadata(_only(main, _MAIN_TAGS | _RESOLUTION), _fresh(exif), gps, properties, _adobe_rgb(exif, interop))


def _adobe_rgb(exif: Directory, interop: Directory) -> bool:
    """EXIF has no value for it, so makers say "uncalibrated", or 2, or use their own note."""
    if 1 in interop:
        return interop[1][1] == b"R03"
    return exif.get(Base.ColorSpace, (0, 1))[1] in (2, 0xFFFF) or _nikon_note(exif).get(_NIKON_SPACE, (0, 1))[1] == 2


def _lens_range(main: Directory, exif: Directory) -> Directory:
    """The lens's focal lengths and apertures, for files that keep them outside EXIF."""
    kind, limits = main.get(Base.LensInfo) or _nikon_note(exif).get(_NIKON_LENS, (0, ()))
    return {Base.LensSpecification: (kind, limits)} if kind == TiffTags.RATIONAL and np.size(limits) == 4 else {}


def _with_lens_name(exif: Directory) -> Directory:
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
    return _load(io.BytesIO(note[10:])) if isinstance(note, bytes) and note.startswith(b"Nikon\0\2") else {}


def _load(file: Any, offset: int | None = None, group: int = 0) -> Directory:
    """One directory of a TIFF structure, the first by default. Empty if it is none, or is damaged."""
    file.seek(0)
    header = file.read(16)
    magic = {b"II": b"II*\0", b"MM": b"MM\0*"}.get(header[:2])  # Olympus and Panasonic change the number
    with contextlib.suppress(struct.error, OSError, ValueError, TypeError), warnings.catch_warnings(action="ignore"):
        if magic:
            ifd = ImageFileDirectory_v2(header if header[2:3] == b"+" else magic + header[4:8], group=group)
            file.seek(ifd.next if offset is None else offset)
            ifd.load(file)
            # Pillow reads text as Latin-1 and writes it as ASCII. As bytes, a name in UTF-8 passes through whole.
            found = {
                tag: (ifd.tagtype[tag], v.encode("latin-1") if isinstance(v, str) else v) for tag, v in ifd.items()
            }
            return {tag: entry for tag, entry in found.items() if _can_be_written(tag, entry)}
    return {}


def _can_be_written(tag: int, entry: tuple[int, Any]) -> bool:
    try:
        return bool(serialise({tag: entry}, 0))
    except Exception:  # Pillow fails in many ways on a value that does not suit its type
        return False


def _from_facts(facts: Mapping[str, Any], ciff: bytes) -> Metadata:
    """`ciff` is the part of a Canon CRW that names the camera, which rawpy does not pass on."""
    if not facts:
        return Metadata()
    camera = re.search(rb"(Canon)\0(Canon [ -~]+)\0", ciff)
    when = facts["timestamp"]
    date = when.strftime("%Y:%m:%d %H:%M:%S").encode() if when and when.year > 1970 else b""
    main = {Base.Artist: facts["artist"].encode(), Base.DateTime: date}
    main |= {Base.Make: camera[1], Base.Model: camera[2]} if camera else {}
    exif: Directory = {
        Base.DateTimeOriginal: (TiffTags.ASCII, date),
        Base.LensModel: (TiffTags.ASCII, facts["lens_model"].encode()),
        Base.ISOSpeedRatings: (TiffTags.SHORT, min(round(facts["iso_speed"]), 0xFFFF)),
    }
    for tag, key in (
        (Base.ExposureTime, "shutter_speed"),
        (Base.FNumber, "aperture"),
        (Base.FocalLength, "focal_length"),
    ):
        exif[tag] = (TiffTags.RATIONAL, IFDRational(Fraction(facts[key]).limit_denominator(64_000)))
    return Metadata(
        {int(tag): (TiffTags.ASCII, value) for tag, value in main.items() if value},
        {int(tag): entry for tag, entry in exif.items() if entry[1]},
    )


def _only(directory: Directory, tags: set[Base]) -> Directory:
    """Those of the first directory's `tags` that have a value of the right kind."""
    kinds = {**dict.fromkeys(_RESOLUTION, int | IFDRational), Base.Rating: int}
    return {
        tag: entry
        for tag, entry in directory.items()
        if tag in tags and isinstance(entry[1], kinds.get(Base(tag), bytes))
    }


def _fresh(exif: Directory) -> Directory:
    """Without what is stale, or a lens's name that is only blanks or dashes."""
    name = exif.get(Base.LensModel, (0, b""))[1]
    dropped = _STALE if isinstance(name, bytes) and name.strip(b"\0 -") else {*_STALE, Base.LensModel}
    return {tag: entry for tag, entry in exif.items() if tag not in dropped}
