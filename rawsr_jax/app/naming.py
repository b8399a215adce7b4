"""Which files a command takes, and where each result goes."""

import collections
import os
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from rawsr_jax.errors import UsageError
from rawsr_jax.io.files import IMAGE_SUFFIXES, find_files, short_hash, sidecars
from rawsr_jax.io.results import read_stamp
from rawsr_jax.io.writers import EXTENSIONS

_LONGEST_NAME = 255  # bytes


class Job(NamedTuple):
    """One input, and its result."""

    source: Path
    destination: Path
    format: str


def format_of(path: Path) -> str | None:
    """The format that an extension stands for."""
    return next((name for name, extensions in EXTENSIONS.items() if path.suffix.lower() in extensions), None)


def plan_jobs(
    inputs: Sequence[Path],
    output: Path | None,
    *,
    suffixes: Collection[str],
    tag: str,
    formats: Collection[str],
    format: str | None,
    default_format: Callable[[Path], str],
) -> list[Job]:
    """A job for each input file, and for each file of those `suffixes` in an input folder that is not a result.

    A result is `STEM{tag}.EXT`. `output` is a file if it has an image's extension, and else a folder.
    """
    if format is not None and format not in formats:
        raise UsageError(f"the format must be one of {', '.join(formats)}, not {format!r}")
    found: dict[Path, tuple[Path, Path]] = {}  # by where it is: the path as named, and its subfolder
    for named in inputs:
        files = [path for path in find_files(named, suffixes) if not _is_result(path)] if os.path.isdir(named) else []
        for path in files or [named]:  # an empty folder fails as a job, with its cause
            found.setdefault(
                Path(os.path.realpath(path.parent), path.name),
                (path, path.relative_to(named).parent if files else Path()),
            )

    if output is not None and not output.is_dir() and (output.suffix[1:].isalpha() and len(output.suffix) < 6):
        chosen = format_of(output)
        if chosen is None or chosen not in formats:
            raise UsageError(f"cannot write {output.suffix} files: use {', '.join(EXTENSIONS[f][0] for f in formats)}")
        if format not in (None, chosen):
            raise UsageError(f"--format {format} contradicts the name {output.name}")
        if len(found) > 1:
            raise UsageError(f"{output} is one file, but there are {len(found)} inputs; name a folder")
        return [Job(source, output, chosen) for source, _ in found.values()]
    if output is not None and output.exists() and not output.is_dir():
        raise UsageError(f"{output} is not a folder")

    jobs = []
    for source, subfolder in found.values():
        chosen = format or default_format(source)
        folder, ending = source.parent if output is None else output / subfolder, tag + EXTENSIONS[chosen][0]
        jobs.append(Job(source, folder / (_stem(source, suffixes, _LONGEST_NAME - len(ending)) + ending), chosen))
    return _told_apart(_kept_apart(jobs, output), tag)


def _stem(source: Path, suffixes: Collection[str], room: int) -> str:
    """Decided by what is on the disk, so that a result's name does not depend on which inputs were named."""
    twins = sidecars(source, suffixes)
    stem = f"{source.stem}_{source.suffix[1:]}" if twins else source.stem
    taken = twins and sidecars(source.with_name(f"{stem}.none"), suffixes)
    if taken or source.suffix.lower() in (twin.suffix.lower() for twin in twins) or len(os.fsencode(stem)) > room:
        while len(os.fsencode(stem)) > room - 9:
            stem = stem[:-1]
        return f"{stem}_{short_hash(source.name)}"
    return stem


def _told_apart(jobs: list[Job], tag: str) -> list[Job]:
    """Mark results whose names still agree but for case, which many disks ignore."""
    counts = collections.Counter(str(job.destination).casefold() for job in jobs)

    def marked(job: Job) -> Job:
        mark = short_hash(os.path.join(os.path.realpath(job.source.parent), job.source.name))
        return job._replace(
            destination=job.destination.with_stem(f"{job.destination.stem.removesuffix(tag)}_{mark}{tag}")
        )

    return [job if counts[str(job.destination).casefold()] == 1 else marked(job) for job in jobs]


def _is_result(path: Path) -> bool:
    return path.suffix.lower() in {".dng", *IMAGE_SUFFIXES} and read_stamp(path) is not None


def _kept_apart(jobs: list[Job], output: Path | None) -> list[Job]:
    """Where inputs from different folders would meet in one result, mirror all folders from their common parent."""
    if output is None or max(collections.Counter(job.destination for job in jobs).values(), default=1) == 1:
        return jobs
    folders = [Path(os.path.realpath(job.source.parent)) for job in jobs]
    common = os.path.commonpath(folders)
    return [
        job._replace(destination=output / f.relative_to(common) / job.destination.name) for job, f in zip(jobs, folders)
    ]
