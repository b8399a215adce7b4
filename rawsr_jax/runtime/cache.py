"""Looking after the folder of compiled programs, so that it can neither fail a run nor grow without bound."""

import contextlib
import glob
import hashlib
import re
from pathlib import Path

from rawsr_jax.io.files import whole_or_absent

MOST_BYTES = 2**27
_SEAL = hashlib.sha256().digest_size


def read_entry(path: Path) -> bytes | None:
    """What `write_entry` stored, or None if that is missing or damaged."""
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        return stored[_SEAL:] if hashlib.sha256(stored[_SEAL:]).digest() == stored[:_SEAL] else None
    return None


def write_entry(path: Path, data: bytes) -> None:
    """Store bytes under a checksum, if the folder allows it."""
    with contextlib.suppress(OSError), whole_or_absent(path) as partial:
        partial.write_bytes(hashlib.sha256(data).digest() + data)


def prune(folder: Path, pattern: str) -> None:
    """Remove the oldest files that match, until the rest take `MOST_BYTES` at most."""
    total = 0
    with contextlib.suppress(OSError):
        for status, path in sorted(((p.stat(), p) for p in folder.glob(pattern)), key=lambda pair: -pair[0].st_mtime):
            total += status.st_size
            if total > MOST_BYTES:
                path.unlink()


def drop_unreadable(folder: Path, warning: str) -> None:
    """Remove the programs that a warning of JAX's calls unreadable. JAX stores them anew only if they are gone."""
    named = re.match(r"Error reading persistent compilation cache entry for '([^']+)'", warning)
    with contextlib.suppress(OSError):
        for path in folder.glob(f"{glob.escape(named[1])}*-cache") if named else ():
            path.unlink()
