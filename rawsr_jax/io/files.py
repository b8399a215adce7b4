"""Finding input files, and writing files that appear only when they are whole."""

import contextlib
import glob
import hashlib
import os
from collections.abc import Collection, Iterator
from pathlib import Path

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
    """The files of those types in a folder and its subfolders, sorted. Hidden files and folders are passed over."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in suffixes
        and not path.is_dir()
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )


def sidecars(path: Path, suffixes: Collection[str], *, whole_name: bool = False) -> list[Path]:
    """The files beside `path` with its stem, or also its whole name, and one of `suffixes` in any case."""
    stems = (path.name, path.stem) if whole_name else (path.stem,)
    # Asking for each spelling keeps a card of thousands of files linear; listing the folder each time would not.
    spellings = [case(suffix) for suffix in sorted(suffixes) for case in (str.lower, str.upper, str.title)]
    found: list[Path] = []
    for other in (path.parent / f"{stem}{suffix}" for stem in stems for suffix in spellings):
        if os.path.isfile(other) and not any(known.exists() and other.samefile(known) for known in (path, *found)):
            found.append(other)
    return found


def file_digest(path: Path) -> str:
    """The SHA-256 of a file's contents."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextlib.contextmanager
def whole_or_absent(path: Path) -> Iterator[Path]:
    """Yield a hidden path to write. It takes the final name only once it is complete and on the disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    for killed in path.parent.glob(f".{glob.escape(path.name)}.*.part"):
        killed.unlink(missing_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
