"""Finding input files, and writing files that appear only when they are whole."""

import contextlib
import hashlib
import os
import platform
import secrets
import sys
from collections.abc import Collection, Iterator
from pathlib import Path

import psutil

JPEG_SUFFIXES = frozenset({".jpg", ".jpeg"})
IMAGE_SUFFIXES = frozenset({*JPEG_SUFFIXES, ".png", ".tif", ".tiff", ".webp"})
RAW_SUFFIXES = frozenset(
    f".{suffix}"
    for suffix in (  # noqa: SIM905
        "3fr ari arq arw bay cap cr2 cr3 crw cs1 dc2 dcr dcs dng drf erf fff gpr iiq k25 kc2 kdc mdc mef mos mrw nef "
        "nrw orf ori pef ptx pxn raf raw rdc rw2 rwl rwz sr2 srf srw sti x3f"
    ).split()
)


def find_files(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """The files of those types in a folder and its subfolders, sorted. Hidden files and folders are passed over.

    A folder that is linked to is visited once. One that cannot be listed is itself returned, so that reading it fails.
    """
    found: list[Path] = []
    seen, waiting = set(), [folder]
    while waiting:  # links come last, so that a file keeps its own path where it has one
        for parent, folders, names in os.walk(waiting.pop(0), onerror=lambda error: found.append(Path(error.filename))):
            if (real := os.path.realpath(parent)) in seen:
                folders.clear()
                continue
            seen.add(real)
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            waiting += [Path(parent, name) for name in folders if os.path.islink(Path(parent, name))]
            found.extend(Path(parent, n) for n in names if n[0] != "." and Path(n).suffix.lower() in suffixes)
    return sorted(found)


def sidecars(path: Path, suffixes: Collection[str], *, whole_name: bool = False) -> list[Path]:
    """The files beside `path` with its stem, or also its whole name, and one of `suffixes` in any case."""
    stems = (path.name, path.stem) if whole_name else (path.stem,)
    # Asking for each spelling keeps a card of thousands of files linear; listing the folder each time would not.
    spellings = [case(suffix) for suffix in sorted(suffixes) for case in (str.lower, str.upper, str.title)]
    found: list[Path] = []
    for other in (path.parent / f"{stem}{suffix}" for stem in stems for suffix in spellings):
        if os.path.isfile(other) and not any(
            os.path.exists(known) and other.samefile(known) for known in (path, *found)
        ):
            found.append(other)
    return found


def file_digest(path: Path) -> str:
    """The SHA-256 of a file's contents."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def short_hash(name: str) -> str:
    """Eight hexadecimal digits that stand for a file's name."""
    return hashlib.sha256(os.fsencode(name)).hexdigest()[:8]


@contextlib.contextmanager
def whole_or_absent(path: Path) -> Iterator[Path]:
    """Yield a hidden path to write. It takes the final name only once it is complete and on the disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # The name is short, since the final one may be as long as a name can be, and says which process is writing it.
    start = f".{short_hash(platform.node() + path.name)}."
    for other in path.parent.glob(f"{start}*.part"):
        writer = other.name.split(".")[2]
        if not (writer.isdecimal() and psutil.pid_exists(int(writer))):
            other.unlink(missing_ok=True)
    partial = path.with_name(f"{start}{os.getpid()}.{secrets.token_hex(4)}.part")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_through(descriptor: int) -> None:
    """Put what has been written on the disk, and let the kernel reuse the memory that held it.

    A result of 576 MB would otherwise take as much fresh memory, which on a virtual machine is most of a write's cost.
    """
    os.fsync(descriptor)
    if sys.platform == "linux":
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
