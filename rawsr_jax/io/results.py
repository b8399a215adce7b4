"""Telling earlier results from the user's own files."""

import contextlib
from pathlib import Path

import tifffile
from PIL.ExifTags import Base
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile
from PIL.WebPImagePlugin import WebPImageFile

from rawsr_jax.io import xmp
from rawsr_jax.io.files import JPEG_SUFFIXES, sidecars

_READERS = {".png": PngImageFile, ".webp": WebPImageFile}


def read_stamp(path: Path) -> str | None:
    """The hash of source and settings in one of our results; None for any other file."""
    with contextlib.suppress(Exception):  # a damaged header can make a reader raise anything
        if path.suffix.lower() in (".tif", ".tiff", ".dng"):
            with tifffile.TiffFile(path) as tiff:
                packet = tiff.pages.first.tags.valueof(Base.XMLPacket)
        else:
            # Not `Image.open`, which refuses the header of an image as large as a result can be.
            with _READERS.get(path.suffix.lower(), JpegImageFile)(path) as image:
                packet = image.info.get("xmp")
        return xmp.stamp_in(packet) if isinstance(packet, bytes) else None
    return None


def camera_jpegs(path: Path) -> list[Path]:
    """The JPEGs of the same name beside a file, less any that is a result."""
    return [jpeg for jpeg in sidecars(path, JPEG_SUFFIXES) if read_stamp(jpeg) is None]
