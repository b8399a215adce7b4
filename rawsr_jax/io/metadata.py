"""EXIF: reading it from raws and images, and serialising it for a result. Pillow does both."""

import contextlib
import io
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

from PIL import Image, IptcImagePlugin, TiffTags
from PIL.ExifTags import IFD, Base
from PIL.TiffImagePlugin import IFDRational

from rawsr_jax.io import xmp
from rawsr_jax.io.directories import HEADER, Directory, read_directory, serialise
from rawsr_jax.io.files import JPEG_SUFFIXES, sidecars
from rawsr_jax.io.makers import lens_range, marks_adobe_rgb, with_lens_name

_MAIN_TAGS = {Base.ImageDescription, Base.Make, Base.Model, Base.DateTime, Base.Artist, Base.Copyright, Base.Rating,
              Base.XPTitle, Base.XPComment, Base.XPAuthor, Base.XPKeywords, Base.XPSubject}  # fmt: skip
_EXPOSURE_TAGS = {Base.ExposureTime, Base.FNumber, Base.ISOSpeedRatings, Base.DateTimeOriginal, Base.FocalLength}
_RESOLUTION = {Base.XResolution, Base.YResolution, Base.ResolutionUnit}
# These describe the source's pixels, point into its file, or are Windows' padding.
_STALE = {Base.MakerNote, IFD.Interop, Base.CFAPattern, Base.SubjectLocation, 0x9214, Base.CompressedBitsPerPixel,
          Base.FocalPlaneXResolution, Base.FocalPlaneYResolution, Base.FocalPlaneResolutionUnit,
          0xEA1C, 0xEA1D}  # fmt: skip
_IPTC = {Base.Artist: 80, Base.Copyright: 116, Base.ImageDescription: 120}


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

    def with_dpi(self, dpi: float | None) -> Metadata:
        """With that print resolution, unless it is None."""
        return self if dpi is None else replace(self, main={**self.main, **_resolution(dpi, dpi)})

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
        start, tail = len(HEADER + serialise(main, len(HEADER))), b""
        for tag, child in children.items():
            main[tag] = (TiffTags.LONG, start + len(tail))
            tail += serialise(child, start + len(tail))
        return HEADER + serialise(main, len(HEADER)) + tail


def xmp_sidecar(path: Path) -> list[Path]:
    """`STEM.EXT.xmp`, else `STEM.xmp`, else nothing."""
    return sidecars(path, (".xmp",), whole_name=True)[:1]


def raw_metadata(path: Path, preview: object, facts: Mapping[str, Any]) -> Metadata:
    """A raw's own EXIF, filled in from its JPEG preview's and from LibRaw's `facts`, with any XMP sidecar."""
    with path.open("rb") as file:
        head = file.read(2**20)
        if head[4:8] == b"ftyp":  # Canon's CR3 keeps each directory in a box of its own
            main, exif, gps = (
                read_directory(io.BytesIO(head.partition(box)[2])) for box in (b"CMT1", b"CMT2", b"CMT4")
            )
            packet = re.search(rb"<x:xmpmeta.*?</x:xmpmeta>", head, re.DOTALL)
            own = Metadata(main, _fresh(exif), gps, xmp.read_embedded(packet and packet[0]), marks_adobe_rgb(exif, {}))
        else:
            own = _from_tiff(io.BytesIO(head.partition(b"\0TTW")[2][4:]) if head[:4] == b"\0MRM" else file)
    shown = Metadata()
    if isinstance(preview, bytes):
        with contextlib.suppress(OSError):
            shown = _from_image(preview)
    known = _from_facts(facts, head + path.read_bytes()[-(2**16) :] if head[6:14] == b"HEAPCCDR" else b"")
    return Metadata(
        {**known.main, **_only(shown.main, _MAIN_TAGS), **_only(own.main, _MAIN_TAGS | _RESOLUTION)},
        with_lens_name({**_fresh(known.exif), **shown.exif, **own.exif}),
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
    stated = _resolution(*info["dpi"]) if min(info.get("dpi", (0,))) >= 1 else {}
    named = {Base.Artist: "Author", Base.Copyright: "Copyright", Base.ImageDescription: "Description"}  # PNG's text
    stated |= {tag: (TiffTags.ASCII, info[key].encode()) for tag, key in named.items() if key in info}
    main = {**{int(tag): entry for tag, entry in stated.items()}, **found.main}
    return Metadata(main, found.exif, found.gps, xmp.read_embedded(info.get("xmp")), found.adobe_rgb)


def _resolution(across: float, down: float) -> Directory:
    return {
        int(Base.XResolution): (TiffTags.RATIONAL, IFDRational(round(across))),
        int(Base.YResolution): (TiffTags.RATIONAL, IFDRational(round(down))),
        int(Base.ResolutionUnit): (TiffTags.SHORT, 2),
    }


def _from_tiff(file: Any) -> Metadata:
    main = read_directory(file)
    exif, gps = (read_directory(file, main[tag][1], tag) if tag in main else {} for tag in (IFD.Exif, IFD.GPSInfo))
    interop = read_directory(file, exif[IFD.Interop][1]) if IFD.Interop in exif else {}
    exif = {**{tag: entry for tag, entry in main.items() if tag in _EXPOSURE_TAGS}, **exif}  # TIFF/EP keeps them here
    properties = xmp.read_embedded(main.get(Base.XMLPacket, (0, None))[1])
    exif = {**lens_range(main, exif), **exif}
    return Metadata(
        _only(main, _MAIN_TAGS | _RESOLUTION), _fresh(exif), gps, properties, marks_adobe_rgb(exif, interop)
    )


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
