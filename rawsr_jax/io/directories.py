"""Reading and writing the directories of a TIFF structure, with Pillow."""

import contextlib
import struct
import warnings
from typing import Any

from PIL.TiffImagePlugin import ImageFileDirectory_v2

Directory = dict[int, tuple[int, Any]]
"""Tag to TIFF type and value."""

HEADER = b"II*\0\x08\0\0\0"


def serialise(directory: Directory, offset: int, *, big: bool = False) -> bytes:
    """A little-endian TIFF or BigTIFF directory that is to lie at `offset`."""
    ifd = ImageFileDirectory_v2(b"II+\0\x08\0\0\0" + bytes(8) if big else HEADER, group=0)
    for tag, (kind, value) in directory.items():
        ifd.tagtype[tag] = kind
        ifd[tag] = value
    return ifd.tobytes(offset)


def read_directory(file: Any, offset: int | None = None, group: int = 0) -> Directory:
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
