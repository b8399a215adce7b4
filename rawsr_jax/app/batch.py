"""Running jobs: skipping what is done, guarding inputs, overlapping files, and going on past a bad one."""

import errno
import hashlib
import os
import shutil
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from rawsr_jax.app.naming import Job
from rawsr_jax.errors import InputError
from rawsr_jax.io.files import file_digest
from rawsr_jax.io.results import camera_jpegs, read_stamp
from rawsr_jax.runtime.tiler import Progress

_DISK_FULL = (errno.ENOSPC, errno.EDQUOT)


class Work(NamedTuple):
    """A job that has been read. `run` computes and writes about `nbytes`, and says what it did."""

    nbytes: int
    run: Callable[[Progress], str]


class Operation(Protocol):
    """What a command does to each file."""

    @property
    def settings(self) -> str:
        """All that decides a result, apart from the files that `reads` names."""

    def reads(self, job: Job) -> list[Path]:
        """Every file that the result depends on."""

    def writes(self, job: Job) -> list[Path]:
        """Every file that the job makes."""

    def prepare(self, job: Job, stamp: str) -> Work:
        """Read the input. This runs while the job before is computed."""


class Outcome(NamedTuple):
    """How a job ended, and one line about it."""

    source: Path
    destination: Path
    status: Literal["done", "skipped", "failed", "not started"]
    message: str

    def line(self) -> str:
        """For the user."""
        if self.status == "failed":
            return f"error: {self.source}: {self.message}"
        return f"{self.source} -> {self.destination} ({self.message})"


def run_batch(
    jobs: Sequence[Job],
    operation: Operation,
    *,
    overwrite: bool = False,
    report: Callable[[Outcome], None] = lambda outcome: None,
    progress: Progress = lambda files: None,
    stop: threading.Event | None = None,
) -> list[Outcome]:
    """Run the jobs in order. `progress` is told how many files are computed, with the fraction of the current one.

    Once `stop` is set, unfinished files are dropped, and no more are started.
    """
    return _Batch(jobs, operation, overwrite, report, progress, stop or threading.Event()).run()


@dataclass
class _Batch:
    jobs: Sequence[Job]
    operation: Operation
    overwrite: bool
    report: Callable[[Outcome], None]
    progress: Progress
    interrupted: threading.Event
    full: threading.Event = field(default_factory=threading.Event)

    def __post_init__(self) -> None:
        # A camera's JPEG is guarded even in a run that does not read it.
        guarded = (path for job in self.jobs for path in (*self.operation.reads(job), *camera_jpegs(job.source)))
        self.inputs = {_identity(path) for path in guarded if os.path.exists(path)}

    def run(self) -> list[Outcome]:
        """While one file is computed, the next is read and the one before is encoded."""
        ends: list[Future[Outcome]] = []
        with ThreadPoolExecutor(1) as reader, ThreadPoolExecutor(2) as workers:
            try:
                computed = threading.Event()
                computed.set()
                for number, job in enumerate(self.jobs):
                    if self.interrupted.is_set():
                        break
                    prepared = reader.submit(self._prepare, job)
                    computed.wait()
                    computed = threading.Event()
                    ends.append(workers.submit(self._finish, number, prepared, computed, ends[-1] if ends else None))
                    prepared.exception()  # waits, so that reading stays one file ahead
                return [end.result() for end in ends]
            except BaseException:
                self.interrupted.set()
                raise

    def _prepare(self, job: Job) -> Work | None:
        if self.full.is_set():
            return None
        if job.source.is_dir():
            os.listdir(job.source)  # fails with the cause, if it cannot be read
            raise InputError("this folder holds no file that the command takes")
        parts = [self.operation.settings, job.format, *map(file_digest, self.operation.reads(job))]
        stamp = hashlib.sha256("\n".join(parts).encode()).hexdigest()
        wanted = self.operation.writes(job)
        present = [path for path in wanted if path.exists()]
        for path in present:
            if _identity(path) in self.inputs:
                raise InputError(f"{path} is an input, and is never overwritten; name another output")
            if not self.overwrite and read_stamp(path) != stamp:
                raise InputError(
                    f"{path} exists, from another source or other settings; pass --overwrite to replace it"
                )
        return None if present == wanted and not self.overwrite else self.operation.prepare(job, stamp)

    def _finish(self, number: int, prepared: Future, computed: threading.Event, before: Future | None) -> Outcome:
        job = self.jobs[number]

        def progress(fraction: float) -> None:
            if self.interrupted.is_set():
                raise InterruptedError
            self.progress(number + fraction)
            if fraction >= 1:
                computed.set()

        try:
            work = prepared.result()
            if self.full.is_set():
                outcome = Outcome(job.source, job.destination, "not started", "the disk is full")
            elif work is None:
                outcome = Outcome(job.source, job.destination, "skipped", "already done")
            else:
                _check_space(job.destination, work.nbytes)
                outcome = Outcome(job.source, job.destination, "done", work.run(progress))
        except Exception as error:  # one file's fault, of any kind, must not stop a card of them
            if isinstance(error, OSError) and error.errno in _DISK_FULL:
                self.full.set()
            outcome = Outcome(job.source, job.destination, "failed", cause(error, job.source))
        finally:
            computed.set()
        if before:
            before.result()  # lines come in the order of the files
        if outcome.status == "done" or not self.interrupted.is_set():
            self.report(outcome)
        return outcome


def _check_space(destination: Path, nbytes: int) -> None:
    free = shutil.disk_usage(next(folder for folder in destination.absolute().parents if folder.exists())).free
    if free < nbytes:
        raise OSError(
            errno.ENOSPC, f"the disk is full: the result needs {nbytes / 1e6:.0f} MB, and {free / 1e6:.0f} MB are free"
        )


def cause(error: Exception, source: Path | None = None) -> str:
    """One line on any error, which does not repeat the name of the file that was being worked on."""
    if isinstance(error, OSError) and error.strerror:
        other = error.filename not in (None, str(source))
        return f"{error.strerror}: {error.filename}" if other else error.strerror
    if isinstance(error, MemoryError):
        return "there is not enough memory"
    return " ".join((str(error) if isinstance(error, InputError) else f"unexpected {error!r}").split())


def _identity(path: Path) -> tuple[int, int]:
    """The same for every name of one file: links, and other cases on a disk that ignores case."""
    status = path.stat()
    return status.st_dev, status.st_ino
