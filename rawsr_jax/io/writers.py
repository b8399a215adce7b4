"""Writing results as TIFF, JPEG, PNG and WebP. All but WebP are streamed."""

import contextlib
import io
import itertools
import os
import struct
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import tifffile
from isal import isal_zlib
from PIL import Image, PngImagePlugin, TiffTags
from PIL.ExifTags import IFD, Base

from rawsr_jax.errors import InputError
from rawsr_jax.io import xmp
from rawsr_jax.io.directories import Directory, serialise
from rawsr_jax.io.files import write_through
from rawsr_jax.io.metadata import Metadata
from rawsr_jax.io.profiles import SRGB

EXTENSIONS = {
    "tiff": (".tif", ".tiff"),
    "jpeg": (".jpg", ".jpeg"),
    "png": (".png",),
    "dng": (".dng",),
    "webp": (".webp",),
}
LONGEST_SIDE = {"jpeg": 65_500, "webp": 16_383, "png": 1_000_000}
BIG_TIFF_BYTES = 2**32 - 2**28  # leaves room for data that compression makes larger
STRIP_ROWS = 64
_JPEG_SEGMENT, _JPEG_QUALITY = 65_000, 95
_START_OF_FRAME, _START_OF_SCAN, _RESTART = 0xC0, 0xDA, 0xD0  # JPEG's markers
_PNG_FILTER_UP = 2


@dataclass(frozen=True)
class Canvas:
    """All about a result but its pixels."""

    shape: tuple[int, int, int]
    dtype: str
    stamp: str = ""
    icc: bytes | None = None
    metadata: Metadata = field(default_factory=Metadata)
    mode: str = "rgb"  # as in `Picture`
    alpha: bool = False
    premultiplied: bool = False
    compress: bool = False
    color_chunks: dict[bytes, bytes] = field(default_factory=dict)  # for a PNG
    quality: int | None = None  # of a JPEG

    @property
    def nbytes(self) -> int:
        """The size of the pixels."""
        return int(np.prod(self.shape, dtype=np.int64)) * np.dtype(self.dtype).itemsize

    @property
    def packet(self) -> bytes:
        """The XMP."""
        return xmp.write_packet(self.metadata.properties, self.stamp)

    @property
    def exif(self) -> bytes:
        """The EXIF, for formats other than TIFF."""
        return self.metadata.exif_block(*self.shape[:2], self.icc in (None, SRGB.icc))


def check_fits(canvas: Canvas, format: str) -> None:
    """Refuse, before any work, a result that its format cannot hold."""
    if max(canvas.shape[:2]) > LONGEST_SIDE.get(format, 2**32):
        raise InputError(f"{format.upper()} holds at most {LONGEST_SIDE[format]} pixels a side; use TIFF")
    if format == "jpeg" and max(len(canvas.packet), len(canvas.exif)) > _JPEG_SEGMENT:
        raise InputError("its metadata is too large for a JPEG; use TIFF or --strip-metadata")
    if (canvas.alpha and format == "jpeg") or (canvas.mode == "cmyk" and format in ("png", "webp")):
        raise InputError(f"{format.upper()} cannot hold its {'alpha' if canvas.alpha else 'CMYK'}; use TIFF")


def write_image(path: Path, format: str, canvas: Canvas, bands: Iterable[np.ndarray]) -> None:
    """Write (rows, W, C) bands, given from top to bottom."""
    {"tiff": _write_tiff, "png": _write_png, "jpeg": _write_jpeg, "webp": _write_webp}[format](path, canvas, bands)


@contextlib.contextmanager
def tiff_writer(path: Path, canvas: Canvas) -> Iterator[tuple[tifffile.TiffWriter, dict[str, Any]]]:
    """A writer, and the options for its first image that carry the metadata.

    tifffile leaves out pointers to EXIF and GPS directories. So it is given the unused tag before each, which sorts
    the same, and once the directories are appended that tag is renumbered.
    """
    big = canvas.nbytes > BIG_TIFF_BYTES
    children = canvas.metadata.subdirectories(*canvas.shape[:2], canvas.icc == SRGB.icc)
    main, density = dict(canvas.metadata.main), _density(canvas)
    for written_by_tifffile in (Base.XResolution, Base.YResolution, Base.ResolutionUnit):
        main.pop(written_by_tifffile, None)
    description = main.pop(Base.ImageDescription, (0, None))[1]
    tags: list[tuple[Any, ...]] = [
        (tag, kind, len(value) if isinstance(value, bytes) else 1, value, True) for tag, (kind, value) in main.items()
    ]
    tags += [(Base.Orientation, "H", 1, 1, True), (Base.XMLPacket, "B", len(canvas.packet), canvas.packet, True)]
    tags += [(tag - 1, "Q" if big else "I", 1, 0, True) for tag in children]
    options = {"extratags": tags, "description": description, "software": "rawsr-jax", "metadata": None}
    with tifffile.TiffWriter(path, bigtiff=big, byteorder="<") as writer:
        yield writer, options | ({"resolution": density["dpi"], "resolutionunit": "inch"} if density else {})
    with tifffile.TiffFile(path) as tiff:
        pointers = {tag: tiff.pages.first.tags[tag - 1] for tag in children}
        subimages = tiff.pages.first.tags.get(Base.SubIFDs)
    with path.open("rb+") as file:
        if subimages and not big:  # TIFF/EP, which DNG follows, has this pointer as a plain LONG
            file.seek(subimages.offset + 2)
            file.write(struct.pack("<H", TiffTags.LONG))
        for tag, child in children.items():
            file.write(bytes(file.seek(0, os.SEEK_END) % 2))
            offset = file.tell()
            file.write(serialise(_for_tiff(child) if tag == IFD.Exif else child, offset, big=big))
            file.seek(pointers[tag].offset)
            file.write(struct.pack("<HHQQ" if big else "<HHII", tag, 18 if big else TiffTags.LONG, 1, offset))


def in_strips(bands: Iterable[np.ndarray], rows: int, file: Any) -> Iterator[np.ndarray]:
    """The same pixels, `rows` at a time. The file is flushed after each band, while the next is being computed."""
    rest = None
    for band in bands:
        if rest is not None and len(rest):
            needed = rows - len(rest)
            rest, band = np.concatenate([rest, band[:needed]]), band[needed:]
            if len(rest) < rows:
                continue
            yield rest
        whole = len(band) // rows * rows
        yield from (band[i : i + rows] for i in range(0, whole, rows))
        rest = band[whole:].copy()
        write_through(file.fileno())
    if rest is not None and len(rest):
        yield rest


def in_threads(encode: Callable[[np.ndarray], bytes], parts: Iterator[np.ndarray], group: int) -> Iterator[bytes]:
    """Each part encoded, in order, `group` of them at once."""
    with ThreadPoolExecutor(group) as pool:
        while some := list(itertools.islice(parts, group)):
            yield from pool.map(encode, some)


def _write_tiff(path: Path, canvas: Canvas, bands: Iterable[np.ndarray]) -> None:
    predict = canvas.compress and canvas.dtype != "float32"

    def encode(strip: np.ndarray) -> bytes:
        strip = imagecodecs.delta_encode(np.ascontiguousarray(strip), axis=1) if predict else strip
        return isal_zlib.compress(strip.tobytes(), 1) if canvas.compress else strip.tobytes()

    samples = canvas.shape[2]
    with tiff_writer(path, canvas) as (writer, options):
        strips = in_strips(bands, STRIP_ROWS, writer.filehandle)
        writer.write(
            in_threads(encode, strips, 4) if canvas.compress else map(encode, strips),
            shape=canvas.shape if samples > 1 else canvas.shape[:2],
            dtype=canvas.dtype,
            photometric={"gray": "minisblack", "rgb": "rgb", "cmyk": "separated"}[canvas.mode],
            planarconfig="contig" if samples > 1 else None,
            extrasamples=["assocalpha" if canvas.premultiplied else "unassalpha"] if canvas.alpha else None,
            rowsperstrip=STRIP_ROWS,
            compression="adobe_deflate" if canvas.compress else None,
            predictor=predict,
            iccprofile=canvas.icc,
            **options,
        )


def _write_png(path: Path, canvas: Canvas, bands: Iterable[np.ndarray]) -> None:
    """A strip at a time. The libraries' encoders need the whole picture, and hold it several times over."""
    (height, width, samples), stored = canvas.shape, np.dtype(canvas.dtype).newbyteorder(">")
    color_type, density = 2 * (samples > 2) + 4 * canvas.alpha, _density(canvas)
    chunks = {
        b"IHDR": struct.pack(">IIBB3x", width, height, 8 * stored.itemsize, color_type),
        **canvas.color_chunks,
        b"iCCP": canvas.icc and b"ICC profile\0\0" + isal_zlib.compress(canvas.icc),
        b"pHYs": density and struct.pack(">IIB", *(round(dots / 0.0254) for dots in density["dpi"]), 1),
        b"eXIf": canvas.exif,
        b"iTXt": b"XML:com.adobe.xmp" + bytes(5) + canvas.packet,
    }
    deflate, above = isal_zlib.compressobj(1), np.zeros(width * samples * stored.itemsize, np.uint8)
    with path.open("wb") as file:
        file.write(b"\x89PNG\r\n\x1a\n")
        for name, data in chunks.items():
            if isinstance(data, bytes) and data:
                PngImagePlugin.putchunk(file, name, data)
        for strip in (band[i : i + STRIP_ROWS] for band in bands for i in range(0, len(band), STRIP_ROWS)):
            rows = strip.astype(stored, "C").reshape(len(strip), -1).view(np.uint8)
            filtered = np.insert(np.diff(rows, axis=0, prepend=above[None]), 0, _PNG_FILTER_UP, axis=1)
            PngImagePlugin.putchunk(file, b"IDAT", deflate.compress(filtered.data))
            above = rows[-1]
        PngImagePlugin.putchunk(file, b"IDAT", deflate.flush())
        PngImagePlugin.putchunk(file, b"IEND")


def _write_jpeg(path: Path, canvas: Canvas, bands: Iterable[np.ndarray]) -> None:
    """Each strip is encoded as a picture of its own. Their scans, with restart markers between, are the whole one's."""
    options = {"quality": canvas.quality or _JPEG_QUALITY, "subsampling": 0, "restart_marker_rows": STRIP_ROWS // 8}
    with path.open("wb") as file:
        for number, strip in enumerate(in_strips(bands, STRIP_ROWS, file)):
            encoded = io.BytesIO()
            _as_image(canvas, strip).save(encoded, "jpeg", **options, **({} if number else _described(canvas)))
            data, end, marker = encoded.getbuffer(), 2, None
            while marker != _START_OF_SCAN:
                marker, length = struct.unpack_from(">xBH", data, end)
                if marker == _START_OF_FRAME:
                    struct.pack_into(">H", data, end + 5, canvas.shape[0])
                end += 2 + length
            file.write(bytes([0xFF, _RESTART + (number - 1) % 8]) if number else data[:end])
            file.write(data[end:-2])
        file.write(b"\xff\xd9")


def _write_webp(path: Path, canvas: Canvas, bands: Iterable[np.ndarray]) -> None:
    _as_image(canvas, np.concatenate(list(bands))).save(path, "webp", lossless=True, method=1, **_described(canvas))


def _as_image(canvas: Canvas, pixels: np.ndarray) -> Image.Image:
    mode = {"gray": "L", "rgb": "RGB", "cmyk": "CMYK"}[canvas.mode] + "A" * canvas.alpha
    return Image.frombytes(mode, pixels.shape[1::-1], pixels.tobytes())


def _described(canvas: Canvas) -> dict[str, Any]:
    """Pillow's options for the profile and the metadata."""
    exif = canvas.exif and b"Exif\0\0" + canvas.exif
    return {"icc_profile": canvas.icc, "exif": exif, "xmp": canvas.packet, **_density(canvas)}


def _density(canvas: Canvas) -> dict[str, Any]:
    main = canvas.metadata.main
    unit = {2: 1.0, 3: 2.54}.get(main.get(Base.ResolutionUnit, (0, 2))[1], 0)
    dpi = tuple(float(main.get(tag, (0, 0))[1]) * unit for tag in (Base.XResolution, Base.YResolution))
    return {"dpi": dpi} if all(1 <= dots < 2**16 for dots in dpi) else {}


def _for_tiff(exif: Directory) -> Directory:
    """EXIF forbids these beside a TIFF's own description of its pixels."""
    compressed_only = (Base.ExifImageWidth, Base.ExifImageHeight, Base.ComponentsConfiguration)
    return {tag: entry for tag, entry in exif.items() if tag not in compressed_only}
